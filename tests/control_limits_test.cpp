// Ilqr with limits on the states, against closed forms, and in any units.
#include <fusegrad/control.hpp>
#include <limits>

#include "support/allocations.hpp"
#include "support/check.hpp"
#include "support/units.hpp"

namespace {

constexpr int horizon = 20;
constexpr double infinity = std::numeric_limits<double>::infinity();

// A cart, whose position and speed take the control in steps of 1. Each quantity is measured in a
// unit, and from an origin, of its own.
template <class T>
struct Cart {
  fg::Vec<3, T> unit{1, 1, 1}, origin{};  // of the position, the speed and the control
  fg::Vec<3, T> weights{0, 0, 1}, goal{}, pulls{};
  // The limits are mixes of those three, and move on with the steps.
  fg::Mat<3, 3, T> mixes = fg::eye<3, T>();
  fg::Vec<3, T> drift{}, limit_unit{1, 1, 1}, limit_origin{};

  constexpr auto plain(auto x, auto u) const { return (concat(x, u) - origin) / unit; }
};

constexpr auto step = [](auto x, auto u, const auto& cart) {
  const auto z = cart.plain(x, u);
  return fg::slice<0, 2>(concat(z[0] + z[1], z[1] + z[2], z[2]) * cart.unit + cart.origin);
};
constexpr auto stage_cost = [](auto x, auto u, auto /*t*/, const auto& cart) {
  const auto z = cart.plain(x, u);
  return dot(square(z - cart.goal), cart.weights) + dot(z, cart.pulls);
};
constexpr auto final_cost = [](auto x, const auto& /*cart*/) { return 0 * x[0]; };
constexpr auto limited = [](auto next, auto u, auto t, const auto& cart) {
  const auto values = matmul(cart.mixes, cart.plain(next, u)) + t * fg::lift(u, cart.drift);
  return values * cart.limit_unit + cart.limit_origin;
};

template <class T = double>
struct Controller : fg::Ilqr<2, 1, horizon, T, 3> {
  Cart<T> cart;

  Controller() { this->limits.upper = this->limits.upper + static_cast<T>(infinity); }

  void bound(int i, double lower, double upper, int from = 0) {
    for (int t = from; t < horizon; ++t) {
      this->limits.lower(t, i) = static_cast<T>(lower) * cart.limit_unit[i] + cart.limit_origin[i];
      this->limits.upper(t, i) = static_cast<T>(upper) * cart.limit_unit[i] + cart.limit_origin[i];
    }
  }
  void fix_end(int i, double value) { bound(i, value, value, horizon - 1); }
  void bound_control(double most) {
    this->lower = cart.origin[2] - static_cast<T>(most) * cart.unit[2];
    this->upper = cart.origin[2] + static_cast<T>(most) * cart.unit[2];
  }

  fg::SolveReport from(double position, double speed) {
    const auto x = fg::cast<T>(fg::Vec<3, double>{position, speed}) * cart.unit + cart.origin;
    return this->solve(step, stage_cost, final_cost, limited, fg::slice<0, 2>(x), cart);
  }

  // The state before step t, and its control.
  fg::Vec<3, double> at(int t) const {
    return fg::cast<double>(
        cart.plain(this->states.at(t), this->controls.at(std::min(t, horizon - 1))));
  }
};

template <class T>
constexpr double precision = std::is_same_v<T, float> ? 5e-3 : 1e-4;

bool near(double value, double expected, double precision = 1e-5) {
  return std::fabs(value - expected) <= precision * std::max(std::fabs(expected), 0.01);
}

// A point in the plane, whose control is its velocity, on its way to (4, 0) past a disc.
using Point = fg::Vec<2, double>;
constexpr auto walk = [](auto x, auto u, const auto&... /*disc*/) { return x + u; };
constexpr auto effort = [](auto /*x*/, auto u, auto /*t*/, const auto&... /*disc*/) {
  return dot(u, u);
};
constexpr auto no_cost = [](auto x, const auto&... /*disc*/) { return 0 * x[0]; };

struct Walker : fg::Ilqr<2, 2, horizon, double, 3> {
  Walker() {
    for (int t = 0; t + 1 < horizon; ++t) limits.upper(t, 0) = limits.upper(t, 1) = infinity;
    limits.lower(horizon - 1, 0) = limits.upper(horizon - 1, 0) = 4;
    limits.lower(horizon - 1, 1) = 0;
  }
};

}  // namespace

