// Takes or rearranges the elements of a plain array.
#pragma once

#include <type_traits>

#include "fusegrad/backends/cpu/cpu.hpp"

namespace fg::detail {

template <class T, class... Array>
inline constexpr bool selects_in_registers =
    !FG_QUICK && Real<T> && ((Array::width > 2) && ...) &&
    (Array::width + ...) <= CpuTuning::most_shuffled_registers * cpu::simd::lane_count<T>;

// Writes the first Count elements of the result.
template <Selection From, int Count, class Result, class Array>
FG_FRONT constexpr void plain_select(Result& result, const Array& array) {
  if constexpr (Count > 2 && selects_in_registers<typename Array::value_type, Array>) {
    if (!std::is_constant_evaluated())
      return cpu::select_in_registers<From, Count, Result::width>(result.values, array);
  }
  for (int row = 0; row < Count / From.columns; ++row) {  // in two loops, to spare a division
    for (int col = 0; col < From.columns; ++col)
      result.values[row * From.columns + col] = array.values[From.first + row + col * From.stride];
  }
}

template <class Result, class... Array>
FG_FRONT constexpr void plain_join(Result& result, const Array&... arrays) {
  if constexpr (selects_in_registers<typename Result::value_type, Array...>) {
    if (!std::is_constant_evaluated())
      return cpu::select_in_registers<Selection{}, Result::width, Result::width>(result.values,
                                                                                 arrays...);
  }
  int at = 0;
  const auto append = [&](const auto& array) FG_INLINE_LAMBDA {
    for (const auto element : array.values) result.values[at++] = element;
  };
  (append(arrays), ...);
}

}  // namespace fg::detail
