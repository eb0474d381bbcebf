// Adaptive integration, against closed forms, and where it is hard.
#include <numbers>

#include "support/equations.hpp"
#include "support/reference.hpp"

using test::flat;
using test::largest_error;
using test::relative_error;
using test::robertson;
using test::van_der_pol;
using Number = fg::Vec<1, double>;
using Pair = fg::Vec<2, double>;

TEST_CASE_TEMPLATE("a step and its estimate have their orders", Method, fg::detail::DormandPrince,
                   fg::detail::Rosenbrock) {
  // (tan t, 1 / cos t)
  const auto rate = [](const Pair& x) -> Pair { return x[1] * Pair{x[1], x[0]}; };
  const auto exact = [](double t) { return Pair{std::tan(t), 1 / std::cos(t)}; };
  const auto errors = [&](double h) {
    const auto step = Method::attempt(
        rate, fg::detail::OdePoint<Pair>{exact(0.5), {}, rate(exact(0.5))}, Number{h}, Pair{1, 1});
    return Pair{norm(step.end.x - exact(0.5 + h)), norm(step.error)};
  };
  const Pair orders = fg::log(errors(0.02) / errors(0.01)) / std::log(2.);
  CHECK(std::fabs(orders[0] - (Method::error_order + 1)) < 0.25);
  CHECK(std::fabs(orders[1] - Method::error_order) < 0.25);
}

TEST_CASE("the stiff method damps a mode that is far faster than its step") {
  const auto rate = [](const Number& x) -> Number { return -0x1p30 * x; };
  const Number one{1};
  CHECK(std::fabs(fg::detail::Rosenbrock::attempt(
                      rate, fg::detail::OdePoint<Number>{one, {}, rate(one)}, one, one)
                      .end.x[0]) < 1e-8);
}

TEST_CASE("each sample takes its own steps, for its own duration") {
  // x' = -a x^2 gives x / (1 + a x t).
  const auto end = [](const fg::Param<1>& a, auto x, auto duration) {
    const auto rate = [](auto now, const auto& own) { return -own * now * now; };
    return fg::odeint(rate, x, a * duration, {}, a);
  };
  std::vector<float> xs, durations;
  double total = 0, slope = 0;
  for (int i = 0; i < 45; ++i) {
    const double x = xs.emplace_back(0.5 + i), t = durations.emplace_back((i - 1) / 16.0);
    total += x / (1 + 4 * x * t);
    slope -= 4 * x * x * t / std::pow(1 + 4 * x * t, 2);
  }
  const auto [mean, gradient] =
      run::value_and_grad(end, fg::Param<1>{2}, fg::rows<1>(xs), fg::rows<1>(durations));
  CHECK(mean == test::near(total / 45, 2e-5));
  CHECK(gradient[0] == test::near(slope / 45, 1e-4));
}

TEST_CASE("odeint sees an input, and passes its jumps in float") {
  // Time is the last element of each state.
  const auto lag = [](auto x, auto on, auto off, auto seconds) {
    return fg::concat((fg::where(x[1] >= on && x[1] < off, 24, 0) - x[0]) / seconds, 1);
  };
  for (int i = 0; i < 9; ++i) {
    const double on = 0.7 + i, left = 24 * std::expm1(0.5) * std::exp(on - 10);
    CHECK(fg::odeint(lag, fg::Vec<2>{}, 10, {}, on, 11, 0.01)[0] == test::near(24, 1e-4));
    CHECK(fg::odeint(lag, Pair{}, 10, {}, on, on + 0.5, 1)[0] == test::near(left, 2e-3));
    CHECK(fg::odeint(lag, Pair{1, 0}, 10, {}, on, on + 0.5, 50)[0] ==
          test::near(std::exp(-0.2) + 24 * std::expm1(0.01) * std::exp((on - 10) / 50), 1e-3));
    const double brief = 24 * std::expm1(0.02) * std::exp(on - 10);
    CHECK(fg::odeint(lag, Pair{}, 10, {.max_step = 0.02}, on, on + 0.02, 1)[0] ==
          test::near(brief, 2e-3));
  }
  const auto bell = [](auto x) { return fg::concat(fg::exp(-fg::square((x[1] - 5) / 0.5)), 1); };
  CHECK(fg::odeint(bell, Pair{}, 10)[0] == test::near(std::sqrt(std::numbers::pi) / 2, 1e-4));
  for (int i = 0; i < 8; ++i) {  // The first run sees only a far tail.
    const double width = 0.05 + 0.01 * i;
    const auto spike = [&](Pair x) {
      return Pair{std::exp(-std::pow((x[1] - 7.3) / width, 2)), 1};
    };
    CHECK(fg::odeint(spike, Pair{}, 10)[0] ==
          test::near(width * std::sqrt(std::numbers::pi), 1e-4));
  }
  const auto mains = [](auto x) {
    return fg::concat(fg::square(fg::sin(120 * std::numbers::pi * x[1])), 1);
  };
  CHECK(fg::odeint(mains, Pair{}, 1.5)[0] == test::near(0.75, 1e-2));
  CHECK_FAILS(fg::odeint(bell, Pair{}, 10, {.max_step = 0}), "a positive max_step");

  const auto jumped = fg::odeint(van_der_pol, fg::Vec<2>{2, 0}, 1000, {.stiff = true}, 1000);
  CHECK(relative_error(flat(jumped), test::reference("past_the_jump")) < 1e-3);
  const auto late = fg::odeint(robertson, fg::Vec<3>{1}, 4e7, {.stiff = true}, 0.04F);
  CHECK(relative_error(flat(late), test::reference("late_robertson")) < 1e-2);
}

