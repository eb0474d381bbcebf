// Each operation's derivative against finite differences in double, for one sample and for a batch.
#include "support/check.hpp"

namespace {

struct Operands {
  fg::Param<3, double> a, b, c;
  fg::Param<1, double> s;
};

// The weights make each element of the result count differently.
template <class F>
void check_derivative(F /*f*/, double low = -2, double high = 2) {
  constexpr auto loss = [](const Operands& p, auto scale) {
    const auto y = F{}(p.a * scale, p.b * scale, p.c * scale, p.s * scale);
    fg::Vec<decltype(y)::width, double> weights;
    for (int i = 0; i < decltype(y)::width; ++i) weights[i] = 1 + 0.5 * i;
    return dot(y, weights);
  };
  fg::Rng rng{3};
  for (int trial = 0; trial < 4; ++trial) {
    Operands p;
    test::randomise(p, rng);
    fg::detail::for_each_trained(
        p, [&](auto& array) { array = low + (high - low) * (array + 1) / 2; });
    const auto scales = test::random_values<double>(5, rng, 0.5, 1);
    CHECK(test::gradient_error(loss, p, fg::Vec<1, double>{scales[0]}) < 1e-7);
    CHECK(test::gradient_error(loss, p, fg::rows<1>(scales)) < 1e-7);
  }
}

}  // namespace

// Several operations share a graph, because each graph costs compile time.
#define OF(...)                                                                 \
  []([[maybe_unused]] auto a, [[maybe_unused]] auto b, [[maybe_unused]] auto c, \
     [[maybe_unused]] auto s) { return fg::concat(__VA_ARGS__); }

TEST_CASE("derivatives of arithmetic, with broadcasting") {
  check_derivative(OF(a + b, a - c, -b, a * c, b / c, square(a), s * a, b / s, s - c, 2 / a, a * a),
                   0.5, 2);
}

TEST_CASE("derivatives of roots, powers and logarithms") {
  check_derivative(
      OF(sqrt(a), log(b), pow(a, c), pow(b, 2.5), pow(2, c), pow(c, 3), pow(a, 4), pow(b, s)), 0.5,
      2);
}

TEST_CASE("derivatives of exp, sin and cos") {
  check_derivative(OF(exp(a), sin(3 * b), cos(3 * c)));
}

TEST_CASE("derivatives of the inverse, hyperbolic and other elementary functions") {
  check_derivative(OF(tan(a), asin(b), acos(c), atan(a), atan2(b, c), sinh(a), cosh(b), asinh(c),
                      acosh(a + 2), atanh(b), expm1(c), log1p(a), erf(b)),
                   -0.9, 0.9);
}

TEST_CASE("derivatives of the rest of <cmath>") {
  check_derivative(OF(exp2(a), log2(b + 2), log10(c + 2), cbrt(a - 2), erfc(b), hypot(a, b),
                      hypot(a, s, c), copysign(a, b), fmax(a, c), fdim(b, c), fma(a, b, c)),
                   -0.9, 0.9);
}

TEST_CASE("derivatives of rounding, remainders and functions over all elements") {
  check_derivative(OF(floor(a) * b, sign(a) * c, remainder(3 * a, b), fmod(3 * c, s), norm(a),
                      max(b), min(c), logsumexp(a), softmax(b), log_softmax(c), cumsum(a * b)));
}

TEST_CASE("derivatives of activations") {
  check_derivative(OF(tanh(a), sigmoid(b), softplus(c), relu(a), selu(b)));
}

TEST_CASE("derivatives of piecewise functions") {
  check_derivative(OF(abs(a), min(a, b), max(b, c), max(s, a), clamp(a, b, c), clamp(b, -0.5, s),
                      where(a > b, c, s), where((a < 0) || (b >= c), a * b, 1), (a <= c) * b));
}

TEST_CASE("derivatives of reductions and of changes of shape") {
  check_derivative(OF(sum(a), mean(b * c), dot(a, c), mse(a, b), sum(s + a) * c, a[2] * b,
                      fg::slice<2, 3>(concat(a, 1, b)) * c,
                      fg::slice<0, 2>(exp(a)) * fg::slice<1, 2>(exp(a)), (a * b)[1 + (s > 0)]));
}

TEST_CASE("stop_gradient keeps the value and drops the derivative") {
  const auto f = [](auto x) { return x * stop_gradient(x * x); };
  const auto [value, gradient] = run::value_and_grad(f, fg::Vec<1>{3});
  CHECK(value == 27);
  CHECK(gradient[0] == 9);
}

TEST_CASE("a gradient passes through casts between float and double") {
  struct Mixed {
    fg::Param<2> narrow{1, 2};
    fg::Param<1, double> wide{3};
  };
  const auto f = [](const Mixed& m, auto x) {
    return sum(square(fg::cast<double>(m.narrow * x)) * m.wide);
  };
  const std::vector<float> x{1, 2, 3};  // The mean of x^2 is 14/3.
  const auto [value, gradient] = run::value_and_grad(f, Mixed{}, fg::rows<1>(x));
  static_assert(std::is_same_v<decltype(value), const double>);
  CHECK(value == test::near(70));
  CHECK(test::largest_error(test::flat(gradient), {28, 56, 70. / 3}) < 1e-6);
}