TEST_CASE_TEMPLATE("a fixed end is reached with the least effort", T, float, double) {
  Controller<T> mpc;
  mpc.fix_end(1, 3);
  const fg::SolveReport report = mpc.from(0, 1);
  CHECK(report.converged);
  CHECK(report.limit == -1);
  CHECK(mpc.violation() < (std::is_same_v<T, float> ? 1e-5 : 1e-6));
  CHECK(near(report.cost, 4.0 / horizon, precision<T>));
  CHECK(near(mpc.multiplier(horizon - 1, 1), -4.0 / horizon, precision<T>));
  for (int t = 0; t < horizon; ++t) CHECK(near(mpc.controls(t, 0), 2.0 / horizon, precision<T>));
}

TEST_CASE_TEMPLATE("a soft limit is violated only where that is worth its price", T, float,
                   double) {
  for (const double price : {0.0, 0.05, 0.19, 0.21, 50.0, 1e9}) {
    for (const double upper : {3.0, 5.0, infinity}) {
      CAPTURE(price);
      CAPTURE(upper);
      Controller<T> mpc;
      mpc.bound(1, 3, upper, horizon - 1);
      mpc.limits.price[1] = static_cast<T>(price);
      const fg::SolveReport report = mpc.from(0, 1);
      const double u = std::min(price / 2, 2.0 / horizon);
      CHECK(report.converged);
      CHECK(mpc.violation() == 0);
      CHECK(near(mpc.controls(7, 0), u, precision<T>));
      if (price < 1)
        CHECK(near(report.cost, horizon * u * u + price * (2 - horizon * u), precision<T>));
    }
  }
}

TEST_CASE_TEMPLATE("with a linear cost, the plan runs along its limits", T, float, double) {
  Controller<T> mpc;
  mpc.cart.weights = {}, mpc.cart.pulls = {0, -1, 0};
  mpc.bound_control(0.5);
  mpc.cart.drift[1] = 0.0625;  // So the speed limit falls with the steps.
  mpc.bound(1, -2, 2);
  CHECK(mpc.from(0, 0).converged);
  for (int t = 1; t < horizon; ++t)
    CHECK(near(mpc.at(t)[1], std::min(0.5 * t, 2 - 0.0625 * (t - 1)), precision<T>));
}

TEST_CASE("without any cost, a plan that keeps the limits has converged") {
  Controller mpc;
  mpc.cart.weights = {};
  mpc.fix_end(0, 5), mpc.fix_end(1, 0), mpc.bound(2, -0.1, 0.1);
  CHECK(mpc.from(0, 0).converged);
  CHECK(near(mpc.at(horizon)[0], 5));
  CHECK(fg::max(fg::abs(mpc.controls)) < 0.1 + 1e-6);
}

TEST_CASE("a limit that does not bind changes nothing, and one that is given twice does no harm") {
  Controller mpc;
  mpc.cart.weights = {1, 0, 10}, mpc.cart.goal = {3, 0, 0};
  fg::Ilqr<2, 1, horizon, double> unlimited;
  const double least =
      unlimited.solve(step, stage_cost, final_cost, fg::Vec<2, double>{}, mpc.cart).cost;
  CHECK(near(mpc.from(0, 0).cost, least, 1e-8));
  mpc.bound(0, -1e9, 1e9), mpc.bound(1, -50, 50);
  CHECK(near(mpc.from(0, 0).cost, least, 1e-8));

  mpc.bound(1, -0.3, 0.3);
  const double once = mpc.from(0, 0).cost;
  CHECK(once > 1.1 * least);
  set_row(mpc.cart.mixes, 2, mpc.cart.mixes.at(1));
  mpc.bound(2, -0.3, 0.3);
  mpc.controls = {};
  const fg::SolveReport twice = mpc.from(0, 0);
  CHECK(twice.converged);
  CHECK(near(twice.cost, once, 1e-6));
}

