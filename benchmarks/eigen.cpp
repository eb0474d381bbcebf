// The strongest peer: forward, backward and Adam written by hand on Eigen. Both storage orders are
// offered, with and without tiles of the batch.
#include <Eigen/Core>
#include <cmath>
#include <fusegrad/backends/cpu/lanes/float_mode.hpp>
#include <memory>
#include <vector>

#include "contender.hpp"

namespace {

enum class Activation : unsigned char { none, relu, tanh, selu };
constexpr float selu_scale = 1.0507009873554805F;
constexpr float selu_depth = selu_scale * 1.6732632423543772F;

struct Problem {
  std::vector<int> widths;
  std::vector<Activation> activations;
  int batch;
};

template <class M>
struct Trained {
  M value;
  M gradient = value * 0;
  M mean = gradient;
  M square = gradient;

  void adam(float rate, float correction) {
    mean = 0.9F * mean + 0.1F * gradient;
    square.array() = 0.999F * square.array() + 0.001F * gradient.array().square();
    value.array() -= rate * mean.array() / ((square.array() * correction).sqrt() + 1e-8F);
    gradient.setZero();
  }
};

template <class Mat>
void activate(Activation kind, Mat& h) {
  auto a = h.array();
  if (kind == Activation::relu) a = a.max(0.F);
  if (kind == Activation::tanh) a = a.tanh();
  if (kind == Activation::selu) a = selu_scale * a.max(0.F) + selu_depth * (a.min(0.F).exp() - 1.F);
}

// Plain loops, because Eigen 3.4 does not vectorise select().
void scale_by_slope(Activation kind, const float* __restrict out, float* __restrict g, long count) {
  for (long i = 0; kind == Activation::relu && i < count; ++i) {
    const float passed = g[i];
    g[i] = out[i] > 0 ? passed : 0;
  }
  for (long i = 0; kind == Activation::tanh && i < count; ++i) g[i] *= 1 - out[i] * out[i];
  for (long i = 0; kind == Activation::selu && i < count; ++i) {
    const float below = out[i] + selu_depth;
    g[i] *= out[i] > 0 ? selu_scale : below;
  }
}

template <int Order>
class Trainer {
 public:
  Trainer(const Problem& problem, int tile)
      : activations_(problem.activations),
        share_(1.F / static_cast<float>(problem.batch * problem.widths.back())),
        ones_(Eigen::VectorXf::Ones(tile)) {
    const std::vector<int>& widths = problem.widths;
    for (std::size_t l = 0; l < activations_.size(); ++l) {
      const float bound = 1 / std::sqrt(static_cast<float>(widths[l]));
      weights_.push_back({Mat::Random(widths[l + 1], widths[l]) * bound});
      biases_.push_back({Eigen::VectorXf::Random(widths[l + 1]) * bound});
      outputs_.push_back(Mat::Zero(widths[l + 1], tile));
    }
    adjoints_ = outputs_;
    for (int first = 0; first < problem.batch; first += tile) {
      x_.push_back(Mat::Random(widths.front(), tile));
      y_.push_back(Mat::Random(widths.back(), tile));
    }
  }

  void operator()(int steps) {
    const fg::detail::KernelFloatMode flush_subnormals;
    while (steps-- > 0) {
      for (std::size_t tile = 0; tile < x_.size(); ++tile) add_gradient(x_[tile], y_[tile]);
      power1_ *= 0.9F;
      power2_ *= 0.999F;
      for (auto& weight : weights_) weight.adam(1e-3F / (1 - power1_), 1 / (1 - power2_));
      for (auto& bias : biases_) bias.adam(1e-3F / (1 - power1_), 1 / (1 - power2_));
      bench::touch(&loss_);
    }
  }

 private:
  using Mat = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Order>;  // features x samples

