// Weight gradients: sums(i, j) += left[i] * right[j], over the live samples of a tile. The operands
// may be columns of matrices, so their elements lie Pitch apart.
#if defined(FG_KERNELS_OUTER_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_OUTER_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_OUTER_HPP
#endif

#include "fusegrad/backends/cpu/kernels/gemm.hpp"
#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/backends/cpu/kernels/rearrange.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"

namespace fg::FG_SET {

// Turns [element][sample] into [sample][Stride], padding each row with zeros to whole registers.
template <int Elements, int Pitch, int Stride, class T>
[[gnu::noinline]] void transpose_panel(const T* from, T* to, int live) {
  constexpr int lanes = simd::lane_count<T>;
  simd::for_each_register<Elements, T>([&](int first, auto used) FG_INLINE_LAMBDA {
    for (int sample = 0; sample < live; sample += lanes) {
      simd::transpose_block<used(), lanes, T>(
          [&](int i) FG_INLINE_LAMBDA { return simd::load(from + (first + i) * Pitch + sample); },
          [&](int i, auto row)
              FG_INLINE_LAMBDA { simd::store(to + (sample + i) * Stride + first, row); });
    }
  });
}

// The samples become the depth of a product. `right` is transposed a panel at a time, so that the
// buffer stays small whatever the width.
template <int Rows, int Columns, int Samples, int Pitch, class T>
[[gnu::noinline]] void outer_by_transposing(const T* left, const T* right, T* sums, int live) {
  constexpr int lanes = simd::lane_count<T>;
  constexpr int registers = simd::registers_for<T>(Columns);
  for_each_block<registers, block_columns(registers)>([&](int block, auto size) FG_INLINE_LAMBDA {
    constexpr int stride = decltype(size)::value * lanes;
    constexpr int last_columns = stride - (registers * lanes - Columns);
    const int first = block * lanes;
    alignas(cache_line) T panel[Samples * stride];
    if (first + stride <= Columns) {
      transpose_panel<stride, Pitch, stride>(right + first * Pitch, panel, live);
    } else {
      transpose_panel<last_columns, Pitch, stride>(right + first * Pitch, panel, live);
    }
    constexpr bool half_last = stride == registers * lanes && stride - Columns >= lanes / 2;
    gemm_panel<Rows, decltype(size)::value, GemmStrides{Pitch, 1, stride}, half_last>(
        left, panel, live, [&](int row, int lane, auto sum, Run /*run*/) FG_INLINE_LAMBDA {
          T* at = sums + row * registers * lanes + first + lane;
          if constexpr (needs_prefetch<T>(Columns)) {  // for the next panel
            if (lane * sizeof(T) % cache_line == 0) __builtin_prefetch(at + stride, 1, 2);
          }
          simd::store(at, simd::load(at) + sum);
        });
  });
}

// One partial sum for each lane. A few rows of the narrower operand stay in registers.
template <int Few, int Many, int FewStride, int ManyStride, int Samples, int Pitch, class T>
void outer_per_lane(const T* few, const T* many, T* sums, int live) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  constexpr int registers = Samples / lanes;
  constexpr int most_held = (vector_registers - 2) / registers - 1;
  const LiveLanes<T, Samples> mask(live);
  for_each_block<Few, (most_held > 0 ? most_held : 1)>([&](int first, auto rows) FG_INLINE_LAMBDA {
    constexpr int count = decltype(rows)::value;
    V held[count][registers];
    FG_UNROLL
    for (int i = 0; i < count; ++i) {
      FG_UNROLL
      for (int v = 0; v < registers; ++v) {
        held[i][v] = mask.keep(simd::load(few + (first + i) * Pitch + v * lanes), v * lanes);
      }
    }
    for (int j = 0; j < Many; ++j) {
      V row[registers];
      FG_UNROLL
      for (int v = 0; v < registers; ++v) row[v] = simd::load(many + j * Pitch + v * lanes);
      if (live < Samples) [[unlikely]] {
        FG_UNROLL
        for (int v = 0; v < registers; ++v) row[v] = mask.keep(row[v], v * lanes);
      }
      FG_UNROLL
      for (int i = 0; i < count; ++i) {
        T* at = sums + ((first + i) * FewStride + j * ManyStride) * lanes;
        V sum = simd::load(at);
        FG_UNROLL
        for (int v = 0; v < registers; ++v) sum = simd::fma(held[i][v], row[v], sum);
        simd::store(at, sum);
      }
    }
  });
}