TEST_CASE_TEMPLATE("without a solution, the plan violates least and the report says where", T,
                   float, double) {
  Controller<T> mpc;
  mpc.cart.weights = {1, 0, 1}, mpc.cart.goal = {20, 0, 0};
  mpc.bound_control(1);

  SUBCASE("too fast to stop before a wall") {
    mpc.bound(0, -infinity, 10);
    const fg::SolveReport report = mpc.from(0, 5.5);  // It covers 5.5 + 4.5 + ... + 0.5 = 18.
    CHECK_FALSE(report.converged);
    CHECK(report.iterations < 40);
    CHECK(near(mpc.violation(), 8, precision<T>));
    CHECK(report.text().ends_with("at step 5"));
    CHECK(report.text().find("no plan nearby keeps the limits; limit 0 is violated by") !=
          std::string::npos);
    CHECK(near(mpc.at(horizon - 1)[0], 10, 0.01));  // The cost still counts where it can.
    mpc.shift();
    CHECK(mpc.from(0, 2).converged);
  }
  SUBCASE("a start beyond the speed limit") {
    mpc.bound(1, -1, 1);
    const fg::SolveReport report = mpc.from(0, 3.5);
    CHECK((report.limit == 1 && report.step == 0 && !report.converged));
    for (int t = 1; t < 8; ++t) CHECK(near(mpc.at(t)[1], std::max(3.5 - t, 1.0), precision<T>));
    CHECK(mpc.from(0, 1.9).converged);
  }
  SUBCASE("a position that the first control cannot change") {
    mpc.bound(0, -infinity, 10);
    const fg::SolveReport report = mpc.from(10.75, -0.5);
    CHECK((report.limit == 0 && report.step == 0 && !report.converged));
    CHECK(near(mpc.violation(), 0.25, precision<T>));
    for (int t = 4; t < horizon; ++t) CHECK(near(mpc.at(t)[0], 10, 0.01));
  }
  SUBCASE("two limits that contradict each other") {
    set_row(mpc.cart.mixes, 2, mpc.cart.mixes.at(1));
    mpc.bound(1, -infinity, 0), mpc.bound(2, 1, infinity);
    CHECK_FALSE(mpc.from(0, 0).converged);
    CHECK(near(mpc.violation(), 0.5, 0.01));
  }
  SUBCASE("an end that is out of reach") {
    mpc.fix_end(1, 25);
    const fg::SolveReport report = mpc.from(0, 0);
    CHECK((report.limit == 1 && report.step == horizon - 1));
    CHECK(near(mpc.violation(), 25 - horizon, precision<T>));
  }
}

TEST_CASE("a hard limit wins over a soft one at any price") {
  for (const double price : {1.0, 1e4, 1e8}) {
    Controller mpc;
    set_row(mpc.cart.mixes, 2, mpc.cart.mixes.at(1));
    mpc.bound(1, -infinity, 0.01), mpc.bound(2, 1, infinity);
    mpc.limits.price[2] = price;
    const fg::SolveReport report = mpc.from(0, 0);
    CAPTURE(price);
    CHECK(report.converged);
    CHECK(near(report.cost, 1e-4 + 0.99 * price * horizon));
  }
}

TEST_CASE_TEMPLATE("one plan keeps the limits in any units", T, float, double) {
  fg::Rng rng{4};
  constexpr int trials = 24;
  int failures = 0;
  for (int trial = 0; trial < trials; ++trial) {
    CAPTURE(trial);
    Controller plain;
    plain.cart.weights = exp(fg::normal<3, double>(rng)) * fg::Vec<3, double>{0.1, 1, 10};
    plain.cart.goal = {rng.normal(0, 20), 0, 0};
    set_row(plain.cart.mixes, 2, fg::Vec<3, double>{rng.uniform(0, 0.1), rng.uniform(0, 0.5), 1});
    const double speed = rng.uniform(-1, 1), wall = rng.uniform(5, 20),
                 price = trial % 3 == 0 ? rng.uniform(0, 30) : infinity;
    const auto limit = [&](auto& mpc) {
      mpc.bound_control(0.5), mpc.bound(0, -wall, wall), mpc.bound(1, -1.5, 1.5),
          mpc.bound(2, -1, 1);
      if (trial % 2 == 0) mpc.fix_end(1, 0);
    };
    limit(plain);
    plain.limits.price[1] = price;
    REQUIRE(plain.from(0, speed).converged);

    // The conditions of Karush, Kuhn and Tucker, from the multipliers.
    fg::Vec<3, double> costate;
    for (int t = horizon; t-- > 0;) {
      const fg::Vec<3, double> y{plain.multiplier(t, 0), plain.multiplier(t, 1),
                                 plain.multiplier(t, 2)};
      const fg::Vec<3, double> after = costate + matmul(y, plain.cart.mixes);
      const fg::Vec<3, double> own = 2 * plain.cart.weights * (plain.at(t) - plain.cart.goal);
      const double slope = own[2] + after[1] + after[2], u = plain.at(t)[2];
      CHECK(std::fabs(u - std::clamp(u - slope / 100, -0.5, 0.5)) < 1e-3);
      costate = {own[0] + after[0], own[1] + after[0] + after[1], 0};
    }

    Controller<T> scaled;
    const T cost_unit = test::random_unit<T>(rng);
    const T offset = std::is_same_v<T, float> ? 3 : 1e3;
    Cart<T>& cart = scaled.cart;
    cart.unit = test::random_units<3, T>(rng), cart.limit_unit = test::random_units<3, T>(rng);
    cart.origin = offset * cart.unit * fg::normal<3, T>(rng);
    cart.limit_origin = offset * cart.limit_unit * fg::normal<3, T>(rng);
    cart.weights = cost_unit * fg::cast<T>(plain.cart.weights);
    cart.goal = fg::cast<T>(plain.cart.goal), cart.mixes = fg::cast<T>(plain.cart.mixes);
    limit(scaled);
    scaled.limits.price[1] = static_cast<T>(price) * cost_unit / cart.limit_unit[1];
    scaled.controls = scaled.controls + cart.origin[2];
    const fg::SolveReport report = scaled.from(0, speed);
    failures += report.converged ? 0 : 1;
    if (!report.converged) MESSAGE(report.text());
    double error = 0;
    for (int t = 0; t < horizon; ++t)
      error = std::max(error, std::fabs(scaled.at(t)[2] - plain.at(t)[2]));
    CHECK(error < (std::is_same_v<T, float> ? 0.02 : 1e-3));
  }
  CHECK(failures == 0);
}