  void add_gradient(const Mat& x, const Mat& y) {
    const auto input = [&](std::size_t l) -> const Mat& { return l == 0 ? x : outputs_[l - 1]; };
    for (std::size_t l = 0; l < outputs_.size(); ++l) {
      outputs_[l].colwise() = biases_[l].value;
      outputs_[l].noalias() += weights_[l].value * input(l);
      activate(activations_[l], outputs_[l]);
    }
    adjoints_.back() = outputs_.back() - y;
    loss_ = adjoints_.back().squaredNorm() * share_;
    adjoints_.back() *= 2 * share_;
    for (std::size_t l = outputs_.size(); l-- > 0;) {
      Mat& adjoint = adjoints_[l];
      scale_by_slope(activations_[l], outputs_[l].data(), adjoint.data(), adjoint.size());
      weights_[l].gradient.noalias() += adjoint * input(l).transpose();
      biases_[l].gradient.noalias() += adjoint * ones_;
      if (l > 0) adjoints_[l - 1].noalias() = weights_[l].value.transpose() * adjoint;
    }
  }

  std::vector<Activation> activations_;
  float share_;
  Eigen::VectorXf ones_;
  std::vector<Trained<Mat>> weights_;
  std::vector<Trained<Eigen::VectorXf>> biases_;
  std::vector<Mat> outputs_, adjoints_, x_, y_;
  float power1_ = 1;
  float power2_ = 1;
  float loss_ = 0;
};

void add_training(const Problem& problem, bench::Forms& forms) {
  const auto add = [&](int tile) {
    forms.push_back({"eigen", Trainer<Eigen::ColMajor>(problem, tile)});
    forms.push_back({"eigen", Trainer<Eigen::RowMajor>(problem, tile)});
  };
  add(problem.batch);
  if (problem.batch > 256) add(256);
}

template <int Rows, int Cols, int Order = Eigen::ColMajor>
using Fixed = Eigen::Matrix<float, Rows, Cols, Order>;

struct Policy {
  Fixed<64, 13> w1 = Fixed<64, 13>::Random() / 3.6F;
  Fixed<64, 64> w2 = Fixed<64, 64>::Random() / 8;
  Fixed<4, 64, Eigen::RowMajor> w3 = Fixed<4, 64>::Random() / 8;
  Fixed<64, 1> b1 = Fixed<64, 1>::Random() / 3.6F;
  Fixed<64, 1> b2 = Fixed<64, 1>::Random() / 8;
  Fixed<4, 1> b3 = Fixed<4, 1>::Random() / 8;
  Fixed<13, 1> x = Fixed<13, 1>::Random();

  [[gnu::noinline]] void feed_back() {
    Fixed<64, 1> h1 = b1;
    h1.noalias() += w1 * x;
    h1 = h1.array().tanh();
    Fixed<64, 1> h2 = b2;
    h2.noalias() += w2 * h1;
    h2 = h2.array().tanh();
    Fixed<4, 1> y = b3;
    y.noalias() += w3 * h2;
    x.head<4>() = y.array().tanh();
  }
};

// A step on one row, with every size fixed and no gradient to clear.
struct Online {
  template <class M>
  struct Parameter {
    M value = M::Random() / 8, mean = M::Zero(), square = M::Zero();

    void adam(const M& gradient, float rate, float eps) {
      mean = 0.9F * mean + 0.1F * gradient;
      square.array() = 0.999F * square.array() + 0.001F * gradient.array().square();
      value.array() -= rate * mean.array() / (square.array().sqrt() + eps);
    }
  };

  template <int In, int Out>
  struct Layer {
    Parameter < Fixed<Out, In, Out<8 ? Eigen::RowMajor : Eigen::ColMajor>> weight;
    Parameter<Fixed<Out, 1>> bias;
    decltype(weight.value) gradient;

    Fixed<Out, 1> operator()(const Fixed<In, 1>& x) const { return weight.value * x + bias.value; }

    void update(const Fixed<In, 1>& x, const Fixed<Out, 1>& adjoint, float rate, float eps) {
      gradient.noalias() = adjoint * x.transpose();
      weight.adam(gradient, rate, eps);
      bias.adam(adjoint, rate, eps);
    }
  };

  Layer<8, 64> a;
  Layer<64, 64> b;
  Layer<64, 4> c;
  Fixed<8, 1> x = Fixed<8, 1>::Random();
  Fixed<4, 1> y = Fixed<4, 1>::Random();
  float power1 = 1, power2 = 1, loss = 0;

