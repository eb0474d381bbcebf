// Tensor cores and bfloat16, on the threads of the CUDA shim.
#pragma once

#include <bit>
#include <cmath>

#include "cuda_threads_shim.hpp"

// NOLINTBEGIN(readability-identifier-naming): CUDA's names

struct __nv_bfloat16 {
  std::uint16_t bits;
};
struct alignas(4) __nv_bfloat162 {
  __nv_bfloat16 x, y;
};

inline __nv_bfloat162 __floats2bfloat162_rn(float first, float second) {
  const auto rounded = [](float x) {
    int exponent = 0;
    const float digits = std::nearbyint(std::ldexp(std::frexp(x, &exponent), 8));
    const auto bits = std::bit_cast<std::uint32_t>(std::ldexp(digits, exponent - 8));
    return __nv_bfloat16{static_cast<std::uint16_t>(std::isnan(x) ? 0x7FFF : bits >> 16)};
  };
  return {rounded(first), rounded(second)};
}

// NOLINTEND(readability-identifier-naming)

namespace shim {

inline std::atomic<long> tensor_products = 0;

// Two of PTX's mma.m16n8k16, for the halves of `right`. It hangs unless the whole warp calls it.
inline void add_product(float (&sums)[2][2][2], const std::uint32_t (&left)[4],
                        const std::uint32_t (&right)[4]) {
  constexpr auto relaxed = std::memory_order_relaxed;
  const unsigned lane = threadIdx.x % 32;
  if (lane == 0) tensor_products.fetch_add(1, relaxed);
  Warp& warp = block->warps[threadIdx.x / 32];
  auto& registers = warp.registers[warp.barrier.phase() % 2];
  for (int i = 0; i < 4; ++i) {
    registers[0][lane][i].store(left[i], relaxed);
    registers[1][lane][i].store(right[i], relaxed);
  }
  warp.barrier.arrive_and_wait();

  const auto element = [&](int operand, unsigned row, unsigned term) {
    const unsigned quarter = operand == 0 ? term / 8 * 2 + row / 8 : row / 8 * 2 + term / 8;
    const std::uint32_t pair =
        registers[operand][row % 8 * 4 + term % 8 / 2][quarter].load(relaxed);
    return std::bit_cast<float>(term % 2 == 0 ? pair << 16 : pair & 0xFFFF0000);
  };
  for (unsigned i = 0; i < 8; ++i) {
    const unsigned row = lane / 4 + i / 4 * 8, column = lane % 4 * 2 + i / 2 % 2 * 8 + i % 2;
    for (unsigned term = 0; term < 16; ++term)
      sums[i / 4][i / 2 % 2][i % 2] += element(0, row, term) * element(1, column, term);
  }
}

}  // namespace shim
