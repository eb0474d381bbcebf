// Small tasks whose values are known.
#pragma once

#include <cmath>
#include <fusegrad/rl.hpp>
#include <stdexcept>

#include "check.hpp"

namespace tasks {

// A point on a line, at a cost of its square. Its units are settings.
struct Point {
  using Actions = fg::Continuous<1>;
  static constexpr int time_limit = 20;

  float meter = 1, origin = 0, unit = 1, bonus = 0;
  float cliff = 1e9,
        poison = 1e9;  // it terminates beyond the first, and has no reward beyond the second

  constexpr auto reset(auto&& noise) const { return 2 * fg::uniform<1>(noise) - 1; }
  constexpr auto observe(const auto& x) const { return x * meter + origin; }
  constexpr auto step(const auto& x, const auto& action, auto&& /*noise*/) const {
    const auto next = x + 0.25 * action;
    return fg::Step{next, bonus - unit * square(next) + 0 * log(poison - abs(next)),
                    abs(next) > cliff};
  }

  // From an even start, at full speed to 0: the integrals of (x - k / 4)^2 beyond each k / 4.
  static constexpr double best_return = -(27.0 + 8 + 1) / 64 / 3;
};

// The same as a black box that can be saved. It counts all its steps, and throws at one of them.
struct BoxedPoint {
  using Actions = fg::Continuous<1>;
  static constexpr int time_limit = Point::time_limit;

  int fails_at = -1, steps = 0;
  fg::Vec<1> x{};

  fg::Vec<1> reset(fg::Rng& rng) { return x = Point{}.reset(rng); }
  fg::Step<fg::Vec<1>> step(const fg::Vec<1>& action, fg::Rng& /*rng*/) {
    if (++steps == fails_at) throw std::logic_error("the gearbox broke");
    x += 0.25 * action;
    return {x, -x[0] * x[0], false};
  }
};

std::vector<double> numbers_of(const auto& run) {
  std::vector<double> all = test::flat(run.policy());
  all.push_back(run.policy().norm.running.running_var[0]);
  all.push_back(run.progress().mean_return);
  return all;
}

}  // namespace tasks
