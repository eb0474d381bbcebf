// Kinks, overflow and NaN. Values at the edges are PyTorch's, except where a rejected branch is
// NaN.
#include <numbers>

#include "support/check.hpp"

using test::near;

namespace {

constexpr float nan_f = std::numeric_limits<float>::quiet_NaN();

struct Point {
  float value;
  float slope;
};

// f and its derivative at x. One sample and a batch must agree.
template <class F>
Point at(F /*f*/, float x) {
  const auto scaled = [](auto v, auto one) { return F{}(v * one); };
  const auto single = run::value_and_grad(scaled, fg::Vec<1>{x}, fg::Vec<1>{1});
  const auto batch = run::value_and_grad(scaled, fg::Vec<1>{x}, fg::rows<1>(std::vector{1.F, 1.F}));
  const auto agree = [](float a, float b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || a == near(b);
  };
  CHECK(agree(single.value, batch.value));
  CHECK(agree(single.gradient[0], batch.gradient[0]));
  return {single.value, single.gradient[0]};
}

}  // namespace

TEST_CASE("a rejected branch adds nothing to the gradient") {
  const auto f = [](auto x) { return where(x > 0, sqrt(x), x); };
  CHECK(at(f, -4).slope == 1);
  CHECK(at(f, 0).slope == 1);
  CHECK(at(f, 4).slope == 0.25);

  const auto nested = [](auto x) {
    const auto shared = log(x);
    return where(x < 5, where(x > 0, shared, 2 * x), square(shared)) + where(x > 1, shared, 0);
  };
  CHECK(at(nested, -1).slope == 2);
  CHECK(at(nested, 2).slope == 1);
  CHECK(at(nested, 8).slope == near((2 * std::log(8) + 1) / 8));
}

TEST_CASE("a rejected branch stays out of sums, slices and layers") {
  const auto through_shapes = [](auto x) {
    const auto roots = sqrt(concat(x, 2 * x, 4 * x));
    return where(x > 0, sum(roots), x) + sum(where(concat(x, x) > 0, fg::slice<1, 2>(roots), 0));
  };
  CHECK(at(through_shapes, -1).slope == 1);
  CHECK(at(through_shapes, 1).slope == near(2.5 + std::numbers::sqrt2));

  fg::Linear<12, 12> layer;  // large enough for the transposing weight gradient
  const auto f = [](const auto& net, auto x) {
    return sum(where(x > 0, net(sqrt(x) + fg::Vec<12>{}), 0));
  };
  const auto gradient = run::value_and_grad(f, layer, fg::rows<1>(std::vector{4.F, -4.F})).gradient;
  CHECK(gradient.weight(3, 5) == 1);
  CHECK(gradient.bias[7] == 0.5);
}

TEST_CASE("a NaN in the branch that is taken still shows") {
  CHECK(std::isnan(at([](auto x) { return where(x < 0, sqrt(x), x); }, -4).slope));
}

TEST_CASE("the unused lanes of a short tile add nothing") {
  const auto f = [](const fg::Param<1>& w, auto x) { return w * log(x); };
  const auto root = [](auto w, auto x) { return sqrt(w * x - 1); };
  for (const int batch : {1, 7, 17, 255, 257}) {
    const std::vector<float> x(batch, std::numbers::e_v<float>);
    CHECK(run::value_and_grad(f, fg::Param<1>{2}, fg::rows<1>(x)).gradient[0] == near(1));
    const std::vector<float> ones(batch, 1);
    CHECK(run::value_and_grad(root, fg::Vec<1>{1}, fg::rows<1>(ones)).gradient[0] ==
          test::infinity);
  }
}

TEST_CASE("a tile of any length neither checks nor adds what an earlier call left in it") {
  using Layer = fg::Linear<3, 19>;
  const auto f = [](const Layer& layer, auto x) {
    const auto y = layer(x);
    return sum(y) * fg::solve(fg::reshape<1, 1>(y[0]), x[2]) + y[cumsum(fg::cast<int>(y))[3]];
  };
  Layer layer{};
  for (float& bias : layer.bias.values) bias = 2;
  const std::vector<float> poison(64 * 200, test::nan);
  for (int batch = 1; batch <= 65; ++batch) {
    run::value([](auto x) { return sum(x * x); }, fg::rows<200>(poison));
    std::vector<float> x;
    for (int i = 0; i < batch; ++i) x.insert(x.end(), {static_cast<float>(i), 1, 4});
    const auto [value, gradient] = run::value_and_grad(f, layer, fg::rows<3>(x));
    CHECK(value == near(38 * 2 + 2));
    CHECK(gradient.bias[8] == near(3));
    CHECK(gradient.weight(18, 0) == near(batch - 1));
  }
}

