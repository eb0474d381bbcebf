// Computes an element-wise operation on plain arrays.
#pragma once

#include <type_traits>

#include "fusegrad/backends/cpu/cpu.hpp"

namespace fg::detail {

// An array of width 1 is repeated.
template <class Op, class Plain, class... Array>
FG_FRONT constexpr Plain plain_elementwise(const Array&... arrays) {
  Plain result;
  if (std::is_constant_evaluated() || Plain::width == 1) {
    for (int i = 0; i < Plain::width; ++i) {
      result.values[i] = Op::value(arrays.values[Array::width == 1 ? 0 : i]...);
    }
  } else if constexpr (cpu::dispatches && ops::Costly<Op> && Plain::width >= 32) {
    cpu::with_kernels([&]<class Set>(Set) {
      Set::template elementwise<Op, Plain::width>(result.values, arrays...);
    });
  } else if constexpr (Plain::width > 1) {
    cpu::compute_in_registers<typename cpu::ops::Vectorized<Op>::type, Plain::width>(result.values,
                                                                                     arrays...);
  }
  return result;
}

}  // namespace fg::detail
