// Checks and applies an optimizer's step. It knows neither the model nor the rule, and so is
// compiled once.
#pragma once

#include <cstddef>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/compiled.hpp"
#include "fusegrad/base/extremes.hpp"
#include "fusegrad/base/leaves.hpp"
#include "fusegrad/base/span.hpp"
#include "fusegrad/language/calls/update_error.hpp"

namespace fg::detail {

// A trial doubles an update's time. A rule's `cannot_overflow(coefficients)` says that it needs
// none while weights and gradients are below the first of these powers of two, and its moments
// started below the second.
inline constexpr int ordinary_power = 24;
inline constexpr int ordinary_moment_power = 48;

struct ArrayUpdate;

// A rule's code for one element type.
struct UpdateKernels {
  // Computes `count` elements from `first` on, in place or else into `trial`, which then holds that
  // many of the parameter and of each moment. Returns false if a moment vanishes in a trial.
  bool (*run)(const ArrayUpdate& array, std::size_t first, std::size_t count, void* trial);
  bool (*are_ordinary)(const void* values, std::size_t length);
};

// The step of one array of parameters.
struct ArrayUpdate {
  const UpdateKernels* kernels;
  const double* coefficients;
  UntypedArray gradient;
  void* const* state;  // the parameter, and then its moments
  bool is_frozen;
  bool cannot_overflow;
};

struct ModelUpdate {
  Span<ArrayUpdate> arrays;
  int moments;
  bool skips_non_finite;
  bool& has_ordinary_moments;
  const char* keys;  // of the arrays, each with a 0 at its end
};

// Applies it if it is sound and not `only_check`. If it is not sound, this throws or returns false.
FG_FUNC FG_FUNC_PER_ISA bool update_model(const ModelUpdate& update, bool only_check);

#if !defined(FG_COMPILED) || defined(FG_SRC_CORE)
// Whether all magnitudes are below 2^power, and finite.
FG_FUNC FG_FUNC_PER_ISA [[gnu::noinline]] bool is_below(int power, const void* values,
                                                        std::size_t count,
                                                        std::size_t element_bytes) {
  if (element_bytes == sizeof(double))
    return cpu::all_below(power, static_cast<const double*>(values), count);
  constexpr int infinite = simd::Format<float>::bias + 1;
  return cpu::all_below(min_of(power, infinite), static_cast<const float*>(values), count);
}

// Computes an update without keeping it, and says what is wrong.
FG_FUNC FG_FUNC_PER_ISA [[gnu::cold]] UpdateError try_update(const ArrayUpdate& array,
                                                             int moments) {
  constexpr int infinite = simd::Format<double>::bias + 1;
  const auto [gradient, length, bytes] = array.gradient;
  if (!is_below(infinite, gradient, length, bytes)) return UpdateError::gradient;
  constexpr std::size_t room = 1024, usual_block = 256;
  alignas(double) std::byte results[room * sizeof(double)];
  const std::size_t block = min_of(usual_block, room / (1 + moments));
  for (std::size_t first = 0; first < length; first += block) {
    const std::size_t count = min_of(block, length - first);
    if (!array.kernels->run(array, first, count, results)) return UpdateError::vanished_moment;
    if (!is_below(infinite, results, count * (1 + moments), bytes)) return UpdateError::update;
  }
  return UpdateError::none;
}

FG_FUNC FG_FUNC_PER_ISA bool update_model(const ModelUpdate& update, bool only_check) {
  const KernelFloatMode mode;
  for (const ArrayUpdate& array : update.arrays) {
    if (array.is_frozen) continue;
    if (update.has_ordinary_moments && array.cannot_overflow &&
        array.kernels->are_ordinary(array.gradient.data, array.gradient.size) &&
        array.kernels->are_ordinary(array.state[0], array.gradient.size)) {
      continue;
    }
    update.has_ordinary_moments = false;
    const UpdateError why = try_update(array, update.moments);
    if (why == UpdateError::none) continue;
    const char* key = update.keys;
    for (const ArrayUpdate* at = update.arrays.data; at != &array; ++at)
      key += __builtin_strlen(key) + 1;
    if (!update.skips_non_finite) report_update_error(why, *key != 0 ? key : "the parameters");
    return false;
  }
  if (only_check) return true;

  bool ordinary = true;
  for (const ArrayUpdate& array : update.arrays) {
    const auto [gradient, length, bytes] = array.gradient;
    if (!array.is_frozen) array.kernels->run(array, 0, length, nullptr);
    for (int i = 1; i <= update.moments && ordinary && !update.has_ordinary_moments; ++i)
      ordinary =
          array.cannot_overflow && is_below(ordinary_moment_power, array.state[i], length, bytes);
  }
  update.has_ordinary_moments = ordinary;
  return true;
}
#endif

}  // namespace fg::detail
