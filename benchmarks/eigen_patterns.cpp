// The workloads of patterns.cpp on Eigen, with fixed sizes and with the chain rule by hand.
#include <Eigen/Core>
#include <algorithm>
#include <memory>
#include <unsupported/Eigen/MatrixFunctions>
#include <vector>

#include "contender.hpp"
#include "eigen_layer.hpp"
#include "numbers.hpp"

namespace {

using bench::Fixed;
using bench::Numbers;
using Eigen::ColMajor, Eigen::RowMajor;

template <class Work>
bench::Form form_of(int repeats = 1) {
  const auto work = std::make_shared<Work>();
  const auto run = [=](int calls) {
    while (calls-- > 0) work->run(), bench::touch(work.get());
  };
  return {"eigen", run, false, [=] { return work->digest(); }, repeats};
}

// The derivative of an exponential is a corner of the exponential of a matrix twice as large.
template <int Tile>
struct Plant {
  Numbers numbers;
  Fixed<double, 8, 8, RowMajor> a, gradient;
  std::vector<double> now, next;
  double loss = 0;

  Plant() {
    numbers.fill(a, 1);
    now = numbers.take<double>(8 * bench::plant_rows);
    next = numbers.take<double>(8 * bench::plant_rows);
  }

  void run() {
    using Block = Fixed<double, 8, Tile>;
    const Fixed<double, 8, 8> scaled = bench::plant_period * a, discrete = scaled.exp();
    Fixed<double, 8, 8> adjoint = Fixed<double, 8, 8>::Zero();
    loss = 0;
    for (std::size_t at = 0; at < now.size(); at += 8 * Tile) {
      const Eigen::Map<const Block> x(&now[at]), y(&next[at]);
      const Block error = discrete.lazyProduct(x) - y;
      loss += error.squaredNorm();
      adjoint += error.lazyProduct(x.transpose());
    }
    Fixed<double, 16, 16> both;
    both << scaled.transpose(), adjoint * (2.0 / 8 / bench::plant_rows),
        Fixed<double, 8, 8>::Zero(), scaled.transpose();
    gradient = bench::plant_period * both.exp().eval().topRightCorner<8, 8>();
  }

  double digest() const { return bench::magnitude(gradient); }
};

template <int Tile>
struct WeightNorm {
  Numbers numbers;
  Fixed<float, 64, 64, RowMajor> direction, by_direction;
  Fixed<float, 64, 1> length, by_length;
  std::vector<float> inputs;
  Eigen::MatrixXf weight, by_weight, h;
  float loss = 0;

  WeightNorm() {
    numbers.fill(direction, 1), numbers.fill(length, 1);
    inputs = numbers.take<float>(64 * bench::normalised_rows);
  }

  void run() {
    const Fixed<float, 64, 1> inverse = direction.rowwise().norm().cwiseInverse();
    const Fixed<float, 64, 1> scale = length.cwiseProduct(inverse);
    weight = scale.asDiagonal() * direction;
    by_weight.setZero(64, 64), loss = 0;
    for (std::size_t at = 0; at < inputs.size(); at += 64 * Tile) {
      const Eigen::Map<const Eigen::MatrixXf> x(&inputs[at], 64, Tile);
      h.noalias() = weight * x;
      h = h.array().tanh();
      loss += h.sum();
      h = (1 - h.array().square()) / bench::normalised_rows;
      by_weight.noalias() += h * x.transpose();
    }
    by_length = by_weight.cwiseProduct(direction).rowwise().sum().cwiseProduct(inverse);
    by_direction =
        scale.asDiagonal() * (by_weight - by_length.cwiseProduct(inverse).asDiagonal() * direction);
  }

  double digest() const { return bench::magnitude(by_direction, by_length); }
};

// Each coefficient has a sum for each of 8 lanes.
template <int Tile>
struct Polynomial {
  Numbers numbers;
  std::vector<double> coefficients = numbers.take<double>(bench::polynomial_terms);
  std::vector<double> times = numbers.take<double>(bench::polynomial_rows);
  std::vector<double> starts = numbers.take<double>(bench::polynomial_rows);
  Eigen::Array<double, 8, Eigen::Dynamic> sums{8, bench::polynomial_terms};
  Eigen::ArrayXd gradient;
  double loss = 0;

  void run() {
    using Block = Eigen::Array<double, 8, Tile / 8>;
    sums.setZero(), loss = 0;
    for (std::size_t at = 0; at < times.size(); at += Tile) {
      const Block t = Eigen::Map<const Block>(&times[at]);
      Block y = -Eigen::Map<const Block>(&starts[at]);
      for (const double c : coefficients) y = y * t + c;
      loss += y.square().sum();
      for (auto j = sums.cols(); j-- > 0; y *= t) sums.col(j) += y.rowwise().sum();
    }
    gradient = sums.colwise().sum() * (2.0 / bench::polynomial_rows);
  }

  double digest() const { return bench::magnitude(gradient); }
};

// Model has a State, and step(input, state).
template <class Model>
struct Stream {
  Numbers numbers;
  Model model{numbers};
  std::vector<float> inputs = numbers.take<float>(bench::stream_length), outputs = inputs;