TEST_CASE_TEMPLATE("one iteration a tick keeps the limits in closed loop, without allocating", T,
                   float, double) {
  const auto drive = [](int budget) {
    Controller<T> mpc;
    mpc.options.max_iter = budget;
    mpc.cart.weights = {0.1, 0, 1}, mpc.cart.goal = {40, 0, 0};
    mpc.bound_control(0.3), mpc.bound(0, -infinity, 30), mpc.bound(1, -1, 1);
    fg::Rng rng{1};
    double position = 0, speed = 0, beyond = 0, cost = 0;
    int iterations = 0;
    const auto before = test::allocations_so_far().calls;
    for (int tick = 0; tick < 45; ++tick) {
      iterations = std::max(iterations, mpc.from(position, speed).iterations);
      const double u = mpc.controls(0, 0);
      mpc.shift();
      cost += 0.1 * (position - 40) * (position - 40) + u * u;
      position += speed, speed += u;
      beyond = std::max({beyond, position - 30, speed - 1});
      if (tick < 20) speed += rng.normal(0, 0.02);
    }
    const auto after = test::allocations_so_far().calls;
    CHECK(after == before);
    CHECK(iterations <= budget);
    CHECK(beyond < (budget > 1 ? 1e-4 : 0.02));
    CHECK(near(position, 30, 1e-3));
    return cost;
  };
  CHECK(near(drive(1), drive(100), 0.005));
}

TEST_CASE("shift carries the multipliers along, so that the next solve is short") {
  Controller mpc;
  mpc.cart.weights = {0.1, 0, 1}, mpc.cart.goal = {8, 0, 0};
  mpc.bound(1, -1, 1);
  const int cold = mpc.from(0, 0).iterations;
  const double third = mpc.multiplier(2, 1);
  CHECK(third > 1);
  CHECK(mpc.from(0, 0).iterations == 0);
  const fg::Vec<3, double> next = mpc.at(1);
  mpc.shift();
  CHECK(mpc.multiplier(1, 1) == third);
  CHECK(mpc.from(next[0], next[1]).iterations <= cold / 2);
}

