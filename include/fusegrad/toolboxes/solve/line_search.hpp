// Finds a step that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5).
#pragma once

#include <algorithm>
#include <cmath>

namespace fg::toolbox {

// The function along a line.
struct LinePoint {
  double step = 0;
  double value = 0;
  double slope = 0;
  bool finite = true;
};

// The minimum of the cubic through two points, within the bounds; their middle if it has none.
inline double cubic_minimum(const LinePoint& a, const LinePoint& b, double low, double high) {
  if (!a.finite || !b.finite) return (low + high) / 2;
  const double bend = a.slope + b.slope - 3 * (a.value - b.value) / (a.step - b.step);
  const double square = bend * bend - a.slope * b.slope;
  const double root = std::copysign(std::sqrt((std::max)(square, 0.0)), b.step - a.step);
  const double divisor = b.slope - a.slope + 2 * root;
  if (!(square >= 0 && square < 1e300) || divisor == 0) return (low + high) / 2;
  return std::clamp(b.step - (b.step - a.step) * (b.slope + root - bend) / divisor, low, high);
}

struct SearchLimits {
  int trials = 0;
  double width = 0;  // of an interval of steps that is not worth dividing
  double gain = 0;   // of the value, likewise
};

struct SearchResult {
  double step = 0;        // the best, or 0 if no trial was better than the start
  double unfinished = 0;  // the step to try next, if the trials ran out before any was better
  bool met_finite = false;
};

// `try_step(step)` evaluates a point, and `keep()` is told when that is the best so far. A point
// that is not finite counts as too far.
template <class Try, class Keep>
SearchResult search_line(const LinePoint& start, double step, SearchLimits limits, Try try_step,
                         Keep keep) {
  constexpr double least_decrease = 1e-4;
  constexpr double most_slope = 0.9;
  LinePoint best = start;
  LinePoint other;  // Once `bracketed`, an acceptable step lies between the two.
  bool bracketed = false;
  bool met_finite = false;
  for (int trial = 0; trial < limits.trials; ++trial) {
    const LinePoint point = try_step(step);
    met_finite = met_finite || point.finite;
    if (!point.finite || point.value > start.value + least_decrease * step * start.slope ||
        point.value >= best.value) {
      other = point;
      bracketed = true;
    } else {
      keep();
      if (std::fabs(point.slope) <= -most_slope * start.slope) return {step, 0, true};
      const bool passed_minimum = point.slope * (bracketed ? other.step - step : 1) >= 0;
      if (passed_minimum || !bracketed) other = best;
      bracketed = bracketed || passed_minimum;
      best = point;
    }
    const double width = std::fabs(best.step - other.step);
    if (!bracketed) {
      step = cubic_minimum(other, best, best.step + width, 10 * best.step);
    } else if (best.step > 0 ? width < limits.width : -start.slope * width < limits.gain) {
      return {best.step, 0, met_finite};
    } else if (best.step == 0 && !other.finite) {
      step = width / 10;  // The edge of the domain may be nearer by many powers of ten.
    } else {
      const double low = (std::min)(best.step, other.step);
      step = cubic_minimum(other, best, low + width / 10, low + width * 9 / 10);
    }
  }
  return {best.step, best.step == 0 ? step : 0, met_finite};
}

}  // namespace fg::toolbox
