// MPPI against the closed form of a linear plant.
#include <fusegrad/control.hpp>

#include "support/allocations.hpp"
#include "support/check.hpp"

using test::flat;
using test::largest_error;

namespace {

constexpr auto walk = [](auto x, auto u, auto /*goal*/) { return x + u; };
constexpr auto effort = [](auto /*x*/, auto u, auto /*t*/, auto /*goal*/) {
  return where(u < -2.5, fg::sqrt(u), 0 * u);
};
constexpr auto miss = [](auto x, auto goal) { return fg::square(x - goal) / 2; };

#if defined(TEST_ON_GPU)
using Place = fg::Cuda;
#else
using Place = fg::Threads;
#endif

}  // namespace

// Three normal controls of variance v, weighted by exp(-miss / temperature), have a normal
// posterior.
TEST_CASE("an iteration gives the posterior mean, whatever runs it") {
  const Place place;
  const fg::MppiOptions options{.samples = 20001, .temperature = 0.5};
  fg::Mppi<1, 1, 3> alone(options);
  fg::Mppi<1, 1, 3, float, Place> placed(place, options);
  alone.deviation = placed.deviation = 0.6F;
  const fg::SolveReport report = alone.solve(walk, effort, miss, 1, 2.0);
  placed.solve(walk, effort, miss, 1, 2.0);
  const double each = 0.36 / (3 * 0.36 + 0.5);
  CHECK(largest_error(flat(alone.controls), {each, each, each}) < 0.015);
  CHECK(largest_error(flat(placed.controls), flat(alone.controls)) < 1e-5);
  CHECK(alone.states(3, 0) == test::near(1 + sum(alone.controls)));
  CHECK(report.cost == test::near(miss(alone.states(3, 0), 2)));
#if !defined(TEST_ON_GPU)
  CHECK(flat(placed.controls) == flat(alone.controls));
  fg::Mppi<1, 1, 3, float, Place> fresh(place, options);
  CHECK(test::allocations_in([&] { fresh.solve(walk, effort, miss, 1, 2.0); }).calls == 0);
#endif
}

TEST_CASE("it keeps to its limits, and keeps its plan after a bad state") {
  fg::Mppi<1, 1, 3> mppi({.samples = 200, .temperature = 0.05, .max_iter = 20});
  mppi.lower = -0.1F, mppi.upper = 0.25F;
  CHECK(mppi.solve(walk, effort, miss, 0, 5.0).converged);
  CHECK(max(mppi.controls) <= 0.25F);
  CHECK(min(mppi.controls) > 0.24F);

  const auto plan = flat(mppi.controls);
  CHECK_FAILS(mppi.solve(walk, effort, miss, test::infinity, 5.0), "state is not finite");
  CHECK_FAILS(mppi.solve(walk, effort, miss, 0, test::nan), "no rollout has a finite cost");
  mppi.options.samples = 100;
  CHECK_FAILS(mppi.solve(walk, effort, miss, 0, 5.0), "fixed by its constructor");
  CHECK(flat(mppi.controls) == plan);
  CHECK_FAILS((fg::Mppi<1, 1, 3>({.samples = 0})), "at least one sample");
}

TEST_CASE("it settles on a limit where the best control lies") {
  fg::Mppi<1, 1, 3> mppi({.samples = 300, .temperature = 0.3, .max_iter = 30, .tolerance = 0});
  mppi.lower = 0, mppi.upper = 1, mppi.deviation = 0.2F;
  mppi.solve(walk, effort, miss, 0, 3.0);  // The cost is flat there, so nothing pushes against it.
  CHECK(min(mppi.controls) > 0.97F);
}

TEST_CASE("a temperature that float cannot hold gives the cheapest sample, or the plain mean") {
  const auto planned = [](double temperature) {
    fg::Mppi<1, 1, 3> mppi({.samples = 200, .temperature = temperature});
    mppi.deviation = 0.5F;
    mppi.solve(walk, effort, miss, 0, 2.0);
    return mppi.controls;
  };
  CHECK(sum(planned(1e-20)) == test::near(2, 0.05));
  for (const double cold : {1e-39, 1e-300}) CHECK(flat(planned(cold)) == flat(planned(1e-20)));
  for (const double hot : {1e39, test::infinity})
    CHECK(largest_error(flat(planned(hot)), flat(planned(1e20))) < 1e-6);
  CHECK_FAILS(planned(0), "positive temperature");
}
