// The register-blocked matrix product with its sizes at run time: for weight gradients, short tiles
// and the interpreter.
#if defined(FG_KERNELS_SHARED_GEMM_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_SHARED_GEMM_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_SHARED_GEMM_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/gemm.hpp"

namespace fg::FG_SET {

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
    first += Rows;
    if (first >= product.rows) first = 0, lane += Columns * lanes;
  } while (lane < product.lanes);
}

template <class T>
using GemmBlocks = void (*)(const Gemm<T>&, int distinct);

// The rows after the last whole block pass through a buffer.
template <class T>
[[gnu::noinline]] void gemm_ragged(GemmBlocks<T> blocks, int high, const Gemm<T>& product) {
  constexpr int lanes = simd::lane_count<T>;
  constexpr int most = 12 * lanes;  // a multiple of every block's lanes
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

// For two of sixteen registers. Blocks of six rows, with up to two of four, fit any even count.
template <class T>
FG_INLINE void gemm_in_pairs(Gemm<T>& product) {
  const int rows = product.rows, pairs = (rows + 1) / 2;
  // Four rows barely hide the latency, which serves while the matrix is in L1.
  if (rows < 6 || (rows < 48 && rows % 4 == 0)) return gemm_in<4, 2>(product);
  const int sixes = 6 * min_of(rows / 6, pairs / 3 - (pairs % 3 == 1 ? 1 : 0));
  const std::ptrdiff_t left = sixes * product.left_row, sums = sixes * product.sums_row;
  product.rows = sixes;
  if (sixes > 0) gemm_blocks<6, 2>(product, 6);
  product.rows = rows - sixes, product.left += left, product.sums += sums;
  if (rows > sixes) gemm_in<4, 2>(product);
  product.rows = rows, product.left -= left, product.sums -= sums;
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
    } else {
      gemm_in_pairs(product);
    }
    left -= count;
    if (left == 0) return;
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