  void run() {
    typename Model::State state;
    for (int t = 0; t < bench::stream_length; ++t) {
      outputs[t] = model.step(inputs[t], state);
      bench::touch(&state);
    }
  }

  double digest() const { return bench::magnitude(outputs); }
};

// Each gate has Padded rows, so that it may fill its registers. A sigmoid is a scaled tanh.
template <int Padded>
struct Lstm {
  using Units = Eigen::Array<float, Padded, 1>;
  struct State {
    Units h = Units::Zero(), c = Units::Zero();
  };

  Fixed<float, 4 * Padded, 14> weights = Fixed<float, 4 * Padded, 14>::Zero();  // of x, h and 1
  bench::EigenLayer<float, 12, 1> out;

  explicit Lstm(Numbers& numbers) {
    for (int column = 0; column < 14; ++column) {
      Fixed<float, 12, 4> gates;
      numbers.fill(gates, column == 0 ? 1 : 0.3);
      for (int gate = 0; gate < 4; ++gate)
        weights.col(column).template segment<12>(gate * Padded) =
            gates.col(gate) / (gate == 2 ? 1 : 2);
    }
    numbers.fill_layer(out);
  }

  float step(float x, State& state) const {
    const Fixed<float, 4 * Padded, 1> z =
        weights.col(0) * x + weights.col(13) +
        weights.template middleCols<12>(1).lazyProduct(state.h.matrix().template head<12>());
    const Eigen::Array<float, 4 * Padded, 1> t = z.array().tanh();
    const auto gate = [&](int number) {
      return 0.5F + 0.5F * t.template segment<Padded>(number * Padded);
    };
    state.c = gate(1) * state.c + gate(0) * t.template segment<Padded>(2 * Padded);
    state.h = gate(3) * state.c.tanh();
    return out(state.h.matrix().template head<12>())[0];
  }
};

// It has a matrix for each tap, by columns, and a ring of inputs whose length is a power of two.
template <int In, int Dilation>
struct Causal {
  using Ring = Fixed<float, In, 4 * Dilation, In == 1 ? RowMajor : ColMajor>;

  Fixed<float, 16, In> taps[3];
  Fixed<float, 16, 1> bias;

  explicit Causal(Numbers& numbers) {
    struct {
      Fixed<float, 16, 3 * In, RowMajor> weight;
      Fixed<float, 16, 1> bias;
    } given;
    numbers.fill_layer(given);
    for (int i = 0; i < 3 * In; ++i) taps[i % 3].col(i / 3) = given.weight.col(i);
    bias = given.bias;
  }

  Fixed<float, 16, 1> operator()(const Fixed<float, In, 1>& x, Ring& ring, unsigned t) const {
    const auto past = [&](unsigned steps) { return ring.col((t - steps) % (4 * Dilation)); };
    const Fixed<float, 16, 1> older =
        bias + taps[0].lazyProduct(past(2 * Dilation)) + taps[1].lazyProduct(past(Dilation));
    past(0) = x;
    return (older + taps[2].lazyProduct(x)).array().tanh();
  }
};

struct Dilated {
  Causal<1, 1> a;
  Causal<16, 2> b;
  Causal<16, 4> c;
  Causal<16, 8> d;
  bench::EigenLayer<float, 16, 1> out;

  struct State {
    Causal<1, 1>::Ring a = Causal<1, 1>::Ring::Zero();
    Causal<16, 2>::Ring b = Causal<16, 2>::Ring::Zero();
    Causal<16, 4>::Ring c = Causal<16, 4>::Ring::Zero();
    Causal<16, 8>::Ring d = Causal<16, 8>::Ring::Zero();
    unsigned t = 0;
  };

  explicit Dilated(Numbers& numbers) : a(numbers), b(numbers), c(numbers), d(numbers) {
    numbers.fill_layer(out);
  }

  float step(float x, State& state) const {
    const unsigned t = state.t++;
    const Fixed<float, 16, 1> half = b(a(Fixed<float, 1, 1>(x), state.a, t), state.b, t);
    return out(d(c(half, state.c, t), state.d, t))[0];
  }
};

}  // namespace

void bench::add_eigen_patterns(const std::string& workload, Forms& forms) {
  if (workload == "plant") forms.insert(forms.end(), {form_of<Plant<8>>(), form_of<Plant<32>>()});
  if (workload == "weight-norm")
    forms.insert(forms.end(), {form_of<WeightNorm<128>>(), form_of<WeightNorm<1024>>()});
  if (workload == "polynomial")
    forms.insert(forms.end(), {form_of<Polynomial<32>>(), form_of<Polynomial<64>>()});
  if (workload == "lstm") {
    forms.push_back(form_of<Stream<Lstm<12>>>(stream_length));
    forms.push_back(form_of<Stream<Lstm<16>>>(stream_length));
  }
  if (workload == "convolution") forms.push_back(form_of<Stream<Dilated>>(stream_length));
}
