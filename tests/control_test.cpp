// The regulator and iLQR against SciPy and IPOPT, and the filter against the Kalman filter.
#include <fusegrad/control.hpp>
#include <thread>

#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/plants.hpp"
#include "support/reference.hpp"

using test::Doubles;
using test::flat;
using test::largest_error;
using Number = fg::Vec<1, double>;
using Pair = fg::Vec<2, double>;
using Square = fg::Mat<2, 2, double>;

namespace {

// On a thread that has made no call yet.
std::size_t allocations_of(auto work) {
  std::size_t calls = 0;
  std::thread([&] { calls = test::allocations_in(work).calls; }).join();
  return calls;
}

template <class Plant>
void check_against_ipopt() {
  fg::Ilqr<Plant::start.width, Plant::limits.width, Plant::horizon, double> mpc(
      {.tolerance = 1e-14});
  mpc.lower = -Plant::limits, mpc.upper = Plant::limits;
  fg::SolveReport report;
  const auto solve = [&] {
    report = mpc.solve(plants::step<Plant>, plants::stage_cost, plants::final_cost, Plant::start);
  };
  CHECK(allocations_of(solve) == 0);
  INFO(std::string(Plant::name), ": ", report);
  const Doubles& expected = test::reference(Plant::name);
  CHECK(report.converged);
  CHECK(report.cost == test::near(expected[0], 1e-9));
  CHECK(largest_error(flat(mpc.controls), {expected.begin() + 1, expected.end()}) < 1e-4);
}

constexpr Square drift{1, 0.1, -0.2, 0.9};
constexpr Pair push{0, 0.1}, sensor{1, 0.5};
constexpr auto linear_step = [](auto x, auto u) { return drift * x + push * u; };
constexpr auto sense = [](auto x) { return dot(sensor, x); };

// The textbook's filter, in which the covariance itself is kept.
struct Kalman {
  Pair x;
  Square p;

  Kalman predicted(double u, const Square& q) const {
    return {drift * x + push * u, drift * p * transpose(drift) + q};
  }

  double update(double y, double r) {
    const double variance = dot(sensor, p * sensor) + r, surprise = y - dot(sensor, x);
    const Pair gain = p * sensor / variance;
    x = x + gain * surprise, p = p - outer(gain, gain) * variance;
    return -(surprise * surprise / variance + std::log(2 * std::numbers::pi * variance)) / 2;
  }
};

}  // namespace

TEST_CASE("dlqr agrees with SciPy, also where a weight is singular") {
  const fg::Mat<3, 3, double> a{1.1, 0.3, 0, 0, 0.9, 0.2, 0.1, 0, 1.2};
  const fg::Mat<3, 2, double> b{0, 0.1, 1, 0, 0.2, 0.5};
  const Square r{0.5, 0.1, 0.1, 2};
  const auto check = [&](const char* name, const fg::Vec<3, double>& q, const Square& weight) {
    const auto [gain, cost_to_go] = fg::dlqr(a, b, diag(q), weight);
    CHECK(largest_error(flat(concat(gain, cost_to_go)), test::reference(name)) < 1e-9);
  };
  check("dlqr", {1, 2, 3}, r);
  check("dlqr_unseen", {}, r);
  check("dlqr_free", {1, 1, 1}, {});

  const Square unit = fg::eye<2, double>();
  CHECK_FAILS(fg::dlqr(Square{2, 0, 0, 0.5}, Pair{0, 1}, unit, 1), "cannot reach");
  CHECK_FAILS(fg::dlqr(Square{1, 0, 0, 0.5}, Pair{0, 1}, unit, 1), "cannot reach");
  CHECK_FAILS(fg::dlqr(Square{1, 0, 0, 0.5}, Pair{1, 1}, Square{0, 0, 0, 1}, 1), "unit circle");
  CHECK_FAILS(fg::dlqr(drift, push, unit, -100), "no minimum");
  CHECK_FAILS(fg::dlqr(drift, push, unit, test::nan), "not finite");
}

TEST_CASE("iLQR finds IPOPT's optimum, and allocates nothing") {
  check_against_ipopt<plants::CartPole>();
  check_against_ipopt<plants::Car>();
  check_against_ipopt<plants::Quadrotor>();
}

TEST_CASE("iLQR is the regulator on a linear plant, and keeps its plan after a bad state") {
  const auto [gain, cost_to_go] = fg::dlqr(drift, push, fg::eye<2, double>(), 0.1);
  const auto step = [](auto x, auto u, auto /*p*/) { return linear_step(x, u); };
  const auto final_cost = [](auto x, auto p) { return dot(x, p * x) / 2; };
  fg::Ilqr<2, 1, 10, double> mpc({.max_iter = 1});
  const Pair x{1, -2};
  const auto solve = [&, p = cost_to_go](const Pair& from) {
    return mpc.solve(step, plants::stage_cost, final_cost, from, p);
  };
  CHECK(solve(x).cost == test::near(final_cost(x, cost_to_go), 1e-12));
  CHECK(largest_error(flat(mpc.gain(0)), flat(gain)) < 1e-10);
  CHECK(mpc.controls(0, 0) == test::near(-(gain * x)[0], 1e-10));

  const Doubles plan = flat(mpc.controls);
  CHECK_FAILS(solve({test::nan, 0}), "state is not finite");
  CHECK_FAILS(solve({1e200, 0}), "last plan stays");
  CHECK(flat(mpc.controls) == plan);

  // One iteration reaches the optimum, so the next solve starts at it, from any state.
  mpc.shift();
  CHECK(mpc.controls(0, 0) == plan[1]);
  CHECK(solve({3, 1}).converged == false);
  CHECK(solve({-1, 4}).converged);
  mpc.lower[0] = 1, mpc.upper[0] = 0;
  CHECK_FAILS(solve(x), "cannot lie between");
}

