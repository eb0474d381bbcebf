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

// A product whose rows and lanes are whole blocks of Rows x Columns registers. Only `distinct` rows
// of a block are read, and the last of those is repeated.
template <int Rows, int Columns, class T>
[[gnu::noinline]] void gemm_blocks(const Gemm<T>& product, int distinct) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  const std::ptrdiff_t left_depth = product.left_depth, right_depth = product.right_depth;
  std::ptrdiff_t offsets[Rows] = {};
  FG_UNROLL
  for (int i = 1; i < Rows; ++i)
    offsets[i] = offsets[i - 1] + (i < distinct ? product.left_row : 0);
  std::ptrdiff_t first = 0, lane = 0;
  do {
    V sums[Rows * Columns];
    FG_UNROLL
    for (V& sum : sums) sum = V(0);
    const T *left = product.left + first * product.left_row, *right = product.right + lane;
    if (product.depth < 1) __builtin_unreachable();
    FG_UNROLL_TWICE
    for (int steps = product.depth; steps > 0; --steps) {
      V row[Columns];
      FG_UNROLL
      for (int j = 0; j < Columns; ++j) row[j] = simd::in_register(simd::load(right + j * lanes));
      FG_UNROLL
      for (int i = 0; i < Rows * Columns; ++i)
        sums[i] = simd::fma(V(left[offsets[i / Columns]]), row[i % Columns], sums[i]);
      left += left_depth, right += right_depth;
    }
    T* to = product.sums + first * product.sums_row + lane;
    if (product.adds) {
      const T* from = to;
      FG_UNROLL
      for (int i = 0; i < Rows * Columns; ++i, from += i % Columns == 0 ? product.sums_row : 0)
        sums[i] = sums[i] + simd::load(from + i % Columns * lanes);
    }
    FG_UNROLL
    for (int i = 0; i < Rows * Columns; ++i, to += i % Columns == 0 ? product.sums_row : 0)
      simd::store(to + i % Columns * lanes, sums[i]);
    if ((first += Rows) >= product.rows) first = 0, lane += Columns * lanes;
  } while (lane < product.lanes);
}

template <class T>
using GemmBlocks = void (*)(const Gemm<T>&, int distinct);

// The rows after the last whole block pass through a buffer.
template <class T>
[[gnu::noinline]] void gemm_ragged(GemmBlocks<T> blocks, int high, const Gemm<T>& product) {
  constexpr int lanes = simd::lane_count<T>,
                most = 12 * lanes;  // a multiple of every block's lanes
  alignas(cache_line) T buffer[8 * most];
  Gemm<T> part = product;
  const int first = part.rows = product.rows / high * high;
  if (first > 0) blocks(part, high);
  part.left += first * part.left_row;
  part.sums = buffer, part.sums_row = most, part.rows = high, part.adds = false;
  for (int lane = 0; lane < product.lanes; lane += most) {
    part.right = product.right + lane, part.lanes = min_of(most, product.lanes - lane);
    blocks(part, product.rows - first);
    for (int row = first; row < product.rows; ++row) {
      const T* const from = buffer + (row - first) * most;
      T* const to = product.sums + row * product.sums_row + lane;
      for (int at = 0; at < part.lanes; at += lanes)
        simd::store(to + at, product.adds ? simd::load(to + at) + simd::load(from + at)
                                          : simd::load(from + at));
    }
  }
}

template <int Rows, int Columns, class T>
FG_INLINE void gemm_in(const Gemm<T>& product) {
  if (product.rows % Rows != 0) return gemm_ragged<T>(gemm_blocks<Rows, Columns>, Rows, product);
  gemm_blocks<Rows, Columns>(product, Rows);
}

// Cuts a product into parts that one size of block covers, and leaves it changed: a copy would wait
// for the stores that have just made it.
template <class T>
[[gnu::noinline]] void gemm_in_parts(Gemm<T>& product) {
  // Blocks are this many registers wide. None is left alone beside them, as that would take a load
  // for each multiply-add.
  constexpr int lanes = simd::lane_count<T>, usual = vector_registers == 32 ? 4 : 2;
  for (int left = product.lanes / lanes;;
       product.right += product.lanes, product.sums += product.lanes) {
    const int rest = left % usual == 1 ? usual + 1 : left % usual;
    const int count = left > rest ? left - rest : min_of(left, 3);
    product.lanes = count * lanes;
    if (count == 1) {
      gemm_in<8, 1>(product);
    } else if (count == 3) {
      gemm_in<4, 3>(product);
    } else if constexpr (usual == 4) {
      count == 2 ? gemm_in<8, 2>(product) : gemm_in<4, 4>(product);
    } else if (const int rows = product.rows; rows < 6 || (rows < 48 && rows % 4 == 0)) {
      gemm_in<4, 2>(
          product);  // It barely hides the latency, which serves while the matrix is in L1.
    } else {         // Blocks of six rows, with up to two of four, fit any even count.
      const int pairs = (rows + 1) / 2,
                sixes = min_of(rows / 6, pairs / 3 - (pairs % 3 == 1 ? 1 : 0)) * 6;
      product.rows = sixes;
      if (sixes > 0) gemm_blocks<6, 2>(product, 6);
      product.rows = rows - sixes, product.left += sixes * product.left_row,
      product.sums += sixes * product.sums_row;
      if (rows > sixes) gemm_in<4, 2>(product);
      product.rows = rows, product.left -= sixes * product.left_row,
      product.sums -= sixes * product.sums_row;
    }
    if ((left -= count) == 0) return;
  }
}

template <class T>
void gemm(Gemm<T>& product) {
  if constexpr (is_fallback) {
    gemm_in<8, 1>(product);
  } else {
    gemm_in_parts(product);
  }
}

template <class T>
struct Shared<GemmKernel<T>> {
  static constexpr auto run = gemm<T>;
};

}  // namespace fg::FG_SET

#endif