TEST_CASE("a plan goes round a disc, also from a guess through its very centre") {
  constexpr auto outside = [](auto next, auto /*u*/, auto t, auto centre, auto velocity) {
    const auto away = next - centre - t * velocity;
    return concat(next, 1 - sqrt(dot(away, away)));
  };
  // Two tangents and an arc, which 20 chords cut a little short.
  const double shortest = std::pow(2 * std::sqrt(3.0) + std::numbers::pi / 3, 2) / horizon;
  for (const double guess : {0.0, 0.2, 0.25}) {
    CAPTURE(guess);
    Walker mpc;
    mpc.controls = fg::as_rows<horizon>(Point{guess, 0});
    const fg::SolveReport report =
        mpc.solve(walk, effort, no_cost, outside, Point{}, Point{2, 0}, Point{});
    CHECK(report.converged);
    CHECK(near(report.cost, shortest, 3e-3));
  }

  Walker mpc;
  for (const double side : {1, -1}) {  // A guess picks the side.
    for (int t = 0; t < horizon; ++t)
      set_row(mpc.controls, t, Point{0.2, t < 10 ? 0.2 * side : -0.2 * side});
    CHECK(mpc.solve(walk, effort, no_cost, outside, Point{}, Point{2, 0.2}, Point{}).converged);
    CHECK(near(mpc.states(10, 1), 0.2 + side, 0.01));
  }
  // This disc has left by the time that the straight way reaches it.
  CHECK(near(mpc.solve(walk, effort, no_cost, outside, Point{}, Point{2, 0}, Point{0, 0.4}).cost,
             16.0 / horizon));
}

TEST_CASE("only the limits hold an unstable plant") {
  constexpr auto diverges = [](auto x, auto u) {
    return concat(3 * x[0] + u[0], x[1] + u[0] + u[1]);
  };
  constexpr auto position = [](auto next, auto /*u*/, auto /*t*/) { return concat(next, next[0]); };
  Walker mpc;
  mpc.limits.lower(horizon - 1, 0) = mpc.limits.upper(horizon - 1, 0) = 0;
  for (int t = 0; t < horizon; ++t) mpc.limits.upper(t, 1) = mpc.limits.upper(t, 2) = infinity;
  for (const double start : {1.0, 1.1}) {  // The second solve starts from the first one's feedback.
    const fg::SolveReport report = mpc.solve(diverges, effort, no_cost, position, Point{start, 9});
    CHECK(report.converged);
    CHECK(
        near(report.cost, (3 * 3 - 1) * start * start));  // Riccati's, without a cost on the state
  }
}

TEST_CASE("a limit may hold a network") {
  using Net = fg::BasicMlp<double, fg::Tanh, 2, 8, 1>;
  const auto net = fg::init<Net>(fg::Rng{3});
  constexpr auto learned = [](auto next, auto /*u*/, auto /*t*/, const Net& own) {
    return concat(next, own(next));
  };
  constexpr auto pulled = [](auto x, auto u, auto /*t*/, const Net& /*own*/) {
    return dot(u, u) - 0.05 * x[1];
  };
  Walker mpc;
  for (int t = 0; t < horizon; ++t) mpc.limits.upper(t, 2) = infinity;
  const double free_cost = mpc.solve(walk, pulled, no_cost, learned, Point{}, net).cost;
  const double halfway = (net(mpc.states.at(10))[0] + net(Point{2, 0})[0]) / 2;
  mpc.limits.lower(9, 2) = mpc.limits.upper(9, 2) = halfway;
  const fg::SolveReport report = mpc.solve(walk, pulled, no_cost, learned, Point{}, net);
  CHECK(report.converged);
  CHECK(report.cost > free_cost + 1e-4);
  CHECK(std::fabs(net(mpc.states.at(10))[0] - halfway) < 1e-6);
}

TEST_CASE("limits that make no sense are refused, and the last plan stays") {
  Controller mpc;
  mpc.fix_end(1, 3);
  mpc.from(0, 1);
  const auto plan = mpc.controls;
  const auto sound = mpc.limits;
  mpc.limits.lower(4, 2) = 2, mpc.limits.upper(4, 2) = 1;
  CHECK_FAILS(mpc.from(0, 0), "limit 2 of step 4 cannot lie between 2 and 1");
  mpc.limits.lower(4, 2) = mpc.limits.upper(4, 2) = infinity;
  CHECK_FAILS(mpc.from(0, 0), "limit 2 of step 4 cannot lie");
  mpc.limits = sound, mpc.limits.price[1] = -1;
  CHECK_FAILS(mpc.from(0, 0), "limit 1 needs a price of 0 or more");
  mpc.limits = sound, mpc.cart.limit_origin[1] = std::numeric_limits<double>::quiet_NaN();
  CHECK_FAILS(mpc.from(0, 0), "limit 1 is not finite at step 19");
  CHECK(flatten(mpc.controls) == flatten(plan));
  mpc.cart.limit_origin = {std::numeric_limits<double>::quiet_NaN(), 0,
                           0};  // Limit 0 has no bound.
  CHECK(mpc.from(0, 0).converged);
}
