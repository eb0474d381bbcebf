// Tensor cores and bfloat16, on the threads of the CUDA shim. It ends a program that breaks a rule
// of theirs: on alignment, on pitches, or that a whole warp makes each call with the same
// arguments.
#pragma once

#include <bit>
#include <cmath>
#include <type_traits>

#include "cuda_threads_shim.hpp"

// NOLINTBEGIN(readability-identifier-naming,performance-enum-size): CUDA's names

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

namespace shim {

inline std::atomic<long> tensor_products = 0;

// Which elements a thread holds is not documented, so nothing may rely on this order.
inline int element_of(int i) { return static_cast<int>(threadIdx.x % 32 * 8 + i) * 37 % 256; }

inline void check_square(const void* first, unsigned pitch_bytes) {
  const auto address = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(first));
  if (address % 32 != 0 || pitch_bytes % 16 != 0 || exchange(address, 31) != address) std::abort();
}

}  // namespace shim

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major };

// Any thread may read any element of an operand.
template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  float at[16][16];
};

template <>
struct fragment<accumulator, 16, 16, 16, float> {
  static constexpr int num_elements = 8;
  float x[num_elements];
};
using Sums = fragment<accumulator, 16, 16, 16, float>;

template <class Use, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, __nv_bfloat16, Layout>& square,
                      const __nv_bfloat16* first, unsigned pitch) {
  shim::check_square(first, 2 * pitch);
  for (unsigned line = 0; line < 16; ++line) {
    std::uint16_t bits[16];
    std::memcpy(bits, first + line * pitch, sizeof bits);
    for (unsigned i = 0; i < 16; ++i) {
      (std::is_same_v<Layout, row_major> ? square.at[line][i] : square.at[i][line]) =
          std::bit_cast<float>(std::uint32_t{bits[i]} << 16);
    }
  }
}

// Calls visit(a thread's element, its row, its column).
inline void for_each_element(auto& sums, auto visit) {
  for (int i = 0; i < Sums::num_elements; ++i)
    visit(sums.x[i], shim::element_of(i) / 16, shim::element_of(i) % 16);
}

inline void fill_fragment(Sums& sums, float value) {
  for (float& element : sums.x) element = value;
}

inline void load_matrix_sync(Sums& sums, const float* first, unsigned pitch, layout_t /*order*/) {
  shim::check_square(first, 4 * pitch);
  for_each_element(sums, [&](float& x, int row, int column) { x = first[row * pitch + column]; });
}

inline void store_matrix_sync(float* first, const Sums& sums, unsigned pitch, layout_t /*order*/) {
  shim::check_square(first, 4 * pitch);
  for_each_element(sums, [&](float x, int row, int column) { first[row * pitch + column] = x; });
}

template <class LeftLayout, class RightLayout>
void mma_sync(Sums& result, const fragment<matrix_a, 16, 16, 16, __nv_bfloat16, LeftLayout>& a,
              const fragment<matrix_b, 16, 16, 16, __nv_bfloat16, RightLayout>& b,
              const Sums& added) {
  if (threadIdx.x % 32 == 0) shim::tensor_products.fetch_add(1, std::memory_order_relaxed);
  result = added;
  for_each_element(result, [&](float& x, int row, int column) {
    for (int k = 0; k < 16; ++k) x += a.at[row][k] * b.at[k][column];
  });
}

}  // namespace nvcuda::wmma

// NOLINTEND(readability-identifier-naming,performance-enum-size)
