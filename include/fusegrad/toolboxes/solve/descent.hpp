// The iteration of L-BFGS, within bounds. LBFGS::step and minimize differ in when they stop it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "fusegrad/toolboxes/solve/bounds.hpp"
#include "fusegrad/toolboxes/solve/curvature.hpp"
#include "fusegrad/toolboxes/solve/line_search.hpp"

namespace fg::toolbox {

// `function(at, gradient)` returns the loss. It may round `at`.
template <class Function>
class FG_PER_ISA Descent {
 public:
  struct Point {
    Vector at, gradient;
    double loss = 0;
  };

  Point now;
  CurvatureHistory history;
  std::vector<Bounds> bounds;  // for each parameter, or for none
  std::int64_t evaluations_left;

  Descent(Function function, Vector start, std::vector<Bounds> given, std::int64_t evaluations)
      : now{std::move(start), {}},
        bounds(std::move(given)),
        evaluations_left(evaluations),
        function_(std::move(function)) {}

  // Moves the point within the bounds. False if it is not finite, or if no evaluation is left.
  bool evaluate(Point& point) {
    if (evaluations_left == 0) return false;
    --evaluations_left;
    for (std::size_t i = 0; i < bounds.size(); ++i) point.at[i] = bounds[i].nearest(point.at[i]);
    point.loss = function_(point.at, point.gradient);
    if (!kit::all_finite(&point.loss, 1)) return false;
    for (std::size_t i = 0; i < bounds.size(); ++i) {
      if (bounds[i].is_fixed()) point.gradient[i] = 0;
    }
    return kit::all_finite(point.gradient.data(), point.gradient.size());
  }

  // Zeroes the parameters that cannot go downhill.
  Vector free_part(Vector vector) const {
    for (std::size_t i = 0; i < bounds.size(); ++i) {
      if (bounds[i].is_active(now.at[i], now.gradient[i])) vector[i] = 0;
    }
    return vector;
  }

  // Zeroes those too that a direction would take out of their bounds.
  Vector feasible(Vector direction) const {
    for (std::size_t i = 0; i < bounds.size(); ++i) {
      if (bounds[i].is_active(now.at[i], -direction[i])) direction[i] = 0;
    }
    return free_part(std::move(direction));
  }

  Vector direction() const { return feasible(history.descent(free_part(now.gradient))); }

  // Along the direction, and along the bounds that it meets.
  LinePoint along(const Vector& origin, const Vector& direction, double step, Point& trial) {
    (trial.at = origin).add(step, direction);
    if (!evaluate(trial)) return {step, 0, 0, false};
    double slope = 0;
    for (std::size_t i = 0; i < direction.size(); ++i) {
      if (bounds.empty() || !bounds[i].is_active(trial.at[i], -direction[i]))
        slope += trial.gradient[i] * direction[i];
    }
    return {step, trial.loss, slope};
  }

  // Within the `noise` of the loss, the slopes at both ends tell how it has changed, as in Hager
  // and Zhang's approximate Wolfe conditions.
  SearchResult search(const Vector& direction, double length, SearchLimits most, double noise = 0) {
    const Vector origin = now.at;
    const double level = noise > 0 ? now.loss : 0;
    const LinePoint start{0, now.loss - level, now.gradient.dot(direction)};
    Point trial;
    const auto try_step = [&](double step) {
      LinePoint point = along(origin, direction, step, trial);
      if (noise > 0) {
        const double change = point.value - level;
        point.value =
            std::clamp(step * (start.slope + point.slope) / 2, change - noise, change + noise);
      }
      return point;
    };
    most.trials = static_cast<int>((std::min)(evaluations_left, std::int64_t{most.trials}));
    return search_line(start, length, most, try_step, [&] { now = trial; });
  }

 private:
  Function function_;
};

}  // namespace fg::toolbox
