// A bfloat16 is the upper half of a float.
#pragma once

#include <cstdint>

namespace fg::detail {

inline constexpr std::uint32_t upper_half = 0xFFFF0000;

// From and to a float's bits. A tie goes to the even neighbour, and NaN stays NaN.
constexpr std::uint32_t round_to_bfloat16(std::uint32_t bits) {
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return (is_nan ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) & upper_half;
}

}  // namespace fg::detail