TEST_CASE("the filter and the smoother are Kalman's on a linear plant, and allocate nothing") {
  constexpr int steps = 30;
  const Square q = outer(Pair{0.1, 0.2}, Pair{0.1, 0.2});
  fg::Ekf<2, 1, double> ekf;
  ekf.process_noise = q, ekf.measurement_noise = {0.3};
  ekf.reset(Pair{1, 0}, Pair{2, 0.5});
  Kalman kalman{{1, 0}, {2, 0, 0, 0.5}};
  std::array<fg::Ekf<2, 1, double>::Estimate, steps> beliefs;
  std::array<Kalman, steps> expected;
  const Doubles us = test::pattern(steps, 0.4), ys = test::pattern(steps, 1.3);
  double excess = 0;
  const auto filter = [&] {
    for (int t = 0; t < steps; ++t) {
      excess += std::fabs(ekf.update(sense, ys[t]) - kalman.update(ys[t], 0.3));
      beliefs[t] = ekf.belief, expected[t] = kalman;
      ekf.predict(linear_step, us[t]), kalman = kalman.predicted(us[t], q);
    }
    ekf.smooth(linear_step, beliefs, us);
  };
  CHECK(allocations_of(filter) == 0);
  CHECK(excess < 1e-12);
  CHECK(largest_error(flat(concat(ekf.state(), ekf.covariance())),
                      flat(concat(kalman.x, kalman.p))) < 1e-13);

  Kalman smooth = expected.back();
  for (int t = steps - 1; t-- > 0;) {
    const Kalman ahead = expected[t].predicted(us[t], q);
    const Square gain = expected[t].p * transpose(drift) * inverse(ahead.p);
    smooth = {expected[t].x + gain * (smooth.x - ahead.x),
              expected[t].p + gain * (smooth.p - ahead.p) * transpose(gain)};
  }
  CHECK(largest_error(flat(concat(beliefs[0].mean, beliefs[0].covariance())),
                      flat(concat(smooth.x, smooth.p))) < 1e-10);

  const Doubles last = flat(ekf.state());
  CHECK_FAILS(ekf.update(sense, test::nan), "measurement is not finite");
  CHECK_FAILS(ekf.predict(linear_step, test::infinity), "not finite");
  ekf.process_noise = {1, 2, 2, 1};
  CHECK_FAILS(ekf.predict(linear_step, 0.0), "positive semidefinite");
  CHECK(flat(ekf.state()) == last);

  const test::Folder folder;
  fg::Ekf<2, 1, double> loaded;
  fg::save(folder / "filter", ekf);
  fg::load(folder / "filter", loaded);
  CHECK(flat(loaded.covariance()) == flat(ekf.covariance()));
}

TEST_CASE("in float, a precise sensor and a vague start leave the covariance positive definite") {
  const auto coast = [](auto x) { return concat(x[0] + 0.01 * x[1], x[1]); };
  fg::Ekf<2, 1> ekf;
  ekf.process_noise = {0, 0, 0, 1e-10F}, ekf.measurement_noise = {1e-8F};
  ekf.reset(fg::Vec<2>{}, 1e6);
  Kalman settled{};
  int indefinite = 0;
  for (int t = 0; t < TEST_TRAINING_STEPS * 10000; ++t) {
    ekf.predict(coast);
    ekf.update([](auto x) { return x[0]; }, 0);
    indefinite += ekf.belief.root(0, 0) > 0 && ekf.belief.root(1, 1) > 0 ? 0 : 1;
  }
  for (int t = 0; t < 5000; ++t) {
    const Square a{1, 0.01, 0, 1}, p = a * settled.p * transpose(a) + Square{0, 0, 0, 1e-10};
    settled.p = p - outer(p.at(0), p.at(0)) / (p(0, 0) + 1e-8);
  }
  CHECK(indefinite == 0);
  CHECK(largest_error(flat(cast<double>(ekf.covariance()) / settled.p), {1, 1, 1, 1}) < 1e-4);
}

TEST_CASE("noise levels are learned by likelihood, through a scan") {
  fg::Rng rng{4};
  std::vector<Number> record;
  for (Pair x; record.size() < 1500; x = drift * x + 0.2 * fg::normal<2, double>(rng))
    record.push_back({sense(x) + rng.normal(0, 0.5)});
  const auto surprise = [](auto logs, auto ys) {
    const auto variances = fg::exp(2 * logs);
    const std::pair start(fg::Belief{Pair{}, fg::eye<2, double>()}, 0);
    return fg::scan(ys.length(), start,
                    [&](const auto& now, auto t) {
                      const auto [seen, likelihood] =
                          fg::ekf_update(now.first, variances[1], sense, ys.at(t));
                      return std::pair(fg::ekf_predict(seen, variances[0], linear_step, 0.0),
                                       now.second - likelihood);
                    })
        .second;
  };
  Pair logs;
  const fg::SolveReport report =
      fg::minimize(surprise, logs, fg::LBFGS<Pair>(), fg::series<1>(record, record.size()));
  CHECK(report.converged);
  CHECK(largest_error(flat(exp(logs)), {0.2, 0.5}) < 0.02);
  Kalman kalman{{}, fg::eye<2, double>()};
  double expected = 0;
  for (const Number& y : record) {
    expected -= kalman.update(y, std::exp(2 * logs[1]));
    kalman = kalman.predicted(0, fg::eye<2, double>() * std::exp(2 * logs[0]));
  }
  CHECK(report.cost == test::near(expected, 1e-11));
}
