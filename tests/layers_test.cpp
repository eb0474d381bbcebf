// Linear layers of awkward widths and batch sizes, against backpropagation written out in double.
#include "support/check.hpp"

namespace {

template <int In, int Hidden, int Out, class Element>
struct Net {
  using T = Element;
  static constexpr int in = In, hidden = Hidden, out = Out;
  fg::Linear<In, Hidden, T> first;
  fg::Linear<Hidden, Out, T> second;
  constexpr auto operator()(auto x) const { return second(tanh(first(x))); }
};

template <class Model>
struct Reference {
  std::vector<double> outputs;
  double loss = 0;
  Net<Model::in, Model::hidden, Model::out, double> gradient;

  Reference(const Model& net, const auto& x, const auto& y, int batch) {
    for (int s = 0; s < batch; ++s) add_sample(net, &x[s * Model::in], &y[s * Model::out], batch);
  }

  void add_sample(const Model& net, const auto* x, const auto* y, int batch) {
    std::vector<double> h(Model::hidden), back(Model::hidden);
    for (int j = 0; j < Model::hidden; ++j) {
      h[j] = net.first.bias[j];
      for (int i = 0; i < Model::in; ++i) h[j] += double{net.first.weight(j, i)} * x[i];
      h[j] = std::tanh(h[j]);
    }
    for (int k = 0; k < Model::out; ++k) {
      double& output = outputs.emplace_back(net.second.bias[k]);
      for (int j = 0; j < Model::hidden; ++j) output += net.second.weight(k, j) * h[j];
      const double slope = 2 * (output - y[k]) / batch;
      loss += slope * (output - y[k]) / 2;
      gradient.second.bias[k] += slope;
      for (int j = 0; j < Model::hidden; ++j) {
        gradient.second.weight(k, j) += slope * h[j];
        back[j] += slope * net.second.weight(k, j) * (1 - h[j] * h[j]);
      }
    }
    for (int j = 0; j < Model::hidden; ++j) {
      gradient.first.bias[j] += back[j];
      for (int i = 0; i < Model::in; ++i) gradient.first.weight(j, i) += back[j] * x[i];
    }
  }
};

constexpr auto loss = [](const auto& net, auto x, auto y) { return sum(square(net(x) - y)); };
constexpr auto predict = [](const auto& net, auto x) { return net(x); };

template <class Model>
void check_against_reference() {
  using T = typename Model::T;
  fg::Rng rng{5};
  const auto net = fg::init<Model>(rng);
  for (const int batch : {1, 3, 16, 33, 64, 100, 257, 700}) {
    CAPTURE(batch);
    // One element in, so that nothing is aligned. The vectors end where the data does.
    const auto xs = test::random_values<T>(1 + batch * Model::in, rng);
    const auto ys = test::random_values<T>(1 + batch * Model::out, rng);
    const auto x = fg::rows<Model::in>(xs.data() + 1, batch);
    const Reference<Model> expected(net, xs.data() + 1, ys.data() + 1, batch);

    const auto [value, gradient] =
        run::value_and_grad(loss, net, x, fg::rows<Model::out>(ys.data() + 1, batch));
    CHECK(value == test::near(expected.loss, test::tolerance<T>));
    CHECK(test::largest_error(test::flat(gradient), test::flat(expected.gradient)) <
          test::tolerance<T>);

    std::vector<T> outputs(batch * Model::out);
    run::map(predict, fg::rows<Model::out>(outputs), net, x);
    CHECK(test::largest_error({outputs.begin(), outputs.end()}, expected.outputs) <
          test::tolerance<T>);
  }

  const auto x = fg::uniform<Model::in, T>(rng);
  const auto y = fg::uniform<Model::out, T>(rng);
  const Reference<Model> expected(net, x, y, 1);
  CHECK(test::largest_error(test::flat(net(x)), expected.outputs) < test::tolerance<T>);
  CHECK(test::largest_error(test::flat(run::value_and_grad(loss, net, x, y).gradient),
                            test::flat(expected.gradient)) < test::tolerance<T>);
}

}  // namespace

TEST_CASE("layers of width 1") { check_against_reference<Net<1, 1, 1, float>>(); }
TEST_CASE("narrow layers") { check_against_reference<Net<3, 7, 2, float>>(); }
TEST_CASE("layers of odd widths") { check_against_reference<Net<19, 83, 5, float>>(); }
TEST_CASE("layers of whole registers") { check_against_reference<Net<4, 32, 144, float>>(); }
TEST_CASE("layers that end in half a register") {
  check_against_reference<Net<40, 40, 56, float>>();
}
TEST_CASE("outputs that divide a register") { check_against_reference<Net<21, 4, 8, float>>(); }
TEST_CASE("a wide layer with few outputs") { check_against_reference<Net<5, 512, 3, float>>(); }
TEST_CASE("layers in double") { check_against_reference<Net<13, 37, 6, double>>(); }

TEST_CASE("a Linear has PyTorch's layout and initialisation") {
  fg::Linear<3, 2> layer;
  layer.weight = fg::Mat<2, 3>{1, 2, 3, 4, 5, 6};
  layer.bias = {0.5, -0.5};
  CHECK(layer.weight(1, 0) == 4);
  CHECK(layer(fg::Vec<3>{1, 0, -1}) == fg::Vec<2>{-1.5, -2.5});
  CHECK_FAILS(layer.weight(2, 0), "index 2 is out of range");

  fg::Rng rng{1};
  const std::vector<double> drawn = test::flat(fg::init<fg::Linear<100, 50>>(rng));
  double squares = 0;
  for (const double value : drawn) squares += value * value / static_cast<double>(drawn.size());
  CHECK(*std::max_element(drawn.begin(), drawn.end()) == test::near(0.1, 1e-3));
  CHECK(*std::min_element(drawn.begin(), drawn.end()) == test::near(-0.1, 1e-3));
  CHECK(squares * 300 == test::near(1, 0.03));  // the variance of a uniform, bound^2 / 3
}
