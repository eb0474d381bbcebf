// Weight gradients: sums(i, j) += left[i] * right[j], over the live samples of a tile. The operands
// may be columns of matrices, so their elements lie a pitch apart.
#if defined(FG_KERNELS_OUTER_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_OUTER_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_OUTER_HPP
#endif

#include <concepts>
#include <cstddef>

#include "fusegrad/backends/cpu/kernels/products.hpp"
#include "fusegrad/backends/cpu/kernels/rearrange.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"

namespace fg::FG_SET {

// One side of an outer product.
template <class T>
struct Side {
  const T* values;
  int count;
};

// The samples become the depth of a product. `right` is transposed a panel at a time, so that the
// buffer stays small whatever the width.
template <class T>
FG_INLINE void outer_by_transposing(Side<T> left, Side<T> right, std::ptrdiff_t pitch, T* sums,
                                    int live) {
  constexpr int lanes = simd::lane_count<T>;
  const int padded = round_up(right.count, lanes);
  constexpr int most = 4 * lanes;  // and one more register, if only that is left
  alignas(cache_line) T panel[CpuTuning::largest_tile * (most + lanes)];
  for (int first = 0, width = 0; first < padded; first += width) {
    width = padded - first <= most + lanes ? padded - first : most;
    for (int at = 0; at < width; at += lanes) {
      for (int sample = 0; sample < live; sample += lanes) {
        simd::transpose_square(right.values + (first + at) * pitch + sample, pitch,
                               right.count - first - at, panel + sample * width + at, width);
      }
    }
    Gemm<T> product{left.values, pitch,      1,    panel, width, sums + first,
                    padded,      left.count, live, width, true};
    gemm(product);
  }
}

// One partial sum for each lane. Registers of Held rows of `few` stay in registers.
template <int Held, int Registers, class T>
[[gnu::noinline]] void outer_per_lane(const T* few, Side<T> many, std::ptrdiff_t pitch, T* sums,
                                      std::ptrdiff_t few_stride, std::ptrdiff_t many_stride,
                                      int live) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  const LiveLanes<T> mask(live);
  for (int sample = 0; sample < live; sample += Registers * lanes) {
    V held[Held * Registers];
    FG_UNROLL
    for (int i = 0; i < Held * Registers; ++i) {
      const int at = sample + i % Registers * lanes;
      held[i] = mask.keep(simd::load(few + i / Registers * pitch + at), at);
    }
    const bool is_short = sample + Registers * lanes > live;
    const T* from = many.values + sample;
    T* to = sums;
    for (int j = 0; j < many.count; ++j, from += pitch, to += many_stride) {
      V row[Registers];
      FG_UNROLL
      for (int v = 0; v < Registers; ++v) row[v] = simd::load(from + v * lanes);
      if (is_short) [[unlikely]] {
        FG_UNROLL
        for (int v = 0; v < Registers; ++v) row[v] = mask.keep(row[v], sample + v * lanes);
      }
      FG_UNROLL
      for (int i = 0; i < Held; ++i) {
        V sum = simd::load(to + i * few_stride);
        FG_UNROLL
        for (int v = 0; v < Registers; ++v) sum = simd::fma(held[i * Registers + v], row[v], sum);
        simd::store(to + i * few_stride, sum);
      }
    }
  }
}

// The same for three or four rows, whose sums for each lane are folded into one register.
template <int Registers, class T>
[[gnu::noinline]] void outer_quartered(Side<T> few, Side<T> many, std::ptrdiff_t pitch, T* sums,
                                       int live) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  const LiveLanes<T> mask(live);
  V held[4 * Registers];
  FG_UNROLL
  for (int i = 0; i < 4 * Registers; ++i) {
    const int row = i / Registers < few.count ? i / Registers : 0, at = i % Registers * lanes;
    held[i] = mask.keep(simd::load(few.values + row * pitch + at), at);
  }
  for (int j = 0; j < many.count; ++j, sums += lanes) {
    V products[4] = {V(0), V(0), V(0), V(0)};
    FG_UNROLL
    for (int v = 0; v < Registers; ++v) {
      V row = simd::in_register(simd::load(many.values + j * pitch + v * lanes));
      if (live < Registers * lanes) [[unlikely]]
        row = mask.keep(row, v * lanes);
      FG_UNROLL
      for (int i = 0; i < 4; ++i)
        products[i] = simd::fma(held[i * Registers + v], row, products[i]);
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
    for (int term = 0; term < S::columns; ++term) {
      outer_shared<Left::width / S::columns, Right::width / S::columns, S::columns>(
          tile.at<T>(addresses[1]) + term, tile.at<T>(addresses[2]) + term,
          tile.at<T>(addresses[0]), tile.live);
    }
  }

  static constexpr int variants = 2 * (static_cast<int>(SumLayout::factored) + 1);

  template <std::floating_point T, int Variant, SumLayout Layout = SumLayout{Variant / 2},
            int Registers = Variant % 2 == 0 ? 4 : 2>
  static void run_any(const Tile& tile, const Address* addresses) {
    constexpr int lanes = simd::lane_count<T>;
    const Sizes& sizes = *tile.sizes;
    const int terms = sizes.columns, live = tile.live;
    const std::ptrdiff_t pitch = sizes.offset(terms, 0);
    T* const sums = tile.at<T>(addresses[0]);
    for (std::ptrdiff_t at = 0; at < pitch; at += sizes.pitch()) {
      const Side<T> left{tile.at<T>(addresses[1]) + at, sizes.operands[0].width / terms};
      const Side<T> right{tile.at<T>(addresses[2]) + at, sizes.operands[1].width / terms};
      [[maybe_unused]] const bool few_rows = left.count < right.count;
      [[maybe_unused]] const Side<T> few = few_rows ? left : right, many = few_rows ? right : left;
      if constexpr (Layout == SumLayout::padded) {
        outer_by_transposing(left, right, pitch, sums, live);
      } else if constexpr (Layout == SumLayout::transposed) {
        outer_by_transposing(right, left, pitch, sums, live);
      } else if constexpr (Layout == SumLayout::quartered && lanes == 16) {
        outer_quartered<Registers>(few, many, pitch, sums, live);
      } else if constexpr (Layout == SumLayout::per_lane) {
        const int row = right.count * lanes;
        const int few_stride = few_rows ? row : lanes, many_stride = few_rows ? lanes : row;
        constexpr int held = is_fallback ? 1 : 2;
        for (int i = 0; i < few.count; i += held) {
          (i + 1 < few.count ? outer_per_lane<held, Registers, T>
                             : outer_per_lane<1, Registers, T>)(few.values + i * pitch, many, pitch,
                                                                sums + i * few_stride, few_stride,
                                                                many_stride, live);
        }
      } else if constexpr (Layout == SumLayout::factored) {
        T* const factors = sums + tile.first * (left.count + right.count);
        copy_elements(factors, left.values, left.count);
        copy_elements(factors + left.count, right.values, right.count);
      } else if constexpr (Layout == SumLayout::dense) {
        if (terms == 1)
          return add_outer<T>(sums, left.count, right.count, live, left.values, 1, right.values);
        for (int i = 0; i < left.count; ++i)
          add_outer<T>(sums + i * right.count, right.count, 1, live, right.values, pitch,
                       left.values + i * pitch);
      }
    }
  }
};

}  // namespace fg::FG_SET

#endif
