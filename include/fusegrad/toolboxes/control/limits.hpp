// Limits on functions of a plan's states and controls, as the user sets them.
#pragma once

#include <limits>

#include "fusegrad/toolboxes/control/plain_values.hpp"

namespace fg::toolbox::control {

template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();

// False for an infinity and for the largest number. It holds under -ffast-math too.
template <class T>
constexpr bool is_bound(T value) {
  constexpr T largest = (std::numeric_limits<T>::max)();
  return value > -largest && value < largest;
}

template <int Horizon, int Count, class T>
struct PlanLimits {
  /// Limit i of step t lies between these. They are equal for an equality.
  Mat<Horizon, Count, T> lower = everywhere(-infinity<T>), upper;
  /// The cost of a unit of violation at one step. Infinity makes the limit hard.
  Vec<Count, T> price = filled<Count>(infinity<T>);

 private:
  static constexpr Mat<Horizon, Count, T> everywhere(T value) {
    Mat<Horizon, Count, T> all;
    for (T& element : all.values) element = value;
    return all;
  }
};

template <int H, int L, class T>
void check_limits(const PlanLimits<H, L, T>& limits) {
  for (int i = 0; i < L; ++i) {
    if (!(limits.price[i] >= 0))
      kit::fail("limit ", i, " needs a price of 0 or more, but got ", limits.price[i]);
    for (int t = 0; t < H; ++t) {
      const T lower = limits.lower(t, i), upper = limits.upper(t, i);
      if (!(lower <= upper) || (lower > 0 && !is_bound(lower)) || (upper < 0 && !is_bound(upper)))
        kit::fail("limit ", i, " of step ", t, " cannot lie between ", lower, " and ", upper);
    }
  }
}

}  // namespace fg::toolbox::control
