// Moves samples between a view and a tile.
#if defined(FG_KERNELS_TRANSFER_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_TRANSFER_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_TRANSFER_HPP
#endif

#include <type_traits>

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/backends/cpu/kernels/rearrange.hpp"
#include "fusegrad/backends/cpu/lanes/simd.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"
#include "fusegrad/base/source.hpp"

namespace fg::FG_SET {

// Finds the start of each sample of a tile.
template <int Samples, class T>
FG_INLINE void locate_samples(const Source& source, const Tile& tile, std::ptrdiff_t element_bytes,
                              T* (&starts)[Samples]) {
  auto* const data = static_cast<std::byte*>(source.data);
  const std::ptrdiff_t stride = source.sample_stride * element_bytes;
  if (source.index_bytes == 0 && tile.live == Samples) {
    std::byte* start = data + static_cast<std::ptrdiff_t>(tile.first) * stride;
    FG_UNROLL
    for (int s = 0; s < Samples; ++s, start += stride) starts[s] = start;
    return;
  }
  std::byte* start = data;
  for (int s = 0; s < Samples; ++s) {
    if (s < tile.live)
      start = data + static_cast<std::ptrdiff_t>(source.selected(tile.first + s)) * stride;
    starts[s] = start;
  }
}

template <class S, class T>
void read_rows(const std::byte* const* rows, std::ptrdiff_t column_stride, int span, T* to) {
  if constexpr (std::is_floating_point_v<T> && S::width > 1) {
    if (column_stride == 1) {
      constexpr int lanes = simd::lane_count<T>;
      for (int s = 0; s < span; s += lanes) {
        simd::transpose_from_memory<S::width, T>(
            [&](int i) FG_INLINE_LAMBDA { return reinterpret_cast<const T*>(rows[s + i]); },
            [&](int i, auto column)
                FG_INLINE_LAMBDA { simd::store(to + i * S::samples + s, column); });
      }
      return;
    }
  }
  for (int element = 0; element < S::width; ++element) {
    for (int s = 0; s < span; ++s) {
      to[element * S::samples + s] = read_stored<S::storage, T>(rows[s], element * column_stride);
    }
  }
}

// For a sample that runs alone.
template <class S, class T>
FG_INLINE void read_row(const Source& source, std::size_t sample, Index number, T* to) {
  const std::ptrdiff_t start =
      static_cast<std::ptrdiff_t>(source.selected(sample)) * source.sample_stride +
      number * source.row_stride;
  if constexpr (std::is_floating_point_v<T> && S::width > 2) {
    if (source.column_stride == 1)
      return copy_elements<S::width>(to, static_cast<const T*>(source.data) + start);
  }
  for (int i = 0; i < S::width; ++i)
    to[i] = read_stored<S::storage, T>(static_cast<const std::byte*>(source.data),
                                       start + i * source.column_stride);
}

template <>
struct KernelFor<Kind::row> {
  template <class S, class View>
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    const Source& source = *tile.at<const Source>(addresses[1]);
    auto* const to = tile.at<typename S::Element>(addresses[0]);
    if constexpr (S::samples == 0) {
      read_row<S>(source, tile.first, 0, to);
    } else {
      const std::byte* rows[S::samples];
      locate_samples(source, tile, simd::abs(S::storage), rows);
      read_rows<S>(rows, source.column_stride, span_of(tile.live), to);
    }
  }
};

template <>
struct KernelFor<Kind::series_row> {
  template <class S, class RowNumber, class View>
    requires(S::samples == 0)
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    const Index number = *tile.at<Index>(addresses[1]);
    const Source& source = *tile.at<const Source>(addresses[2]);
    check_index(number, source.length);
    read_row<S>(source, tile.first, number, tile.at<typename S::Element>(addresses[0]));
  }

  template <class S, class RowNumber, class View>
    requires(S::samples > 0)
  static void run(const Tile& tile, const Address* addresses) {
    constexpr std::ptrdiff_t element_bytes = simd::abs(S::storage);
    const Index* numbers = tile.at<Index>(addresses[1]);
    const Source& source = *tile.at<const Source>(addresses[2]);
    const std::byte* rows[S::samples];
    locate_samples(source, tile, element_bytes, rows);
    for (int s = 0; s < S::samples; ++s) {
      const Index number = numbers[RowNumber::offset(0, sample_in_lane(s, tile.live))];
      check_index(number, source.length);
      rows[s] += number * source.row_stride * element_bytes;
    }
    read_rows<S>(rows, source.column_stride, span_of(tile.live),
                 tile.at<typename S::Element>(addresses[0]));
  }
};

template <>
struct KernelFor<Kind::output_row> {
  template <class S, class Row>
    requires(S::samples == 0)
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    const Source& source = *tile.at<const Source>(addresses[0]);
    T* const row = source.sample<T>(tile.first);
    for (int i = 0; i < S::width; ++i) row[i * source.column_stride] = tile.at<T>(addresses[1])[i];
  }

  template <class S, class Row>
    requires(S::samples > 0)
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    constexpr int lanes = simd::lane_count<T>;
    const Source& source = *tile.at<const Source>(addresses[0]);
    const T* from = tile.at<T>(addresses[1]);
    std::byte* rows[S::samples];
    locate_samples(source, tile, sizeof(T), rows);
    int s = 0;
    if constexpr (S::width > 1) {
      for (; source.column_stride == 1 && s + lanes <= tile.live; s += lanes) {
        simd::for_each_register<S::width, T>([&](int first, auto used) FG_INLINE_LAMBDA {
          constexpr int count = decltype(used)::value;
          simd::transpose_block<count, lanes, T>(
              [&](int i)
                  FG_INLINE_LAMBDA { return simd::load(from + (first + i) * S::samples + s); },
              [&](int i, auto row) FG_INLINE_LAMBDA {
                simd::store_first<count>(reinterpret_cast<T*>(rows[s + i]) + first, row);
              });
        });
      }
    }
    for (; s < tile.live; ++s) {
      for (int element = 0; element < S::width; ++element) {
        reinterpret_cast<T*>(rows[s])[element * source.column_stride] =
            from[element * S::samples + s];
      }
    }
  }
};

}  // namespace fg::FG_SET

#endif
