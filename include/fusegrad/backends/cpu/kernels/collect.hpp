// Turns a slot of sums into the mean over the batch, in its target's own layout.
#if defined(FG_KERNELS_COLLECT_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_COLLECT_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_COLLECT_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/products.hpp"

namespace fg::FG_SET {

// Each sample has left Rows numbers and then Columns, and their products are formed here, in one
// pass. This is most of the work of a step on one sample, so it is compiled for its sizes.
template <class T, int Rows, int Columns, bool Overwrites>
void collect_factors(const SumSlot& /*sizes*/, const std::byte* slot, std::byte* destination,
                     std::size_t samples) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  const T* const factors = reinterpret_cast<const T*>(slot);
  const T* const end = factors + samples * (Rows + Columns);
  const T share = 1 / static_cast<T>(samples);
  const auto strip = [&]<int Width>(int first, simd::Int<Width>) FG_INLINE_LAMBDA {
    const auto each = [](auto visit)
                          FG_INLINE_LAMBDA { simd::for_each_register<Width, T, 6>(visit); };
    V leading[simd::registers_for<T>(Width)];
    each([&](int at, auto used) FG_INLINE_LAMBDA {
      leading[at / lanes] = simd::load_first<used()>(factors + Rows + first + at);
    });
    T* target = reinterpret_cast<T*>(destination) + first;
    for (int row = 0; row < Rows; ++row, target += Columns) {
      V sums[simd::registers_for<T>(Width)];
      each([&](int at, auto /*used*/) FG_INLINE_LAMBDA {
        sums[at / lanes] = V(factors[row] * share) * leading[at / lanes];
      });
      for (const T* next = factors + Rows + Columns; next != end; next += Rows + Columns) {
        const V factor(next[row] * share);
        each([&](int at, auto used) FG_INLINE_LAMBDA {
          sums[at / lanes] = simd::fma(factor, simd::load_first<used()>(next + Rows + first + at),
                                       sums[at / lanes]);
        });
      }
      each([&](int at, auto used) FG_INLINE_LAMBDA {
        const V mean = sums[at / lanes];
        simd::store_first<used()>(target + at,
                                  Overwrites ? mean : mean + simd::load_first<used()>(target + at));
      });
    }
  };
  constexpr int width = 4 * lanes;
  for (int first = 0; first + width <= Columns; first += width) strip(first, simd::Int<width>{});
  if constexpr (Columns % width != 0) strip(Columns / width * width, simd::Int<Columns % width>{});
}

// Rows of sums that lie `stride` apart, into rows of a target.
template <class T>
[[gnu::noinline]] void write_means(const SumSlot& slot, const T* sums, int stride, T* target,
                                   int rows, int columns, std::size_t samples) {
  using V = simd::Lanes<T>;
  // A reciprocal is exact only for a power of two, and the mean of equal values should be exact.
  const bool reciprocal_is_exact = (samples & (samples - 1)) == 0, overwrites = slot.overwrites;
  const V count(samples), reciprocal(1 / static_cast<T>(samples));
  for (int row = 0; row < rows; ++row, sums += stride, target += slot.columns) {
    simd::for_each_piece<T>(columns, [&](std::ptrdiff_t at, auto used) FG_INLINE_LAMBDA {
      const V sum = simd::load_first<used()>(sums + at);
      const V mean = reciprocal_is_exact ? sum * reciprocal : sum / count;
      simd::store_first<used()>(target + at,
                                overwrites ? mean : mean + simd::load_first<used()>(target + at));
    });
  }
}

template <class T, SumLayout Layout>
void collect(const SumSlot& slot, const std::byte* from, std::byte* to, std::size_t samples) {
  constexpr int lanes = simd::lane_count<T>;
  const T* sums = reinterpret_cast<const T*>(from);
  T* const target = reinterpret_cast<T*>(to);
  const int rows = slot.rows, columns = slot.columns;
  [[maybe_unused]] alignas(cache_line) T square[lanes * lanes];

  if constexpr (Layout == SumLayout::factored) {
    if (slot.overwrites) __builtin_memset(target, 0, sizeof(T) * rows * columns);
    for (std::size_t sample = 0; sample < samples; ++sample, sums += rows + columns)
      add_outer(target, rows, columns, 1 / static_cast<T>(samples), sums, 1, sums + rows);
  } else if constexpr (Layout == SumLayout::per_lane) {
    for (int first = 0; first < rows * columns; first += lanes * lanes) {
      const int count = min_of(rows * columns - first, lanes * lanes);
      for (int at = 0; at < count; at += lanes, sums += lanes * lanes) {
        simd::store(square + at, simd::sum_each<lanes, T>([&](int i) FG_INLINE_LAMBDA {
                      return simd::load(sums + (at + i < count ? i * lanes : 0));
                    }));
      }
      write_means(slot, square, 0, target + first, 1, count, samples);
    }
  } else if constexpr (Layout == SumLayout::quartered && lanes == 16) {
    const bool few_rows = rows < columns, overwrites = slot.overwrites;
    const int few = few_rows ? rows : columns, many = few_rows ? columns : rows;
    for (int j = 0; j < many; ++j, sums += lanes) {
      const auto sum = (simd::load_raw<4, 4>(sums) + simd::load_raw<4, 4>(sums + 4)) +
                       (simd::load_raw<4, 4>(sums + 8) + simd::load_raw<4, 4>(sums + 12));
      const auto mean = sum / static_cast<T>(samples);
      FG_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (i == few) break;
        T& element = target[few_rows ? i * columns + j : j * columns + i];
        element = overwrites ? mean[i] : element + mean[i];
      }
    }
  } else if constexpr (Layout == SumLayout::transposed) {
    const int stride = round_up(rows, lanes);
    for (int row = 0; row < rows; row += lanes) {
      for (int column = 0; column < columns; column += lanes) {
        simd::transpose_square(sums + column * stride + row, stride, columns - column, square,
                               lanes);
        write_means(slot, square, lanes, target + row * columns + column, min_of(rows - row, lanes),
                    min_of(columns - column, lanes), samples);
      }
    }
  } else {
    const int stride = round_up(columns, Layout == SumLayout::padded   ? lanes
                                         : Layout == SumLayout::blocks ? packed_block
                                                                       : 1);
    const bool is_dense = stride == columns;
    write_means(slot, sums, stride, target, is_dense ? 1 : rows,
                is_dense ? rows * columns : columns, samples);
  }
}

template <class T, SumLayout Layout>
struct Shared<CollectorKernel<T, Layout>> {
  static constexpr Collector run = collect<T, Layout>;
};

}  // namespace fg::FG_SET

#endif
