// Kernels that build a matrix or walk along its rows. A tile's samples lie within each element, so
// to them a per-sample value is a matrix with longer rows.
#if defined(FG_KERNELS_REARRANGE_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_REARRANGE_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_REARRANGE_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/kernel.hpp"

namespace fg::FG_SET {

template <int Count, class T>
FG_INLINE void copy_elements(T* to, const T* from) {
  if constexpr (Count == 1) {
    *to = *from;
  } else {
    simd::for_each_register<Count, T, 8>([&](int at, auto used) FG_INLINE_LAMBDA {
      simd::store_first<used()>(to + at, simd::load_first<used()>(from + at));
    });
  }
}

template <class T>
[[gnu::noinline]] void copy_elements(T* to, const T* from, std::ptrdiff_t count) {
  simd::for_each_piece<T>(count, [&](std::ptrdiff_t at, auto used) FG_INLINE_LAMBDA {
    simd::store_first<used()>(to + at, simd::load_first<used()>(from + at));
  });
}

// Each row of an identity matrix is a window on this.
template <int Rows, class T>
struct OneAmongZeros {
  T values[2 * Rows - 1]{};
  constexpr OneAmongZeros() { values[Rows - 1] = 1; }
};

template <int Rows, class T>
inline constexpr OneAmongZeros<Rows, T> one_among_zeros;

template <int Rows, class T>
FG_INLINE void write_identity(T* to) {
  FG_UNROLL
  for (int row = 0; row < Rows; ++row) {
    copy_elements<Rows>(to + row * Rows, one_among_zeros<Rows, T>.values + Rows - 1 - row);
  }
}

template <>
struct KernelFor<Kind::identity> {
  template <class S>
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    write_identity<S::rows>(tile.at<typename S::Element>(addresses[0]));
  }

  static constexpr int variants = 1;

  template <class T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    T* const to = tile.at<T>(addresses[0]);
    const int rows = tile.sizes->option;
    __builtin_memset(to, 0, sizeof(T) * rows * rows);
    for (int i = 0; i < rows; ++i) to[i * rows + i] = 1;
  }
};

template <>
struct KernelFor<Kind::transpose> {
  template <class S, class From>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    constexpr int block = S::width / S::rows / S::columns;
    T* to = tile.at<T>(addresses[0]);
    const T* from = tile.at<T>(addresses[1]);
    for (int column = 0; column < S::columns; ++column) {
      for (int row = 0; row < S::rows; ++row, to += block)
        copy_elements<block>(to, from + (row * S::columns + column) * block);
    }
  }

  static constexpr int variants = 1;

  template <class T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    const int rows = tile.sizes->option, columns = tile.sizes->columns;
    const std::ptrdiff_t block = tile.sizes->offset(tile.sizes->width / rows / columns, 0);
    T* to = tile.at<T>(addresses[0]);
    const T* const from = tile.at<T>(addresses[1]);
    for (int column = 0; column < columns; ++column) {
      for (int row = 0; row < rows; ++row, to += block)
        copy_elements(to, from + (row * columns + column) * block, block);
    }
  }
};

template <>
struct KernelFor<Kind::cumulate> {
  static constexpr int variants = 1;

  template <class T, int Variant>
  FG_INLINE static void run_any(const Tile& tile, const Address* addresses) {
    const Sizes& sizes = *tile.sizes;
    const int rows = sizes.width / sizes.columns;
    const bool from_last = sizes.option != 0;
    const std::ptrdiff_t length = sizes.offset(sizes.columns, 0);
    T* const to = tile.at<T>(addresses[0]);
    const T* const from = tile.at<T>(addresses[1]);
    simd::for_each_piece<T>(length, [&](std::ptrdiff_t first, auto used) FG_INLINE_LAMBDA {
      if (first % sizes.pitch() >= tile.span) return;
      simd::LanesOf<T> total(0);
      for (int i = 0; i < rows; ++i) {
        const std::ptrdiff_t at = (from_last ? rows - 1 - i : i) * length + first;
        total = total + simd::load_first<used()>(from + at);
        simd::store_first<used()>(to + at, total);
      }
    });
  }
};

}  // namespace fg::FG_SET

#endif
