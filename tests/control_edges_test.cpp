// The controllers and the filter where sizes differ widely, a covariance is singular or a plant
// runs away.
#include <fusegrad/control.hpp>
#include <numbers>

#include "support/check.hpp"

using test::flat;
using test::largest_error;
using Pair = fg::Vec<2, double>;
using Square = fg::Mat<2, 2, double>;
using Filter = fg::Ekf<2, 1, double>;

namespace {

constexpr double pi = std::numbers::pi;
constexpr auto linear = [](auto x, auto a) { return a * x; };
constexpr auto first = [](auto x) { return x[0]; };
constexpr Square coast{1, 0.1, 0, 1};

// The smoothed beliefs of x' = a x, whose first element is measured.
std::vector<Filter::Estimate> smoothed(Filter ekf, const Square& a, const std::vector<double>& ys,
                                       auto step, auto measure) {
  std::vector<Filter::Estimate> beliefs;
  for (const double y : ys) {
    ekf.update(measure, y);
    beliefs.push_back(ekf.belief);
    ekf.predict(step, a);
  }
  ekf.smooth(step, beliefs, std::vector(ys.size(), a));
  return beliefs;
}

std::vector<double> noise(std::size_t count, double size) {
  fg::Rng rng{1};
  return test::random_values<double>(count, rng, -size, size);
}

}  // namespace

TEST_CASE("dlqr finishes a light state's gain beside a heavy one, and takes SI units") {
  // For x' = x + b u and r = 1, the cost to go solves b² p² = q (1 + b² p).
  const double b = 0.01, q = 0.01, p = q / 2 + std::sqrt(q * q / 4 + q / (b * b));
  const Square unit = fg::eye<2, double>();
  CHECK(fg::dlqr(unit, diag(Pair{1, b}), diag(Pair{1e12, q}), unit).gain(1, 1) ==
        test::near(b * p / (1 + b * b * p), 1e-12));

  // A hydraulic axis: position, speed, pressure and spool, and then the input.
  fg::Mat<5, 5, double> rates;
  rates(0, 1) = 1, rates(1, 1) = -10, rates(1, 2) = 5e-6;
  rates(2, 1) = -3e9, rates(2, 2) = -5, rates(2, 3) = 3e9, rates(3, 3) = -300, rates(3, 4) = 300;
  const auto step = fg::matrix_exp(1e-3 * rates);
  const auto weights = diag(fg::Vec<4, double>{1e6, 1e2, 1e-14, 1});
  const auto axis = fg::dlqr(fg::block<0, 0, 4, 4>(step), fg::block<0, 4, 4, 1>(step), weights, 1);
  CHECK(axis.gain(0, 0) == test::near(735.015, 1e-5));  // by SciPy
}

TEST_CASE("iLQR ends on plants that its limits cannot hold, and where damping overflows") {
  using State = fg::Vec<3>;
  const auto solve = [](const fg::Mat<3, 3>& a, const fg::Mat<3, 2>& b, State goal, float effort) {
    fg::Ilqr<3, 2, 30> mpc({.max_iter = 10});
    mpc.lower = {-1, -1}, mpc.upper = {1, 1};
    const fg::SolveReport report = mpc.solve(
        [](auto x, auto u, auto, auto, auto own, auto steer) { return own * x + steer * u; },
        [](auto x, auto u, auto, auto to, auto r, auto...) {
          return sum(square(x - to)) + r * dot(u, u);
        },
        [](auto x, auto to, auto...) { return sum(square(x - to)); }, State{1, 1, 1}, goal, effort,
        a, b);
    CHECK(max(abs(mpc.controls)) <= 1);
    CHECK(std::isfinite(report.cost));
    return report;
  };
  fg::Rng rng{1};
  for (int plant = 0; plant < 8; ++plant) {
    const auto a = fg::reshape<3, 3>(fg::normal<9>(rng));
    solve(a, fg::reshape<3, 2>(fg::normal<6>(rng)), {}, 0.1F);
  }
  // The curvature is singular, and just below the largest float.
  CHECK_FALSE(solve(fg::eye<3>(), {1.3043e19F, 1.3043e19F}, {}, 0).converged);
  // On the way to a cost of 97 lies a plan whose first control's last bit decides its end.
  const fg::SolveReport delicate =
      solve({-1.87202013F, -0.0938210487F, 2.23784304F, -0.612457454F, 0.282671452F, 0.477758348F,
             1.03823411F, 0.651126862F, 0.0341544598F},
            {0.426046282F, -1.49638569F, -0.412755489F, -1.36682951F, -0.179381907F, 0.802538872F},
            {-1.4203279F, -1.91580415F, -1.58776689F}, 0.1F);
  CHECK((!delicate.converged || delicate.cost < 97));
}

