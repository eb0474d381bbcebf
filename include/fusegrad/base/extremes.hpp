// std::min, std::max and std::clamp for numbers, since <algorithm> is slow to compile.
#pragma once

#include "fusegrad/base/config.hpp"

namespace fg::detail {

template <class T>
FG_ALWAYS_INLINE constexpr T min_of(T a, T b) {
  return b < a ? b : a;
}

template <class T>
FG_ALWAYS_INLINE constexpr T max_of(T a, T b) {
  return a < b ? b : a;
}

template <class T>
FG_ALWAYS_INLINE constexpr T clamped(T x, T low, T high) {
  return min_of(max_of(x, low), high);
}

}  // namespace fg::detail
