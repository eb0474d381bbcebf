// One block of a matrix product in registers, with its strides built in.
#if defined(FG_KERNELS_GEMM_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_GEMM_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_GEMM_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/kernel.hpp"

namespace fg::FG_SET {

#if FG_LANE_BYTES == 64 || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

// The rest hold one row of the right operand and a broadcast element of the left.
inline constexpr int most_accumulators = vector_registers * 3 / 4;
inline constexpr int least_accumulators = vector_registers == 32 ? 15 : 8;

// Cuts `total` into as few blocks of at most `most` as possible, whose sizes differ by at most one.
struct Blocks {
  int size;
  int larger;  // how many have size + 1

  constexpr Blocks(int total, int most)
      : size(total / ((total + most - 1) / most)), larger(total % ((total + most - 1) / most)) {}
};

// Calls visit(first, Int<size>) for each block.
template <int Total, int Most, class Visit>
FG_INLINE void for_each_block(Visit visit) {
  constexpr Blocks blocks(Total, Most);
  constexpr int boundary = blocks.larger * (blocks.size + 1);
  if constexpr (blocks.larger > 0) {
    FG_NO_UNROLL
    for (int at = 0; at < boundary; at += blocks.size + 1) {
      visit(at, simd::Int<blocks.size + 1>{});
    }
  }
  FG_NO_UNROLL
  for (int at = boundary; at < Total; at += blocks.size) {
    visit(at, simd::Int<blocks.size>{});
  }
}

// Strides, in elements, of the operands of `gemm_block`.
struct GemmStrides {
  int left_row;
  int left_depth;
  int right_depth;
};

// The processor does not follow a stride this long by itself, and such a matrix tends to come from
// beyond L2.
template <class T>
constexpr bool needs_prefetch(int stride) {
  return stride * sizeof(T) >= CpuTuning::least_prefetched_stride_bytes;
}

// Called at each step of a block's depth, with the start of the block and that step's elements.
template <int Rows, GemmStrides Strides, class T>
FG_INLINE void prefetch_left([[maybe_unused]] const T* block, [[maybe_unused]] const T* step) {
  if constexpr (needs_prefetch<T>(Strides.left_depth)) {
    constexpr int steps_ahead = 8;
    __builtin_prefetch(step + Rows - 1 + steps_ahead * Strides.left_depth, 0, 3);
    __builtin_prefetch(step + Rows - 1 + cache_line / sizeof(T), 0, 2);  // for a later block
  } else if constexpr (needs_prefetch<T>(Strides.left_row) && Strides.left_depth == 1) {
    // The next block's rows follow one another, so each step covers Rows of their elements.
    __builtin_prefetch(block + Rows * (Strides.left_row + (step - block)), 0, 2);
  }
}

// sums[i * Columns + j] is the sum over k < Depth of left(i, k) * right(k, register j).
template <int Rows, int Columns, int Depth, GemmStrides Strides, class T>
FG_INLINE void gemm_block(const T* left, const T* right, simd::Lanes<T>* sums) {
  using V = simd::Lanes<T>;
  FG_UNROLL
  for (int i = 0; i < Rows * Columns; ++i) sums[i] = V(0);
  const T* const block = left;
  const T* const end = right + std::ptrdiff_t{Depth} * Strides.right_depth;
  FG_UNROLL_TWICE
  do {
    V row[Columns];
    FG_UNROLL
    for (int j = 0; j < Columns; ++j)
      row[j] = simd::in_register(simd::load(right + j * simd::lane_count<T>));
    FG_UNROLL
    for (int i = 0; i < Rows * Columns; ++i)
      sums[i] = simd::fma(V(left[i / Columns * Strides.left_row]), row[i % Columns], sums[i]);
    prefetch_left<Rows, Strides>(block, left);
    left += Strides.left_depth;
    right += Strides.right_depth;
  } while (right != end);
}

}  // namespace fg::FG_SET

#endif