// The same for up to four rows, whose sums for each lane are folded into one register.
template <int Few, int Many, int Samples, int Pitch, class T>
void outer_quartered(const T* few, const T* many, T* sums, int live) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  constexpr int registers = Samples / lanes;
  const LiveLanes<T, Samples> mask(live);
  V held[Few][registers];
  FG_UNROLL
  for (int i = 0; i < Few; ++i) {
    FG_UNROLL
    for (int v = 0; v < registers; ++v)
      held[i][v] = mask.keep(simd::load(few + i * Pitch + v * lanes), v * lanes);
  }
  for (int j = 0; j < Many; ++j, sums += lanes) {
    V row[registers];
    FG_UNROLL
    for (int v = 0; v < registers; ++v)
      row[v] = simd::in_register(simd::load(many + j * Pitch + v * lanes));
    if (live < Samples) [[unlikely]] {
      FG_UNROLL
      for (int v = 0; v < registers; ++v) row[v] = mask.keep(row[v], v * lanes);
    }
    V products[4] = {V(0), V(0), V(0), V(0)};
    FG_UNROLL
    for (int i = 0; i < Few; ++i) {
      FG_UNROLL
      for (int v = 0; v < registers; ++v) products[i] = simd::fma(held[i][v], row[v], products[i]);
    }
    simd::store(sums, simd::load(sums) + simd::sum_within_blocks(products));
  }
}

template <int Rows, int Columns, int Pitch, class T>
void outer_shared(const T* left, const T* right, T* __restrict sums, int live) {
  T packed[Pitch == 1 ? 1 : Columns];
  if constexpr (Pitch > 1) {
    for (int j = 0; j < Columns; ++j) packed[j] = right[j * Pitch];
    right = packed;
  }
  const auto add_row = [&](int row) FG_INLINE_LAMBDA {
    const simd::Lanes<T> factor(left[row * Pitch] * static_cast<T>(live));
    simd::for_each_register<Columns, T, 8>([&](int at, auto used) FG_INLINE_LAMBDA {
      T* sum = sums + row * Columns + at;
      simd::store_first<used()>(sum, simd::fma(factor, simd::load_first<used()>(right + at),
                                               simd::load_first<used()>(sum)));
    });
  };
  FG_UNROLL_TWICE
  for (int row = 0; row < Rows; ++row) add_row(row);
}

template <>
struct KernelFor<Kind::accumulate_outer> {
  template <class S, class Left, class Right>
    requires(S::keeps_factors)
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    T* factors = tile.at<T>(addresses[0]) + tile.first * (Left::width + Right::width);
    copy_elements<Left::width>(factors, tile.at<T>(addresses[1]));
    copy_elements<Right::width>(factors + Left::width, tile.at<T>(addresses[2]));
  }

  template <class S, class Left, class Right>
    requires(!S::keeps_factors)
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    constexpr int terms = S::columns;
    constexpr int rows = Left::width / terms;
    constexpr int columns = Right::width / terms;
    constexpr int pitch = terms * samples_or_one<S>;
    constexpr SumLayout layout = outer_layout(rows, columns, simd::lane_count<T>);
    T* sums = tile.at<T>(addresses[0]);
    for (int at = 0; at < pitch; at += samples_or_one<S>) {
      const T* left = tile.at<T>(addresses[1]) + at;
      const T* right = tile.at<T>(addresses[2]) + at;
      if constexpr (S::samples == 0) {
        outer_shared<rows, columns, pitch>(left, right, sums, tile.live);
      } else if constexpr (layout == SumLayout::padded) {
        outer_by_transposing<rows, columns, S::samples, pitch>(left, right, sums, tile.live);
      } else if constexpr (layout == SumLayout::transposed) {
        outer_by_transposing<columns, rows, S::samples, pitch>(right, left, sums, tile.live);
      } else if constexpr (layout == SumLayout::quartered && rows < columns) {
        outer_quartered<rows, columns, S::samples, pitch>(left, right, sums, tile.live);
      } else if constexpr (layout == SumLayout::quartered) {
        outer_quartered<columns, rows, S::samples, pitch>(right, left, sums, tile.live);
      } else if constexpr (rows <= columns) {
        outer_per_lane<rows, columns, columns, 1, S::samples, pitch>(left, right, sums, tile.live);
      } else {
        outer_per_lane<columns, rows, 1, columns, S::samples, pitch>(right, left, sums, tile.live);
      }
    }
  }
};

}  // namespace fg::FG_SET

#endif
