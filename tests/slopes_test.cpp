// Derivatives that are easily wrong: shared parameters, infinite slopes, tails and large numbers.
// Expected values are closed forms.
#include "support/check.hpp"

namespace {

using test::flat;
using test::largest_error;

// Full and short tiles, for every size of register and on a GPU.
constexpr int batch = 77;

// The gradient by the first argument, where each sample of a batch has the same row.
template <int N, class T>
auto batch_gradient(auto f, const auto& model, fg::Vec<N, T> row) {
  return flat(run::value_and_grad(f, model, fg::rows<N>(std::vector(batch, row))).gradient);
}

// f(w, x) at w = 1, in a batch, for one sample and in forward mode.
template <class F, int N>
void check_slope(F f, fg::Vec<N> x, double expected) {
  constexpr fg::Vec<1> one{1};
  const auto forward = [](auto w, auto at) { return fg::jvp(F{}, w, 1, at).second; };
  CHECK(batch_gradient(f, one, x)[0] == test::near(expected));
  CHECK(fg::value_and_grad(f, one, x).gradient[0] == test::near(expected));
  CHECK(run::eval(forward, one, x)[0] == test::near(expected));
}

template <class Result>
std::vector<double> elements(const Result& result) {
  return {result.data(), result.data() + result.size()};
}

double relative_error(double got, double expected) { return std::fabs(got / expected - 1); }

}  // namespace

TEST_CASE("a layer that is used twice gets both gradients") {
  struct Net {
    fg::Linear<3, 3> encode;
    fg::Linear<3, 2> head;
  } net;
  net.head.weight = fg::Mat<2, 3>{1, 2, 3, 4, 5, 6};
  const auto loss = [](const Net& m, auto x) { return sum(m.head(m.encode(x) + m.encode(-x))); };
  const std::vector<double> got = batch_gradient(loss, net, fg::Vec<3>{1, 2, 3});
  CHECK(largest_error({got.begin() + 9, got.begin() + 12}, {10, 14, 18}) < 1e-6);
}

TEST_CASE("the operand that min, max, clamp or relu rejects adds nothing") {
  const fg::Vec<2> zeros{};
  check_slope([](auto w, auto x) { return fg::max(sqrt(dot(w * x, w * x)), 1e-6); }, zeros, 0);
  check_slope([](auto w, auto x) { return sum(fg::max(w * log(x), -100)); }, fg::Vec<2>{0, 2},
              std::log(2.0));
  check_slope([](auto w, auto x) { return sum(fg::min(w / x, 10) + relu(log(w * x))); },
              fg::Vec<2>{0, 2}, 1.5);
  check_slope([](auto w, auto x) { return sum(clamp(w * x, -3, 3)); }, fg::Vec<2>{INFINITY, 2}, 2);
  check_slope([](auto w, auto x) { return fg::max(log(w * x)); }, fg::Vec<3>{0, 2, 0}, 1);
}

TEST_CASE("a rejected operand adds nothing through a layer and a scan") {
  fg::Linear<2, 1> layer;
  layer.weight = fg::Mat<1, 2>{1, 1};
  const auto loss = [](const auto& net, auto x) {
    const auto total = fg::scan(2, x[1], [&](auto sum, auto /*t*/) { return sum + net(log(x)); });
    return fg::max(total, -5);
  };
  CHECK(batch_gradient(loss, layer, fg::Vec<2>{0, 1}) == std::vector<double>{0, 0, 0});
}

TEST_CASE("an input without effect has slope 0 behind an infinite one") {
  const auto tanks = [](auto point) {
    const auto rates = [](auto s) {
      const auto flow = sqrt(fg::max(s[0], 0));
      return concat(s[2] - flow, flow - sqrt(relu(s[1])));
    };
    return fg::jacobian(rates, point);
  };
  CHECK(elements(run::eval(tanks, fg::Vec<3>{-0.01F, 4, 1})) ==
        std::vector<double>{0, 0, 1, 0, -0.25, 0});
  check_slope([](auto w, auto x) { return acos(clamp(w * x, -1, 1)); }, fg::Vec<1>{1.5}, 0);

  const auto roots = [](auto x) { return sqrt(x); };
  CHECK(elements(fg::jacobian(roots, fg::Vec<3>{0, 4, 1})) ==
        std::vector<double>{test::infinity, 0, 0, 0, 0.25, 0, 0, 0, 0.5});
  const auto two_of_many = [](auto x) { return sqrt(fg::slice<0, 2>(x)); };  // in reverse mode
  const auto wide = fg::jacobian(two_of_many, fg::Vec<9>{0, 4});
  CHECK(std::vector{wide(0, 1), wide(1, 0), wide(1, 1)} == std::vector{0.0F, 0.0F, 0.25F});
}

