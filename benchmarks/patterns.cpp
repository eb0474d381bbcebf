// Workloads whose plain form could be slow, as a user writes them: work on parameters alone, a scan
// with a short body, and streams of single samples.
#include <fusegrad/fusegrad.hpp>
#include <memory>
#include <string>
#include <vector>

#include "contender.hpp"
#include "numbers.hpp"

namespace {

using bench::Form;
using bench::Numbers;

template <class Model>
Form gradient_of(auto loss, const Model& model, auto digest, auto... data) {
  const auto gradient = std::make_shared<Model>();
  const auto run = [=, own = std::make_shared<Model>(model)](int calls) {
    while (calls-- > 0) fg::value_and_grad_into(*gradient, loss, *own, data...);
  };
  return {"fusegrad", run, false, [=] { return digest(*gradient); }};
}

constexpr auto of_array = [](const auto& gradient) { return bench::magnitude(gradient); };

Form plant() {
  Numbers numbers;
  fg::Mat<8, 8, double> a;
  numbers.fill(a, 1);
  const auto now = fg::rows<8>(numbers.take<double>(8 * bench::plant_rows));
  const auto next = fg::rows<8>(numbers.take<double>(8 * bench::plant_rows));
  const auto loss = [](auto rates, auto x, auto y) {
    return fg::mse(matrix_exp(bench::plant_period * rates) * x, y);
  };
  return gradient_of(loss, a, of_array, now, next);
}

struct Normalised {
  fg::ParamMat<64, 64> direction;
  fg::Param<64> length;
};

Form weight_norm() {
  Numbers numbers;
  Normalised layer;
  numbers.fill(layer.direction, 1), numbers.fill(layer.length, 1);
  const auto loss = [](const Normalised& m, auto x) {
    const auto scale = m.length / sqrt(fg::sum<1>(square(m.direction)));
    return sum(tanh(mul(m.direction, fg::as_columns<64>(scale)) * x));
  };
  const auto digest = [](const Normalised& g) { return bench::magnitude(g.direction, g.length); };
  return gradient_of(loss, layer, digest,
                     fg::rows<64>(numbers.take<float>(64 * bench::normalised_rows)));
}

Form polynomial() {
  Numbers numbers;
  fg::Vec<bench::polynomial_terms, double> coefficients;
  numbers.fill(coefficients, 1);
  const auto loss = [](auto c, auto t, auto y, auto terms) {
    return square(fg::scan(terms, -y, [&](auto sum, auto j) { return sum * t + c[j]; }));
  };
  const auto times = fg::rows<1>(numbers.take<double>(bench::polynomial_rows));
  const auto starts = fg::rows<1>(numbers.take<double>(bench::polynomial_rows));
  return gradient_of(loss, coefficients, of_array, times, starts, bench::polynomial_terms);
}

// A call starts from `State{}`, and gives each input to step(input, state).
template <class State>
Form stream(Numbers& numbers, auto step) {
  const auto outputs = std::make_shared<std::vector<float>>(bench::stream_length);
  const auto run = [=, inputs = numbers.take<float>(bench::stream_length)](int calls) {
    while (calls-- > 0) {
      State state;
      for (int t = 0; t < bench::stream_length; ++t) {
        (*outputs)[t] = step(fg::Vec<1>{inputs[t]}, state)[0];
        bench::touch(&state);
      }
    }
  };
  return {"fusegrad", run, false, [=] { return bench::magnitude(*outputs); }, bench::stream_length};
}

struct Recurrent {
  fg::LSTM<1, 12> cell;
  fg::Linear<12, 1> out;
};

Form lstm() {
  Numbers numbers;
  const auto m = std::make_shared<Recurrent>();
  numbers.fill(m->cell.weight_ih_l0, 1), numbers.fill(m->cell.weight_hh_l0, 0.3);
  numbers.fill(m->cell.bias_ih_l0, 0.3), numbers.fill_layer(m->out);
  return stream<fg::LSTM<1, 12>::State>(numbers, [m](const auto& x, auto& state) {
    state = m->cell.step(x, state);
    return m->out(std::get<0>(state));
  });
}

template <int In, int Dilation>
using Causal = fg::Conv1d<In, 16, 3, float, fg::Conv1dOptions{.dilation = Dilation}>;

struct Dilated {
  Causal<1, 1> a;
  Causal<16, 2> b;
  Causal<16, 4> c;
  Causal<16, 8> d;
  fg::Linear<16, 1> out;
};

Form convolution() {
  Numbers numbers;
  const auto m = std::make_shared<Dilated>();
  numbers.fill_layer(m->a), numbers.fill_layer(m->b), numbers.fill_layer(m->c);
  numbers.fill_layer(m->d), numbers.fill_layer(m->out);
  using States = std::tuple<Causal<1, 1>::State, Causal<16, 2>::State, Causal<16, 4>::State,
                            Causal<16, 8>::State>;
  return stream<States>(numbers, [m](const auto& x, States& states) {
    auto& [a, b, c, d] = states;
    const auto half = tanh(m->b.step(tanh(m->a.step(x, a)), b));
    return m->out(tanh(m->d.step(tanh(m->c.step(half, c)), d)));
  });
}

}  // namespace

void bench::add_patterns(const std::string& workload, Forms& forms) {
  if (workload == "plant") forms.push_back(plant());
  if (workload == "weight-norm") forms.push_back(weight_norm());
  if (workload == "polynomial") forms.push_back(polynomial());
  if (workload == "lstm") forms.push_back(lstm());
  if (workload == "convolution") forms.push_back(convolution());
}
