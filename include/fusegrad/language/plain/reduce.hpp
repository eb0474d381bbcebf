// Reduces a plain array to one number.
#pragma once

#include <type_traits>

#include "fusegrad/backends/cpu/cpu.hpp"

namespace fg::detail {

template <Kind Reduction, class Array>
FG_FRONT constexpr auto plain_reduce(const Array& array) {
  if (!std::is_constant_evaluated())
    return cpu::reduce_elements<Reduction, Array::width>(array.values);
  auto result = array.values[0];
  for (int i = 1; i < Array::width; ++i)
    result = cpu::Combine<Reduction>::value(result, array.values[i]);
  return result;
}

}  // namespace fg::detail
