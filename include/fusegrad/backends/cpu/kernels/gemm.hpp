// The register-blocked matrix product behind every batched layer and weight gradient.
#if defined(FG_KERNELS_GEMM_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_GEMM_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_GEMM_HPP
#endif

#include "fusegrad/backends/cpu/lanes/simd.hpp"
#include "fusegrad/backends/cpu/tuning.hpp"

namespace fg::FG_SET {

#if FG_LANE_BYTES == 64 || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

// The rest hold one row of the right operand and a broadcast element of the left.
inline constexpr int most_accumulators = vector_registers * 3 / 4;
inline constexpr int least_accumulators = vector_registers == 32 ? 15 : 8;
inline constexpr int most_block_columns = vector_registers == 32 ? 4 : 3;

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

// Even column counts go in pairs: no block of one column, and one copy of the epilogue.
constexpr int block_columns(int columns) {
  return most_block_columns == 3 && columns % 2 == 0 ? 2 : most_block_columns;
}

// A divisor of `rows` gives one copy of the epilogue, if its block still hides the latency. Large
// matrices come from beyond L1, and a block that barely hides it would wait for them.
constexpr int block_rows(int rows, int columns) {
  const int most = most_accumulators / columns < 12 ? most_accumulators / columns : 12;
  const int least = rows >= 48 && least_accumulators < 10 ? 10 : least_accumulators;
  for (int size = most; size * columns >= least; --size) {
    if (rows % size == 0) return size;
  }
  return most;
}

// Strides, in elements, of the operands of `gemm`.
struct GemmStrides {
  int left_row;
  int left_depth;
  int right_depth;
};

// A register's place among consecutive ones of the same row, which can be added up before a store.
struct Run {
  bool first = true;
  bool last = true;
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

// With HalfLast, the upper half of each row's last register is padding.
template <int Rows, int Columns, GemmStrides Strides, bool HalfLast = false, class T, class Finish>
FG_INLINE void gemm_block(const T* left, const T* right, int depth, Finish finish) {
  using V = simd::Lanes<T>;
  constexpr int whole = HalfLast && simd::HasNativeMath<V> ? Columns - 1 : Columns;
  V sums[Rows][Columns];
  FG_UNROLL
  for (int i = 0; i < Rows; ++i) {
    FG_UNROLL
    for (int j = 0; j < Columns; ++j) sums[i][j] = V(0);
  }
  const T* const block = left;
  const T* const end = right + static_cast<std::ptrdiff_t>(depth) * Strides.right_depth;
  FG_UNROLL_TWICE
  do {
    V row[Columns];
    FG_UNROLL
    for (int j = 0; j < Columns; ++j) {
      row[j] = simd::in_register(simd::load(right + j * simd::lane_count<T>));
    }
    FG_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const V factor(left[i * Strides.left_row]);
      FG_UNROLL
      for (int j = 0; j < whole; ++j) sums[i][j] = simd::fma(factor, row[j], sums[i][j]);
      if constexpr (whole < Columns) {
        sums[i][whole] = simd::fma_lower_half(factor, row[whole], sums[i][whole]);
      }
    }
    prefetch_left<Rows, Strides>(block, left);
    left += Strides.left_depth;
    right += Strides.right_depth;
  } while (right != end);
  FG_UNROLL
  for (int i = 0; i < Rows; ++i) {
    FG_UNROLL
    for (int j = 0; j < Columns; ++j)
      finish(i, j * simd::lane_count<T>, sums[i][j], Run{j == 0, j == Columns - 1});
  }
}

// For each row, and each of a few Columns of registers, calls
// finish(row, first lane, sum over k < depth of left(row, k) * right(k, those lanes), run).
template <int Rows, int Columns, GemmStrides Strides, bool HalfLast = false, class T, class Finish>
FG_INLINE void gemm_panel(const T* left, const T* right, int depth, Finish finish) {
  for_each_block<Rows, block_rows(Rows, Columns)>([&](int first, auto rows) FG_INLINE_LAMBDA {
    gemm_block<rows(), Columns, Strides, HalfLast>(
        left + first * Strides.left_row, right, depth,
        [&](int i, int lane, auto sum, Run run)
            FG_INLINE_LAMBDA { finish(first + i, lane, sum, run); });
  });
}

// The same for any number of Columns.
template <int Rows, int Columns, GemmStrides Strides, class T, class Finish>
FG_INLINE void gemm(const T* left, const T* right, int depth, Finish finish) {
  for_each_block<Columns, block_columns(Columns)>([&](int first, auto columns) FG_INLINE_LAMBDA {
    const int first_lane = first * simd::lane_count<T>;
    gemm_panel<Rows, columns(), Strides>(left, right + first_lane, depth,
                                         [&](int i, int lane, auto sum, Run run) FG_INLINE_LAMBDA {
                                           finish(i, first_lane + lane, sum, run);
                                         });
  });
}

}  // namespace fg::FG_SET

#endif