TEST_CASE("iLQR leaves a saddle, follows a cost without curvature, and knows a kink") {
  const auto solve = [](fg::Ilqr<1, 1, 2, double>& mpc, fg::Vec<3, double> weights) {
    return mpc.solve([](auto x, auto u, auto /*w*/) { return x + u; },
                     [](auto /*x*/, auto u, auto /*t*/, auto w) {
                       return w[0] * square(u * u - 1) + w[1] * u + w[2] * abs(u - 0.3);
                     },
                     [](auto x, auto /*w*/) { return 0 * x; }, 0.0, weights);
  };
  fg::Ilqr<1, 1, 2, double> mpc;
  mpc.lower = -2, mpc.upper = 2;
  for (const double price : {1e-20, 1.0, 1e20}) {
    CAPTURE(price);
    mpc.controls = {};
    CHECK(solve(mpc, {price, 0, 0}).converged);
    CHECK(largest_error(flat(abs(mpc.controls)), {1, 1}) < 1e-6);
    CHECK(solve(mpc, {0, price, 0}).converged);
    CHECK(largest_error(flat(mpc.controls), {-2, -2}) < 1e-9);
    const fg::SolveReport kinked = solve(mpc, {0, 0, price});
    CHECK(largest_error(flat(mpc.controls), {0.3, 0.3}) < 1e-3);
    if (kinked.converged) CHECK(kinked.cost < 1e-12 * price);
  }
}

TEST_CASE("the smoother takes tied states, and a plant without process noise") {
  const std::vector<double> ys = noise(150, 1);
  const auto geared = [&](const Pair& tie) {
    Filter ekf;
    ekf.process_noise = 0.01 * outer(tie, tie), ekf.measurement_noise = {0.04};
    ekf.reset(Pair{}, outer(tie, tie));
    return smoothed(ekf, 0.95 * fg::eye<2, double>(), ys, linear, first);
  };
  const auto alone = geared({1, 0}), tied = geared({1, 1 / 3.7});
  for (const int t : {0, 20, 140})
    CHECK(largest_error(flat(tied[t].mean), flat(alone[t].mean[0] * Pair{1, 1 / 3.7})) < 1e-12);

  // Without it, the first state is that of a regression. One mode dies ten times as fast.
  const Square a{0.7, 0.3, 0.25, 0.7};
  Square information = fg::eye<2, double>();
  Pair row{1, 0}, weighted;
  for (const double y : ys)
    information = information + outer(row, row), weighted = weighted + y * row,
    row = matmul(row, a);
  Filter ekf;
  ekf.process_noise = {};
  const Filter::Estimate start = smoothed(ekf, a, ys, linear, first)[0];
  CHECK(largest_error(flat(start.mean), flat(inverse(information) * weighted)) < 1e-6);
  CHECK(largest_error(flat(start.covariance()), flat(inverse(information))) < 1e-6);
}

TEST_CASE("a variance may be 0, and a sensor's infinite; any other is refused by name") {
  Filter ekf;
  ekf.reset(Pair{1, 2}, 0.01);
  ekf.measurement_noise = {test::infinity};
  CHECK(ekf.update(first, 500.0) == 0);
  CHECK(ekf.update(first, test::nan) == 0);
  CHECK(largest_error(flat(concat(ekf.state(), ekf.covariance())), {1, 2, 0.01, 0, 0, 0.01}) <
        1e-16);

  ekf.measurement_noise = {0};
  ekf.update(first, 3.0);
  CHECK(ekf.update(first, 3.0) == 0);
  CHECK_FAILS(ekf.update(first, 4.0), "contradicts what is known exactly");
  for (const double bad : {test::nan, -1.0, -test::infinity}) {
    ekf.measurement_noise = {bad};
    CHECK_FAILS(ekf.update(first, 3.0), "variance 0 of the measurement noise");
  }
  for (const double bad : {test::nan, -1.0, test::infinity}) {
    ekf.process_noise = {1, 0, 0, bad};
    CHECK_FAILS(ekf.predict(linear, coast), "variance 1 of the process noise");
    CHECK_FAILS(ekf.reset(Pair{}, bad), "variance 0 of the first covariance");
    ekf.process_noise = {0, bad, bad, 1};
    CHECK_FAILS(ekf.predict(linear, coast), "is no covariance");
  }
  CHECK(largest_error(flat(concat(ekf.state(), ekf.covariance())), {3, 2, 0, 0, 0, 0.01}) < 1e-15);
}

