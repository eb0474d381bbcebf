// Checks on options. They run at every step, because options may change between steps.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "fusegrad/language/functions/kit.hpp"

namespace fg::toolbox {

// 0 <= value < limit. Compared as bits, which order non-negative doubles and which -ffast-math
// cannot assume to be free of NaN.
inline void check_option(const char* name, double value,
                         double limit = (std::numeric_limits<double>::max)()) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  if (bits << 1 == 0 || bits < std::bit_cast<std::uint64_t>(limit)) return;
  if (limit > 1) kit::fail(name, " must be finite and not negative, but is ", value);
  kit::fail(name, " must be at least 0 and below ", limit, ", but is ", value);
}

// Within these bounds, the built-in rules can promise `cannot_overflow`.
constexpr bool are_moderate(double rate, double decay, double momentum = 0, double eps = 1) {
  return rate <= 0x1p10 && decay >= -16 && decay <= 16 && momentum <= 1 && eps >= 0x1p-40;
}

// A constant, as a GPU cannot call the function.
template <class T>
inline constexpr T least_normal = (std::numeric_limits<T>::min)();

}  // namespace fg::toolbox
