// The register-blocked matrix product behind every batched layer and weight gradient: one block
// with its strides built in, and a whole product with any.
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

// Columns registers of the rows from `first` to `end`. A last block that is short repeats a row.
template <int Rows, int Columns, class T>
[[gnu::noinline]] void gemm_panel(const Gemm<T>& product, int lane, int first, int end) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  const std::ptrdiff_t left_depth = product.left_depth, right_depth = product.right_depth;
  const T* const right_end = product.right + lane + product.depth * right_depth;
  T* to = product.sums + first * product.sums_row + lane;
  for (; first < end; first += Rows) {
    const int rows = end - first;
    V sums[Rows * Columns];
    std::ptrdiff_t offsets[Rows];
    FG_UNROLL
    for (int i = 0; i < Rows; ++i) offsets[i] = i < rows ? i * product.left_row : 0;
    FG_UNROLL
    for (V& sum : sums) sum = V(0);
    const T *left = product.left + first * product.left_row, *right = product.right + lane;
    do {
      V row[Columns];
      FG_UNROLL
      for (int j = 0; j < Columns; ++j) row[j] = simd::in_register(simd::load(right + j * lanes));
      FG_UNROLL
      for (int i = 0; i < Rows * Columns; ++i)
        sums[i] = simd::fma(V(left[offsets[i / Columns]]), row[i % Columns], sums[i]);
      left += left_depth, right += right_depth;
    } while (right != right_end);
    const std::ptrdiff_t sums_row = product.sums_row;
    const bool adds = product.adds;
    FG_UNROLL
    for (int i = 0; i < Rows; ++i, to += sums_row) {
      if (i == rows) return;
      FG_UNROLL
      for (int j = 0; j < Columns; ++j) {
        const V sum = sums[i * Columns + j];
        simd::store(to + j * lanes, adds ? simd::load(to + j * lanes) + sum : sum);
      }
    }
  }
}

// The registers of the next panel, with so many left. None is left alone, as it would take a load
// for each multiply-add.
constexpr int panel_registers(int left) {
  constexpr int usual = vector_registers == 32 ? 4 : 2;
  return left == usual + 1 ? 3 : left < usual ? left : usual;
}

template <class T>
[[gnu::noinline]] void gemm(const Gemm<T>& product) {
  constexpr int lanes = simd::lane_count<T>;
  const int rows = product.rows;
  for (int lane = 0, registers = 0; lane < product.lanes; lane += registers * lanes) {
    registers = panel_registers((product.lanes - lane) / lanes);
    if (registers == 1) {
      gemm_panel<8, 1>(product, lane, 0, rows);
    } else if (registers == 3) {
      gemm_panel<4, 3>(product, lane, 0, rows);
    } else if constexpr (vector_registers == 32) {
      (registers == 2 ? gemm_panel<8, 2, T> : gemm_panel<4, 4, T>)(product, lane, 0, rows);
    } else {  // Blocks of six rows and up to two of four add up to any even count.
      const int even = round_up(rows, 2), fours = even < 4 ? 1 : even % 6 == 2 ? 2 : even % 6 / 4;
      const int sixes = fours == 0 ? rows : even < 4 ? 0 : even - 4 * fours;
      if (sixes > 0) gemm_panel<6, 2>(product, lane, 0, sixes);
      if (fours > 0) gemm_panel<4, 2>(product, lane, sixes, rows);
    }
  }
}

template <class T>
struct Shared<GemmKernel<T>> {
  static constexpr auto run = gemm<T>;
};

}  // namespace fg::FG_SET

#endif
