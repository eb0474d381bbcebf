// A derivative rule for a whole function, and roots of equations.
#include "support/reference.hpp"

using test::Doubles;
using test::flat;
using test::largest_error;
using test::relative_error;
using Number = fg::Vec<1, double>;
using Pair = fg::Vec<2, double>;

namespace {

// a * cumsum(exp(b)). Its value has no derivative of its own.
struct Growth {
  static constexpr auto value(auto a, auto b) { return stop_gradient(a * cumsum(fg::exp(b))); }
  static constexpr auto derivative(auto g, auto y, auto a, auto b) {
    return std::tuple(dot(g, y) / a, a * fg::exp(b) * (sum(g) - cumsum(g) + g));
  }
};

struct ClippedAdjoint {
  static constexpr auto value(auto x) { return x; }
  static constexpr auto derivative(auto g, auto /*y*/, auto /*x*/) { return clamp(g, -1, 1); }
};

constexpr auto cubic = [](auto x, auto a) { return x * x * x - a; };
constexpr auto cube_root = [](auto a) { return fg::find_root(cubic, 1, a); };

}  // namespace

TEST_CASE("custom_vjp serves both modes, and second derivatives") {
  const auto ruled = [](auto z) { return fg::custom_vjp<Growth>(z[0], fg::slice<1, 2>(z)); };
  const fg::Vec<3, double> z{2, 0, std::log(3.)};
  CHECK(largest_error(flat(ruled(z)), {2, 8}) < 1e-12);
  const auto slopes = [](auto at) { return fg::jacobian(decltype(ruled){}, at); };
  CHECK(largest_error(flat(run::eval(slopes, z)), {1, 2, 0, 4, 2, 6}) < 1e-12);
  const auto curvature = [](auto at) {
    return fg::hessian([](auto v) { return decltype(ruled){}(v)[1]; }, at);
  };
  CHECK(largest_error(flat(run::eval(curvature, z)), {0, 1, 3, 1, 2, 0, 3, 0, 6}) < 1e-12);

  const auto loss = [](const auto& w, auto x) {
    return sum(fg::scan(
        3, x, [&](auto s, auto) { return sin(fg::custom_vjp<Growth>(w[0][0], s * w[1])); }));
  };
  const std::array<fg::Param<2, double>, 2> w{{{0.7, 0}, {0.3, -0.4}}};
  CHECK(test::gradient_error(loss, w, fg::rows<2>(test::pattern(2 * 37, 1.3))) < 1e-6);
}

TEST_CASE("custom_vjp can clip an adjoint, and is left out where it is rejected") {
  const auto f = [](auto w, auto x) {
    return sum(fg::custom_vjp<ClippedAdjoint>(w) * x) +
           where(x[0] > 0, 0, fg::custom_vjp<Growth>(0 * w[0], w)[0]);
  };
  const Doubles xs{0.5, 3, 7, -4};
  CHECK(flat(run::value_and_grad(f, Pair{1, 1}, fg::rows<2>(xs)).gradient) == Doubles{0.75, 0});
}

TEST_CASE("find_root has the derivatives of the root, of any order") {
  CHECK(cube_root(27.0) == test::near(3, 1e-14));
  CHECK(cube_root(fg::Vec<1>{-1e6})[0] == test::near(-100));
  const auto orders = [](auto a) {
    const auto second = [](auto at) { return flatten(fg::hessian(cube_root, at)); };
    return concat(cube_root(a), fg::grad(cube_root, a), second(a), fg::grad(second, a));
  };
  CHECK(relative_error(flat(run::eval(orders, Number{8})), {2, 1. / 12, -1. / 144, 5. / 3456}) <
        1e-12);

  const auto scaled = [](auto w, auto a) { return cube_root(w * a); };
  Doubles cubes;
  for (int i = 1; i <= 37; ++i) cubes.push_back(i * i * i);
  const auto [mean, gradient] = run::value_and_grad(scaled, Number{1}, fg::rows<1>(cubes));
  CHECK(mean == test::near(19, 1e-14));
  CHECK(gradient[0] == test::near(19. / 3, 1e-14));
}

