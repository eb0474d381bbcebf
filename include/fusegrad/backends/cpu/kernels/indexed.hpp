// Kernels that go element by element: conversions, and rows chosen by a run-time number.
#if defined(FG_KERNELS_INDEXED_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_INDEXED_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_INDEXED_HPP
#endif

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/backends/cpu/kernels/rearrange.hpp"

namespace fg::FG_SET {

template <>
struct KernelFor<Kind::convert> {
  template <class S, class From>
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    T* __restrict to = tile.at<T>(addresses[0]);
    const auto* __restrict from = tile.at<typename From::Element>(addresses[1]);
    constexpr int run = S::samples == 0 ? S::width : simd::lane_count<float>;
    for (int at = 0; at < S::width * samples_or_one<S>; at += run) {
      if (at % samples_or_one<S> >= tile.live) continue;
      for (int i = 0; i < run; ++i) to[at + i] = convert_element<T>(from[at + i]);
    }
  }
};

template <class RowNumber>
FG_INLINE Index checked_row(const Tile& tile, const Index* numbers, int sample, int rows) {
  const Index row = numbers[RowNumber::offset(0, sample_in_lane(sample, tile.live))];
  check_index(row, static_cast<std::size_t>(rows));
  return row;
}

template <>
struct KernelFor<Kind::gather> {
  template <class S, class Table, class RowNumber>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    constexpr int samples = samples_or_one<S>;
    T* to = tile.at<T>(addresses[0]);
    const T* table = tile.at<T>(addresses[1]);
    if constexpr (RowNumber::samples == 0 && Table::samples == S::samples) {
      const Index row = checked_row<RowNumber>(tile, tile.at<Index>(addresses[2]), 0, S::rows);
      copy_elements<S::width * samples>(to, table + row * S::width * samples);
    } else {
      for (int s = 0; s < samples; ++s) {
        const Index row = checked_row<RowNumber>(tile, tile.at<Index>(addresses[2]), s, S::rows);
        for (int i = 0; i < S::width; ++i)
          to[i * samples + s] = table[Table::offset(row * S::width + i, s)];
      }
    }
  }
};

template <>
struct KernelFor<Kind::scatter> {
  template <class S, class Row, class RowNumber>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    constexpr int samples = samples_or_one<S>;
    T* table = tile.at<T>(addresses[0]);
    const T* from = tile.at<T>(addresses[1]);
    for (int i = 0; i < S::width * samples; ++i) table[i] = 0;
    for (int s = 0; s < samples; ++s) {
      const Index row = checked_row<RowNumber>(tile, tile.at<Index>(addresses[2]), s, S::rows);
      for (int i = 0; i < Row::width; ++i) {
        table[(row * Row::width + i) * samples + s] = from[Row::offset(i, s)];
      }
    }
  }
};

template <>
struct KernelFor<Kind::accumulate_at> {
  template <class S, class Row, class RowNumber>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    T* sums = tile.at<T>(addresses[0]);
    const T* from = tile.at<T>(addresses[1]);
    for (int s = 0; s < tile.live; ++s) {
      const Index row = checked_row<RowNumber>(tile, tile.at<Index>(addresses[2]), s, S::rows);
      for (int i = 0; i < Row::width; ++i) sums[row * Row::width + i] += from[Row::offset(i, s)];
    }
  }
};

}  // namespace fg::FG_SET

#endif