TEST_CASE("odeint asks no accuracy of an element that is only the others' errors") {
  const auto rate = [](auto x) {
    return fg::concat(x[1], -x[0], x[0] * x[0] + x[1] * x[1] - 1, 0.3 * x[0] / 3 - 0.1 * x[0]);
  };
  const auto end = fg::odeint(rate, fg::Vec<4>{1}, 6, {.max_steps = 100});
  CHECK(largest_error(flat(end), {std::cos(6.), -std::sin(6.), 0, 0}) < 1e-4);
}

TEST_CASE("odeint has the slope by an input that is switched off") {
  const auto end = [](auto amplitude) {
    return fg::odeint([](auto x, auto a) { return concat(a * fg::cos(40 * x[1]), 1); }, Pair{}, 2,
                      {}, amplitude)[0];
  };
  CHECK(run::value_and_grad(end, Number{}).gradient[0] == test::near(std::sin(80.) / 40, 1e-5));

  const auto through_layer = [](const fg::Linear<70, 1, double>& layer, auto start) {
    const auto rate = [&](auto x) {
      return concat(layer(fg::cos(40 * x[1]) + fg::Vec<70, double>{}), 1);
    };
    return fg::checkpointed_scan(2, start, [&](auto x, auto) { return fg::odeint(rate, x, 1); })[0];
  };
  const auto gradient =
      run::value_and_grad(through_layer, fg::Linear<70, 1, double>{}, Pair{}).gradient;
  CHECK(gradient.weight(0, 69) == test::near(std::sin(80.) / 40, 1e-5));
}

TEST_CASE_TEMPLATE("odeint is linearised rightly at rest, where no step has an error", Stiff,
                   std::false_type, std::true_type) {
  const auto linearised = [](auto at) {
    const auto upright = [](auto x) { return concat(x[1], 25 * sin(x[0])); };
    return fg::jacobian([&](auto x) { return fg::odeint(upright, x, 1, {.stiff = Stiff::value}); },
                        at);
  };
  const double c = std::cosh(5), s = std::sinh(5);
  CHECK(relative_error(flat(run::eval(linearised, Pair{})), {c, s / 5, 5 * s, c}) < 1e-4);
}

TEST_CASE("odeint takes a matrix, has second derivatives, and says when it cannot finish") {
  const auto turn = [](auto x) { return fg::Mat<2, 2>{0, -1, 1, 0} * x; };
  const fg::Mat<2, 2> turned = fg::odeint(turn, fg::eye<2>(), std::acos(0.6));
  CHECK(largest_error(flat(turned), {0.6, -0.8, 0.8, 0.6}) < 1e-5);

  // x / (1 - x t)
  const auto grown = [](auto x) {
    return fg::odeint([](auto now) { return now * now; }, x, 1, {.rtol = 1e-9, .max_steps = 200});
  };
  CHECK(fg::hessian(grown, Number{0.5})(0, 0) == test::near(16, 1e-6));
  CHECK_FAILS(run::eval(grown, Number{2}), "odeint has not reached the end");
  CHECK_FAILS(grown(2.0), "odeint has not reached the end");
}