TEST_CASE("find_root trains the layer whose fixed point it finds") {
  using Layer = fg::Linear<3, 3, double>;
  const auto loss = [](const Layer& layer, auto u) {
    const auto settled = [](auto x, const Layer& own, auto input) {
      return tanh(own(x) / 2 + input) - x;
    };
    return sum(square(fg::find_root(settled, fg::Vec<3, double>{}, layer, u)));
  };
  Layer layer;
  fg::Rng rng{1};
  test::randomise(layer, rng);
  CHECK(test::gradient_error(loss, layer, fg::rows<3>(test::pattern(3 * 19, 0.7))) < 1e-6);
}

TEST_CASE("find_root halves a step that overshoots, finds a root at 0, and says when it has none") {
  const auto solve = [](auto guess, auto a) {
    return fg::find_root(
        [](auto x, auto b) { return concat(atan(x[0] - b), exp(x[1]) - x[0] / b); }, guess, a);
  };
  CHECK(largest_error(flat(run::eval(solve, fg::Vec<2>{9, 1}, 3)), {3, 0}) < 1e-6);

  const auto root = [](auto a) {
    return fg::find_root([](auto x, auto b) { return exp(x) + exp(-x) - b; }, 2, a);
  };
  CHECK_FAILS(run::eval(root, Number{1}), "find_root has not converged");
  CHECK_FAILS(root(test::nan), "find_root has not converged");
  const auto guarded = [](auto w, auto a) { return where(a > 2, decltype(root){}(w * a), 0); };
  const auto [mean, gradient] =
      run::value_and_grad(guarded, Number{1}, fg::rows<1>(Doubles{1, 2.5}));
  CHECK(mean == test::near(std::log(2.) / 2, 1e-12));
  CHECK(gradient[0] == test::near(5. / 6, 1e-12));
}

TEST_CASE("find_root tests the residual, and not the step") {
  const auto orifice = [](auto pressure, auto outside, auto flow) {
    return 0.5 * fg::sqrt(pressure - outside) - flow;
  };
  CHECK(std::fabs(fg::find_root(orifice, fg::Vec<1>{101326}, 101325, 5)[0] - 101425) < 0.01);
  CHECK(fg::find_root(orifice, fg::Vec<1>{0}, 0, 2)[0] ==
        test::near(16));  // from an infinite slope

  const auto speed = [](auto guess, auto force) {
    return fg::find_root([](auto v, auto f) { return v * fg::abs(v) - f; }, guess, force);
  };
  for (const double guess : {0, 1}) {  // The slope is 0 at 0.
    for (const double root : {0., -3., 1e-20}) {
      const Number force{root * std::fabs(root)};
      CHECK(std::fabs(speed(Number{guess}, force)[0] - root) <= 1e-15 * std::fabs(root));
      CHECK(run::eval(speed, Number{guess}, force) == speed(Number{guess}, force));
    }
  }

  // Its first step leads to where a float is coarser than the sine.
  const auto rootless = [](auto x) { return fg::sin(x) + 2; };
  CHECK_FAILS(fg::find_root(rootless, fg::Vec<1>{1.5707964F}), "find_root has not converged");
  const auto diode = [](auto volts) { return 1e-12 * fg::expm1(volts / 0.026) - 1; };
  CHECK(fg::find_root(diode, fg::Vec<1>{})[0] == test::near(0.026 * std::log(1e12)));
}

TEST_CASE("find_root leaves a valley that ends at a singular Jacobian") {
  const auto wood = [](auto x) {  // of Moré, Garbow and Hillstrom's problems
    const auto a = x[1] - x[0] * x[0], b = x[3] - x[2] * x[2];
    return fg::concat(x[0] - 1 - 200 * x[0] * a, 200 * a + 20.2 * (x[1] - 1) + 19.8 * (x[3] - 1),
                      x[2] - 1 - 180 * x[2] * b, 180 * b + 20.2 * (x[3] - 1) + 19.8 * (x[1] - 1));
  };
  CHECK(norm(wood(fg::find_root(wood, fg::Vec<4, double>{-3, -1, -3, -1}))) < 1e-11);
}

TEST_CASE("find_root shoots through odeint") {
  const auto miss = [](auto speed) {
    return fg::odeint([](auto x) { return concat(x[1], -x[0]); }, concat(0, speed), 1)[0] - 1;
  };
  CHECK(fg::find_root(miss, Number{})[0] == test::near(1 / std::sin(1.), 1e-5));
}
