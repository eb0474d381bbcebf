// Checks on optimizers' options. They run at every step, because options may change between steps.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "fusegrad/core/error.hpp"

namespace fg::detail {

// 0 <= value < limit. Compared as bits, which order non-negative doubles and which -ffast-math
// cannot assume to be free of NaN.
inline void check_option(const char* name, double value,
                         double limit = (std::numeric_limits<double>::max)()) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  if (bits << 1 == 0 || bits < std::bit_cast<std::uint64_t>(limit)) return;
  if (limit > 1) fail(name, " must be finite and not negative, but is ", value);
  fail(name, " must be at least 0 and below ", limit, ", but is ", value);
}

void check_loaded_steps(const auto& file, std::int64_t steps) {
  if (steps < 0 || steps >> 62 != 0) file.refuse("has an impossible count of steps");
}

// Within these bounds, ordinary numbers stay finite through any number of steps; see
// `ordinary_power`.
constexpr bool are_tame(double rate, double decay, double momentum = 0, double eps = 1) {
  return rate <= 0x1p10 && decay >= -16 && decay <= 16 && momentum <= 1 && eps >= 0x1p-40;
}

}  // namespace fg::detail