TEST_CASE("slopes at kinks") {
  CHECK(at([](auto x) { return relu(x); }, 0).slope == 0);
  CHECK(at([](auto x) { return abs(x); }, 0).slope == 0);
  CHECK(at([](auto x) { return max(x, 2) + 4 * min(2, x); }, 2).slope == 2.5);
  const auto clamped = [](auto x) { return clamp(x, -1, 1); };
  CHECK(at(clamped, -1).slope == 1);
  CHECK(at(clamped, 1).slope == 1);
  CHECK(at(clamped, 1.5).slope == 0);
  CHECK(at([](auto x) { return sqrt(x); }, 0).slope == test::infinity);
}

TEST_CASE("powers at zero") {
  const auto power = [](auto x) { return pow(x[0], x[1]); };
  for (const auto [exponent, value, slope] : {std::array{0.F, 1.F, 0.F}, {1, 0, 1}, {2, 0, 0}}) {
    const auto result = run::value_and_grad(power, fg::Vec<2>{0, exponent});
    CHECK(result.value == value);
    CHECK(result.gradient == fg::Vec<2>{slope, 0});
  }
  const auto literals = [](auto x) { return pow(x, 0) + 2 * pow(x, 1) + 4 * pow(x, 2); };
  CHECK(at(literals, 0).value == 1);
  CHECK(at(literals, 0).slope == 2);
}

TEST_CASE("softplus and sigmoid do not overflow") {
  const auto softplus = [](auto x) { return fg::softplus(x); };
  CHECK(at(softplus, -20).value / 2.0611536e-9 == near(1));
  CHECK(at(softplus, -20).slope / 2.0611536e-9 == near(1));
  CHECK(at(softplus, 0).value == near(0.6931472));
  CHECK(at(softplus, 0).slope == 0.5);
  CHECK(at(softplus, 100).value == 100);
  CHECK(at(softplus, 100).slope == 1);
  CHECK(at(softplus, -1000).value == 0);
  CHECK(at(softplus, -1000).slope == 0);
  const auto sigmoid = [](auto x) { return fg::sigmoid(x); };
  CHECK(sigmoid(fg::Vec<4>{1000, -1000, INFINITY, -INFINITY}) == fg::Vec<4>{1, 0, 1, 0});
  CHECK(std::isnan(sigmoid(fg::Vec<4>{NAN})[0]));
  CHECK(at(sigmoid, 1000).value == 1);
  CHECK(at(sigmoid, -1000).value == 0);
  CHECK(at(sigmoid, 1000).slope == 0);
  CHECK(at(sigmoid, -1000).slope == 0);
}

TEST_CASE("a saturated tanh-squashed Gaussian has a finite log-density") {
  const auto log_density = [](auto mean) {  // deviation 1, noise 0
    const auto log_slope = 2 * (std::numbers::ln2 - mean - softplus(-2 * mean));
    return -0.9189385332046727 - log_slope;
  };
  CHECK(at(log_density, 20).value == near(37.69477));
  CHECK(at(log_density, 20).slope == near(2));
}

TEST_CASE("relu, max, min and clamp do not swallow NaN") {
  const Point relu = at([](auto x) { return fg::relu(x); }, nan_f);
  CHECK(std::isnan(relu.value));
  CHECK(relu.slope == 1);
  const auto larger = [](auto x) { return max(x[0], x[1]); };
  for (const fg::Vec<2>& x : {fg::Vec<2>{nan_f, 1}, fg::Vec<2>{1, nan_f}}) {
    CHECK(std::isnan(run::value_and_grad(larger, x).value));
    CHECK(run::value_and_grad(larger, x).gradient == fg::Vec<2>{1, 1});
    CHECK(std::isnan(fg::max(x[0], x[1])));
    CHECK(std::isnan(sum(min(x, fg::Vec<2>{0, 0}))));
    CHECK(std::isnan(sum(min(fg::Vec<2>{0, 0}, x))));
    CHECK(std::isnan(sum(clamp(x, 0, 1))));
    CHECK(sum(x != x) == 1);
    CHECK(sum((x < 2) + (x >= 2)) == 1);
  }
}