TEST_CASE("a derivative inside a scan may be taken at a point that the batch shares") {
  const auto loss = [](auto w, auto x) {
    const auto cube = [](auto z) { return z * z * z; };
    return fg::scan(2, x, [&](auto s, auto /*t*/) { return s * fg::grad(cube, w); });
  };
  CHECK(batch_gradient(loss, fg::Vec<1>{2}, fg::Vec<1>{0.5})[0] == 144);  // of 9 w^4 x
}

TEST_CASE("a tangent of 0 can still be trained") {
  const auto slope = [](auto w, auto x) {
    return fg::jvp([&](auto z) { return sqrt(4 + w * z); }, x, 1).second;
  };
  CHECK(batch_gradient(slope, fg::Vec<1>{0}, fg::Vec<1>{3})[0] == 0.25);
}

TEST_CASE("slopes keep their digits in the tails") {
  const auto each = [](auto w, auto x) {
    const auto z = w + x;
    return fg::elu(z[0]) + selu(z[1]) + expm1(z[2]) + sigmoid(z[3]) + fg::softsign(z[4]);
  };
  const double selu_depth = 1.7580993408473768;
  const std::vector expected{std::exp(-18.0), selu_depth * std::exp(-60.0), std::exp(-30.0),
                             std::exp(-25.0), 1e-18};
  const std::vector<double> got =
      batch_gradient(each, fg::Vec<5>{}, fg::Vec<5>{-18, -60, -30, 25, 1e9});
  for (int i = 0; i < 5; ++i) CHECK(relative_error(got[i], expected[i]) < 1e-5);
  const auto softplus = [](auto x) { return fg::softplus(x); };
  CHECK(relative_error(fg::hessian(softplus, fg::Vec<1, double>{40})(0, 0), std::exp(-40.0)) <
        1e-12);
}

TEST_CASE_TEMPLATE("a norm neither overflows nor vanishes", T, float, double) {
  const auto length = [](auto x) { return norm(x); };
  for (const T unit : {T(sizeof(T) == 4 ? 1e30 : 1e200), T(sizeof(T) == 4 ? 1e-30 : 1e-200)}) {
    const fg::Vec<2, T> x{3 * unit, 4 * unit};
    const auto [value, gradient] = run::value_and_grad(length, x);
    CHECK(value / unit == test::near(5));
    CHECK(largest_error(flat(gradient), {0.6, 0.8}) < 1e-6);
    CHECK(length(x) / unit == test::near(5));
    CHECK(fg::value(norm(fg::array(x))) / unit == test::near(5));
  }
}

TEST_CASE("normalising survives a large offset and a large spread") {
  const auto layer = fg::init<fg::LayerNorm<64>>(fg::Rng{1});
  const auto apply = [](const auto& net, auto x) { return net(x); };
  std::vector<float> in(batch * 64, 101325.3F), out(in.size());
  for (int i = 0; i < 64; ++i) in[i] = i % 2 == 0 ? 1e30F : -1e30F;
  run::map(apply, fg::rows<64>(out), layer, fg::rows<64>(in));
  CHECK(out[0] == test::near(1));
  CHECK(std::count(out.begin(), out.end(), 0.0F) == (batch - 1) * 64);
  CHECK(layer(fg::Mat<2, 64>{} + 293.15F)(1, 5) == 0);
}

TEST_CASE("what padding holds reaches neither the result nor the gradient") {
  using Attention = fg::MultiheadAttention<2, 1, double>;
  Attention attention;
  fg::Rng rng{1};
  test::randomise(attention, rng);
  const auto padded = [](const Attention& net, auto x) {
    return sum(square(fg::block<0, 0, 2, 2>(net(fg::reshape<3, 2>(x), fg::Vec<3>{0, 0, 1}))));
  };
  const auto unpadded = [](const Attention& net) {
    return fg::sum(fg::square(net(fg::Mat<2, 2, double>{1, 2, -1, 0.5})));
  };
  const std::vector<double> expected = test::finite_differences(attention, unpadded);
  for (const double filler : {test::nan, 1e308}) {
    const fg::Vec<6, double> x{1, 2, -1, 0.5, filler, -filler};
    CHECK(largest_error(batch_gradient(padded, attention, x), expected) < 1e-7);
  }
  CHECK(attention(fg::Mat<2, 2, double>{1, 2, 3, 4}, fg::Vec<2>{1, 1})(0, 0) == 0);
}

TEST_CASE("solve exchanges a row whose pivot is tiny") {
  const auto solved = [](auto a, auto b) { return solve(a, b); };
  const fg::Mat<2, 2> tiny{1e-18F, 1, -1, 1};
  CHECK(largest_error(elements(solved(tiny, fg::Vec<2>{1, 2})), {-1, 1}) < 1e-6);
  CHECK(largest_error(elements(run::eval(solved, tiny, fg::Vec<2>{1, 2})), {-1, 1}) < 1e-6);
  const auto stiff = run::eval(solved, fg::Mat<2, 2>{1, 1e6, -1, 1}, fg::Vec<2>{1, 2});
  CHECK(largest_error(elements(stiff), {-1.999997, 3e-6}) < 1e-5);
}
