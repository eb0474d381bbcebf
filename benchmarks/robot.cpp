// The workloads of one robot, as a user writes them: one sample, one record, one path.
#include <fusegrad/fusegrad.hpp>
#include <memory>
#include <string>
#include <vector>

#include "contender.hpp"
#include "drive.hpp"
#include "numbers.hpp"
#include "quadrotor.hpp"
#include "training.hpp"

namespace {

struct Walker {
  fg::Linear<48, 512> a;
  fg::Linear<512, 256> b;
  fg::Linear<256, 128> c;
  fg::Linear<128, 12> d;
  constexpr auto operator()(auto x) const { return d(elu(c(elu(b(elu(a(x))))))); }
};

bench::Run policy(auto prepare) {
  fg::Rng rng{1};
  const fg::Vec<48> x = 2 * fg::uniform<48>(rng) - 1;
  return [walker = prepare(random_model<Walker>(rng)), x](int calls) {
    while (calls-- > 0) {
      bench::touch(&x);
      const fg::Vec<12> y = (*walker)(x);
      bench::touch(&y);
    }
  };
}

constexpr auto drive_loss = [](auto p, auto log) {
  const auto [q, v, total] =
      fg::scan(log.length(), std::tuple(log.at(0)[1], 0.01 * p[5], 0), [&](auto state, auto t) {
        const auto [q, v, total] = state;
        const auto row = log.at(t);
        const auto [next_q, next_v] = bench::drive::step(p, q, v, row[0]);
        return std::tuple(next_q, next_v, total + square(1000 * (q - row[1])));
      });
  return total / log.length();
};

template <bool Differentiated>
bench::Form record(const char* name) {
  using bench::drive::steps;
  const auto result = std::make_shared<double>();
  const auto run = [result, log = fg::series<2>(bench::drive::record(steps), steps)](int calls) {
    fg::Vec<6, double> p;
    std::copy_n(bench::drive::guess.begin(), 6, p.begin());
    while (calls-- > 0) {
      bench::touch(&p);
      if constexpr (Differentiated) {
        const auto both = fg::value_and_grad(drive_loss, p, log);
        bench::touch(&both);
        *result = both.value;
      } else {
        *result = fg::value(drive_loss, p, log);
      }
    }
  };
  return {name, run, false, [=] { return *result; }};
}

template <int In, int Hidden, int Out>
struct TanhMlp {
  fg::Linear<In, Hidden, double> a;
  fg::Linear<Hidden, Hidden, double> b;
  fg::Linear<Hidden, Out, double> c;
  constexpr auto operator()(auto x) const { return c(tanh(b(tanh(a(x))))); }
};

struct StateSpace {
  fg::Linear<5, 4, double, false> a;
  fg::Linear<5, 1, double, false> c;
  TanhMlp<5, 16, 4> mlp;
};

constexpr auto neural_loss = [](const StateSpace& m, auto log) {
  const auto [x, total] =
      fg::scan(log.length(), std::tuple(fg::Vec<4, double>{}, 0), [&](auto state, auto t) {
        const auto [x, total] = state;
        const auto row = log.at(t);
        const auto z = concat(x, row[0]);
        return std::tuple(m.a(z) + 0.1 * m.mlp(z), total + square(m.c(z) - row[1]));
      });
  return total / log.length();
};

bench::Form record_neural() {
  constexpr int steps = bench::drive::neural_steps;
  bench::Numbers numbers;
  const auto model = std::make_shared<StateSpace>(), gradient = std::make_shared<StateSpace>();
  numbers.fill_layer(model->a), numbers.fill_layer(model->c), numbers.fill_layer(model->mlp.a);
  numbers.fill_layer(model->mlp.b), numbers.fill_layer(model->mlp.c);
  const auto run = [=, log = fg::series<2>(numbers.take<double>(2 * steps), steps)](int calls) {
    while (calls-- > 0) fg::value_and_grad_into(*gradient, neural_loss, *model, log);
  };
  return {"fusegrad", run, false,
          [=] { return bench::magnitude(fg::parameters_to_vector(*gradient)); }};
}

using Residual = TanhMlp<16, 64, 6>;

// The network adds to the six accelerations, at each stage of the step.
constexpr auto learned_step = [](auto point, const Residual& residual) {
  const auto u = fg::slice<12, 4>(point);
  const auto rates_at = [&](auto x) {
    const auto rates = bench::quadrotor::rates<fg::Var<1, double>>(
        x, u, [](auto... rate) { return concat(rate...); });
    return concat(fg::slice<0, 6>(rates), fg::slice<6, 6>(rates) + residual(concat(x, u)));
  };
  return bench::quadrotor::step(fg::slice<0, 12>(point), rates_at,
                                [](auto x, float h, auto rate) { return x + h * rate; });
};

bench::Form linearize() {
  using namespace bench::quadrotor;
  const auto residual = std::make_shared<Residual>();
  const std::vector<double> weights = residual_weights();
  fg::for_each_parameter(
      *residual, [next = weights.begin()](const std::string& /*name*/, auto& array) mutable {
        for (double& weight : array.values) weight = *next++;
      });
  const auto out = std::make_shared<std::vector<double>>(path_length * 12 * 16);
  const auto run = [=, points = fg::rows<16>(path())](int calls) {
    constexpr auto slopes = [](const Residual& net, auto point) {
      return fg::flatten(fg::jacobian(learned_step, point, net));
    };
    while (calls-- > 0) fg::map(slopes, fg::rows<12 * 16>(*out), *residual, points);
  };
  return {"fusegrad", run, false, [=] { return digest(out->data(), path_length); }};
}

}  // namespace

bench::Run bench::packed_policy() {
  return policy(
      [](const auto& walker) { return std::make_shared<fg::PackedBfloat16<Walker>>(*walker); });
}

void bench::add_robot(const std::string& workload, Forms& forms) {
  if (workload == "online")
    forms.push_back({"fusegrad", training<ReluMlp<8, 64, 4>, 8, 4>(regression, 1, 1)});
  if (workload == "policy")
    forms.push_back({"fusegrad", policy([](auto walker) { return walker; })});
  if (workload == "record")
    forms.insert(forms.end(), {record<true>("fusegrad"), record<false>("fusegrad-value")});
  if (workload == "record-neural") forms.push_back(record_neural());
  if (workload == "linearize") forms.push_back(linearize());
}