TEST_CASE("marked angles give what their unwrapped values do") {
  std::vector<double> turning = noise(40, 0.3), wrapped;
  for (std::size_t t = 0; t < turning.size(); ++t) {
    turning[t] += 0.5 * static_cast<double>(t);
    wrapped.push_back(std::remainder(turning[t], 2 * pi));
  }
  Filter ekf;
  ekf.process_noise = diag(Pair{0, 0.01}), ekf.measurement_noise = {0.03};
  ekf.reset(Pair{0, 5}, 1);
  const auto expected = smoothed(ekf, coast, turning, linear, first);
  const auto growing = smoothed(ekf, coast, wrapped, linear, fg::with_angles<0>(first));
  const auto wrapping = fg::with_angles<0>([](auto x, auto a) {
    const auto next = a * x;
    return fg::concat(fg::atan2(fg::sin(next[0]), fg::cos(next[0])), next[1]);
  });
  auto beliefs = expected;
  for (std::size_t t = 0; t < wrapped.size(); ++t) {
    ekf.update(fg::with_angles<0>(first), wrapped[t]);
    beliefs[t] = ekf.belief;
    beliefs[t].mean[0] = std::remainder(ekf.state()[0], 2 * pi) + 2 * pi * static_cast<int>(t % 3);
    ekf.predict(wrapping, coast);
  }
  ekf.smooth(wrapping, beliefs, std::vector(beliefs.size(), coast));
  for (const int t : {0, 6, 7, 30}) {
    CHECK(largest_error(flat(growing[t].mean), flat(expected[t].mean)) < 1e-12);
    const Pair error = beliefs[t].mean - expected[t].mean;
    CHECK(largest_error({std::remainder(error[0], 2 * pi), error[1]}, {0, 0}) < 1e-12);
  }

  ekf.reset(Pair{359, 0}, 0.03);
  ekf.update(fg::with_angles<0>(first, 360), 3.0);
  CHECK(ekf.state()[0] == test::near(361, 1e-12));
  CHECK_FAILS(fg::with_angles<0>(first, 0), "positive turn");
}

TEST_CASE("traced steps have the plain ones' values and slopes, also at a variance of 0") {
  // The second sensor is ignored, and the first one sees an angle.
  const auto run = [](auto variances) {
    const auto step = [](auto x) { return coast * x; };
    const auto both = fg::with_angles<0>([](auto x) { return x; });
    const auto process = fg::slice<0, 2>(variances), sensors = fg::slice<2, 2>(variances);
    const fg::Belief start{fg::lift(variances, Pair{3, 1}),
                           fg::lift(variances, fg::eye<2, double>())};
    const auto [seen, likelihood] =
        fg::ekf_update(fg::ekf_predict(start, process, step), sensors, both, Pair{-3, 7});
    return likelihood + sum(fg::ekf_smooth(start, seen, Pair{0, 0.5}, step).mean);
  };
  const fg::Vec<4, double> variances{0, 0.5, 0, test::infinity};
  const auto [value, gradient] = fg::value_and_grad(run, variances);
  CHECK(value == test::near(run(variances), 1e-13));
  for (int i = 0; i < 4; ++i) {
    auto more = variances;
    more[i] += 1e-7;
    CHECK(gradient[i] == test::near((run(more) - run(variances)) / 1e-7, 1e-5));
  }
  CHECK_FAILS(fg::value_and_grad(run, fg::Vec<4, double>{0, test::nan, 1, 1}), "positive-definite");
}
