// How a solver tells that only rounding lies between it and a minimum, in any units.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

#include "fusegrad/toolboxes/solve/line_search.hpp"
#include "fusegrad/toolboxes/solve/vector.hpp"

namespace fg::toolbox {

struct NoiseEstimate {
  double of_value = 0;
  bool hides_slope = false;

  // Whether a step that promises this gain is lost in the noise, or in a `known` one.
  bool hides(double gain, double known) const {
    return hides_slope && gain <= 100 * (std::max)(of_value, known);
  }
};

// At five points, `spacing` apart. Noise takes the value outside what the slopes allow, unlike a
// kink, and makes the slopes jump or stand still.
template <class At>
NoiseEstimate noise_at_spacing(double spacing, double slope, At at) {
  const double expected = std::fabs(spacing * slope);  // change of the slope from point to point
  std::array<LinePoint, 5> p;
  NoiseEstimate noise;
  for (std::size_t k = 0; k < p.size(); ++k) {
    p[k] = at(spacing * static_cast<double>(k + 1));
    if (!p[k].finite) return {};
    if (k == 0) continue;
    const double change = p[k].value - p[k - 1].value;
    const double a = spacing * p[k - 1].slope, b = spacing * p[k].slope;
    noise.of_value =
        (std::max)({noise.of_value, change - (std::max)(a, b), (std::min)(a, b) - change});
    const double first = std::fabs(p[k].slope - p[k - 1].slope);
    if (first < expected / 30) noise.hides_slope = true;
    if (k < 3) continue;
    const double third = p[k].slope - 3 * (p[k - 1].slope - p[k - 2].slope) - p[k - 3].slope;
    if (std::fabs(third) > (std::max)(expected, first) / 6) noise.hides_slope = true;
  }
  return noise;
}

// Measures a function's noise by tables of differences, after Moré and Wild's "Estimating
// computational noise". `at(t)` is the LinePoint at the share t of a step to the minimum, and
// `slope` that at 0. Noise shows on both sides, unlike a jump, and at every finer spacing, unlike a
// bend.
template <class At>
NoiseEstimate noise_along(double slope, At at) {
  const NoiseEstimate ahead = noise_at_spacing(1.0 / 16, slope, at);
  const NoiseEstimate behind = noise_at_spacing(-1.0 / 16, slope, at);
  NoiseEstimate noise{(std::min)(ahead.of_value, behind.of_value),
                      ahead.hides_slope && behind.hides_slope};
  for (const double spacing : {1e-3, 1e-5, 1e-7, 1e-9})
    noise.hides_slope = noise.hides_slope && noise_at_spacing(spacing, slope, at).hides_slope;
  return noise;
}

// A parameter that counts for little hides behind the rounding of the others. So those that have
// settled are held while the rest go on, and are let go if that gives them a slope again.
class SettledParameters {
 public:
  explicit SettledParameters(std::size_t size) : is_held_(size), allowed_(size) {}

  bool is_held(std::size_t i) const { return is_held_[i]; }

  // `negligible` is the slope that it may have.
  void hold(std::size_t i, double slope, double negligible) {
    is_held_[i] = true;
    allowed_[i] = (std::max)({allowed_[i], std::fabs(slope), negligible});
  }

  // Returns whether it has let go.
  bool review(std::size_t i, double slope) {
    if (!is_held_[i] || std::fabs(slope) <= 4 * allowed_[i]) return false;
    is_held_[i] = false;
    return true;
  }

 private:
  std::vector<bool> is_held_;
  std::vector<double> allowed_;
};

// A parameter on its way to 0 gains digits without end, and never comes within its rounding. So
// when some have shrunk a long way, a solver tries 0 for them.
class ZeroSnapping {
 public:
  // Returns the point to try, or nothing. `slopes_at(point)` is the gradient, or nothing.
  template <class SlopesAt>
  Vector zeroed(const Vector& x, SlopesAt slopes_at) {
    marks_.resize(x.size());
    Vector zero = x, beside = x;
    bool is_due = false;
    largest_.resize(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double size = std::fabs(x[i]);
      if (size > largest_[i]) largest_[i] = size, marks_[i] = size * 1e-6;
      if (size == 0 || size > largest_[i] * 1e-4) continue;
      zero[i] = 0, beside[i] *= 1e-12;
      if (size < marks_[i]) is_due = true, marks_[i] = size / 10;
    }
    if (!is_due) return {};
    // The slope may vanish at 0 by symmetry, though the minimum lies just beside it.
    const Vector slopes = slopes_at(beside);
    double outward = 0;
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      if (zero[i] != x[i]) outward += slopes[i] * x[i];
    }
    return slopes.empty() || outward < 0 ? Vector{} : zero;
  }

 private:
  Vector largest_, marks_;  // of each parameter so far, and its size at the next try
};

}  // namespace fg::toolbox
