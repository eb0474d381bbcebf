// Turns a slot of sums into the mean over the batch, in its target's own layout.
#if defined(FG_KERNELS_COLLECT_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_COLLECT_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_COLLECT_HPP
#endif

#include <bit>
#include <cstddef>

#include "fusegrad/backends/cpu/lanes/transpose.hpp"
#include "fusegrad/backends/cpu/sums.hpp"

namespace fg::FG_SET {

// Transposes up to a register's width of rows. All shapes share it, as it is slow to compile.
template <class T>
[[gnu::noinline]] void transpose_square(const T* from, std::ptrdiff_t stride, int rows, T* to) {
  constexpr int lanes = simd::lane_count<T>;
  simd::transpose_block<lanes, lanes, T>(
      [&](int i) FG_INLINE_LAMBDA { return simd::load(from + (i < rows ? i : 0) * stride); },
      [&](int i, auto column) FG_INLINE_LAMBDA { simd::store(to + i * lanes, column); });
}

// Each sample has left Rows numbers and then Columns, and their products are formed here, in one
// pass.
template <class T, int Rows, int Columns, bool Overwrites>
void collect_factors(const std::byte* slot, std::byte* destination, std::size_t samples) {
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

template <class T, SumLayout Layout, int Rows, int Columns, bool Overwrites>
void collect(const std::byte* slot, std::byte* destination, std::size_t samples) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  const T* sums = reinterpret_cast<const T*>(slot);
  T* target = reinterpret_cast<T*>(destination);

  // A reciprocal is exact only for a power of two, and the mean of equal values should be exact.
  const bool reciprocal_is_exact = std::has_single_bit(samples);
  const V count(samples);
  const V reciprocal(1 / static_cast<T>(samples));
  const auto write = [&](int at, auto used, V sum) FG_INLINE_LAMBDA {
    V mean = reciprocal_is_exact ? sum * reciprocal : sum / count;
    if constexpr (!Overwrites) mean = mean + simd::load_first<used()>(target + at);
    simd::store_first<used()>(target + at, mean);
  };

  if constexpr (Layout == SumLayout::factored) {
    collect_factors<T, Rows, Columns, Overwrites>(slot, destination, samples);
  } else if constexpr (Layout == SumLayout::per_lane) {
    simd::for_each_register<Rows * Columns, T>([&](int at, auto used) FG_INLINE_LAMBDA {
      write(at, used, simd::sum_each<used(), T>([&](int i) FG_INLINE_LAMBDA {
              return simd::load(sums + (at + i) * lanes);
            }));
    });
  } else if constexpr (Layout == SumLayout::quartered) {
    constexpr bool few_rows = Rows < Columns;
    constexpr int few = few_rows ? Rows : Columns;
    const auto quarter = [&](int j, int i) FG_INLINE_LAMBDA {
      return simd::load_raw<4, 4>(sums + j * lanes + 4 * i);
    };
    for (int j = 0; j < Rows * Columns / few; ++j) {
      const auto sum = (quarter(j, 0) + quarter(j, 1)) + (quarter(j, 2) + quarter(j, 3));
      const auto mean = sum / static_cast<T>(samples);
      FG_UNROLL
      for (int i = 0; i < few; ++i) {
        T& element = target[few_rows ? i * Columns + j : j * Columns + i];
        element = Overwrites ? mean[i] : element + mean[i];
      }
    }
  } else if constexpr (Layout == SumLayout::transposed) {
    constexpr int stride = round_up(Rows, lanes);
    for (int row = 0; row < Rows; row += lanes) {
      simd::for_each_register<Columns, T>([&](int column, auto used) FG_INLINE_LAMBDA {
        alignas(cache_line) T square[lanes * lanes];
        transpose_square(sums + column * stride + row, stride, used(), square);
        for (int i = 0; i < lanes && row + i < Rows; ++i) {
          write((row + i) * Columns + column, used, simd::load(square + i * lanes));
        }
      });
    }
  } else {
    constexpr int stride = round_up(Columns, Layout == SumLayout::padded   ? lanes
                                             : Layout == SumLayout::blocks ? packed_block
                                                                           : 1);
    for (int row = 0; row < Rows; ++row) {
      simd::for_each_register<Columns, T>([&](int at, auto used) FG_INLINE_LAMBDA {
        write(row * Columns + at, used, simd::load_first<used()>(sums + row * stride + at));
      });
    }
  }
}

}  // namespace fg::FG_SET

#endif