  [[gnu::noinline]] void step() {
    const Fixed<64, 1> h1 = a(x).cwiseMax(0.F);
    const Fixed<64, 1> h2 = b(h1).cwiseMax(0.F);
    Fixed<4, 1> d3 = c(h2) - y;
    loss = d3.squaredNorm() / 4;
    d3 /= 2;
    Fixed<64, 1> d2 = c.weight.value.transpose() * d3;
    scale_by_slope(Activation::relu, h2.data(), d2.data(), 64);
    Fixed<64, 1> d1 = b.weight.value.transpose() * d2;
    scale_by_slope(Activation::relu, h1.data(), d1.data(), 64);
    power1 *= 0.9F, power2 *= 0.999F;
    const float root = std::sqrt(1 - power2), rate = 1e-3F * root / (1 - power1),
                eps = 1e-8F * root;
    a.update(x, d1, rate, eps), b.update(h1, d2, rate, eps), c.update(h2, d3, rate, eps);
  }
};

// One call of an ELU network. Its matrices are too large for Eigen's fixed sizes.
template <int Order>
bench::Run elu_policy(const std::vector<int>& widths) {
  std::vector<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Order>> weights(widths.size() -
                                                                                   1);
  std::vector<Eigen::VectorXf> biases, values{Eigen::VectorXf::Random(widths[0])};
  for (std::size_t l = 0; l < weights.size(); ++l) {
    const float bound = 1 / std::sqrt(static_cast<float>(widths[l]));
    weights[l].setRandom(widths[l + 1], widths[l]) *= bound;
    values.push_back(biases.emplace_back(Eigen::VectorXf::Random(widths[l + 1]) * bound));
  }
  return [=](int calls) mutable {
    while (calls-- > 0) {
      for (std::size_t l = 0; l < weights.size(); ++l) {
        Eigen::VectorXf& h = values[l + 1] = biases[l];
        h.noalias() += weights[l] * values[l];
        if (l + 1 < weights.size()) h = h.array().max(0.F) + (h.array().min(0.F).exp() - 1.F);
      }
      bench::touch(values.back().data());
    }
  };
}

}  // namespace

void bench::add_eigen_mlp(const std::array<int, 4>& widths, int batch, Forms& forms) {
  using enum Activation;
  add_training({{widths.begin(), widths.end()}, {relu, relu, none}, batch}, forms);
}

std::string bench::eigen_build() {
  // Before 5.0, the first number was the "world" version.
  const int first = EIGEN_MAJOR_VERSION < 5 ? EIGEN_WORLD_VERSION : EIGEN_MAJOR_VERSION;
  const int second = EIGEN_MAJOR_VERSION < 5 ? EIGEN_MAJOR_VERSION : EIGEN_MINOR_VERSION;
  return "Eigen " + std::to_string(first) + "." + std::to_string(second) + " by " + compiler();
}

void bench::add_eigen(const std::string& workload, Forms& forms) {
  using enum Activation;
  if (workload == "tiny") add_training({{4, 32, 16, 4}, {tanh, tanh, none}, 4096}, forms);
  if (workload == "control") add_eigen_mlp({4, 64, 64, 1}, 256, forms);
  if (workload == "wide") add_eigen_mlp({32, 256, 256, 8}, 256, forms);
  if (workload == "autoencoder") {
    add_training({{54, 40, 40, 40, 20, 40, 40, 40, 54},
                  {selu, selu, selu, tanh, selu, selu, selu, tanh},
                  256},
                 forms);
  }
  if (workload == "online") {
    add_eigen_mlp({8, 64, 64, 4}, 1, forms);
    forms.push_back({"eigen-fixed", [online = std::make_shared<Online>()](int steps) {
                       const fg::detail::KernelFloatMode flush_subnormals;
                       while (steps-- > 0) online->step();
                     }});
  }
  if (workload == "policy") {
    forms.push_back({"eigen", elu_policy<Eigen::ColMajor>({48, 512, 256, 128, 12})});
    forms.push_back({"eigen", elu_policy<Eigen::RowMajor>({48, 512, 256, 128, 12})});
  }
  if (workload == "latency") {
    forms.push_back({"eigen", [policy = std::make_shared<Policy>()](int calls) {
                       while (calls-- > 0) policy->feed_back();
                     }});
  }
}
