// Kernels that go element by element: conversions, and rows chosen by a run-time number.
#if defined(FG_KERNELS_INDEXED_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_INDEXED_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_INDEXED_HPP
#endif

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/backends/cpu/kernels/products.hpp"
#include "fusegrad/backends/cpu/kernels/rearrange.hpp"

namespace fg::FG_SET {

template <>
struct KernelFor<Kind::convert> {
  static constexpr int variants = 3;  // the Type that it converts from

  template <class T, int Variant>
  FG_INLINE static void run_any(const Tile& tile, const Address* addresses) {
    constexpr int lanes = simd::lane_count<float>;
    const ValueSize result = *tile.sizes;
    T* __restrict to = tile.at<T>(addresses[0]);
    const auto* __restrict from = tile.at<ElementOf<Type{Variant}>>(addresses[1]);
    if (result.samples == 0) {
      for (int i = 0; i < result.width; ++i) to[i] = convert_element<T>(from[i]);
      return;
    }
    for (int element = 0; element < result.width; ++element) {
      const std::ptrdiff_t first = result.offset(element, 0), end = first + tile.span;
      for (std::ptrdiff_t at = first; at < end; at += lanes) {
        for (int i = 0; i < lanes; ++i) to[at + i] = convert_element<T>(from[at + i]);
      }
    }
  }
};

// The row number is the second operand.
FG_INLINE Index checked_row(const Tile& tile, const Address* addresses, int sample) {
  const Sizes& sizes = *tile.sizes;
  const Index row =
      tile.at<Index>(addresses[2])[sizes.operands[1].offset(0, sample_in_lane(sample, tile.live))];
  check_index(row, static_cast<std::size_t>(sizes.option));
  return row;
}

template <>
struct KernelFor<Kind::gather> {
  template <class S, class Table, class RowNumber>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    const Index row = *tile.at<Index>(addresses[2]);
    check_index(row, static_cast<std::size_t>(S::rows));
    copy_elements<S::width>(tile.at<T>(addresses[0]), tile.at<T>(addresses[1]) + row * S::width);
  }

  static constexpr int variants = 1;

  template <class T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    const ValueSize result = *tile.sizes, rows = tile.sizes->operands[0];
    T* const to = tile.at<T>(addresses[0]);
    const T* const table = tile.at<T>(addresses[1]);
    if (tile.sizes->operands[1].samples == 0 && rows.samples == result.samples) {
      const std::ptrdiff_t count = result.offset(result.width, 0);
      return copy_elements(to, table + checked_row(tile, addresses, 0) * count, count);
    }
    for (int s = 0; s < tile.span; ++s) {
      const T* const row = table + rows.offset(checked_row(tile, addresses, s) * result.width, s);
      for (int i = 0; i < result.width; ++i) to[i * result.pitch() + s] = row[i * rows.pitch()];
    }
  }
};

template <>
struct KernelFor<Kind::scatter> {
  static constexpr int variants = 1;

  template <class T, int Variant>
  FG_INLINE static void run_any(const Tile& tile, const Address* addresses) {
    const ValueSize result = *tile.sizes, row = tile.sizes->operands[0];
    T* const table = tile.at<T>(addresses[0]);
    const T* const from = tile.at<T>(addresses[1]);
    __builtin_memset(table, 0, sizeof(T) * result.offset(result.width, 0));
    for (int s = 0; s < (result.samples == 0 ? 1 : tile.span); ++s) {
      T* const to = table + result.offset(checked_row(tile, addresses, s) * row.width, s);
      for (int i = 0; i < row.width; ++i) to[i * result.pitch()] = from[row.offset(i, s)];
    }
  }
};

// Adds each element's sum over a tile to its number.
template <class T>
void add_over_samples(T* sums, const T* from, ValueSize row, int live) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  const int last = (live - 1) / lanes * lanes;
  const auto total_of = [&](int element) FG_INLINE_LAMBDA {
    const T* const samples = from + row.offset(element, 0);
    V total = LiveLanes<T>(live).keep(simd::load(samples + last), last);
    for (int sample = 0; sample < last; sample += lanes)
      total = total + simd::load(samples + sample);
    return total;
  };
  int first = 0;
  for (; first + lanes <= row.width; first += lanes) {
    alignas(cache_line) T totals[lanes * lanes];
    FG_NO_UNROLL
    for (int i = 0; i < lanes; ++i) simd::store(totals + i * lanes, total_of(first + i));
    const V each = simd::sum_each<lanes, T>(
        [&](int i) FG_INLINE_LAMBDA { return simd::load(totals + i * lanes); });
    simd::store(sums + first, simd::load(sums + first) + each);
  }
  for (; first < row.width; ++first) sums[first] += simd::sum_lanes(total_of(first));
}

template <>
struct KernelFor<Kind::accumulate_at> {
  static constexpr int variants = 1;

  template <std::floating_point T, int Variant>
  FG_INLINE static void run_any(const Tile& tile, const Address* addresses) {
    const ValueSize row = tile.sizes->operands[0];
    const T* const from = tile.at<T>(addresses[1]);
    if (tile.sizes->operands[1].samples == 0) {
      T* const sums = tile.at<T>(addresses[0]) + checked_row(tile, addresses, 0) * row.width;
      if (row.samples != 0) return add_over_samples(sums, from, row, tile.live);
      const T one = 1;
      return add_outer<T>(sums, 1, row.width, tile.live, &one, 1, from);
    }
    for (int s = 0; s < tile.live; ++s) {
      T* const sums = tile.at<T>(addresses[0]) + checked_row(tile, addresses, s) * row.width;
      for (int i = 0; i < row.width; ++i) sums[i] += from[row.offset(i, s)];
    }
  }
};

}  // namespace fg::FG_SET

#endif
