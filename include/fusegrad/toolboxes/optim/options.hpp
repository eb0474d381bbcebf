// Checks on optimizers' options, and what a rule makes of them. Both run at every step, because
// options may change between steps.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "fusegrad/base/error.hpp"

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

template <class Rule>
concept TakesStep = requires(const typename Rule::Options& options, std::int64_t step) {
  Rule::coefficients(options, step);
};

template <class Rule>
concept AdjustsToStep = !TakesStep<Rule> && requires(double* k) { Rule::at_step(k, 1); };

// Before any `at_step`.
template <class Rule>
auto coefficients_of(const typename Rule::Options& options, [[maybe_unused]] std::int64_t step) {
  if constexpr (TakesStep<Rule>) {
    return Rule::coefficients(options, step);
  } else {
    return Rule::coefficients(options);
  }
}

}  // namespace fg::detail
