// Moves samples between a view and a tile.
#if defined(FG_KERNELS_TRANSFER_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_TRANSFER_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_TRANSFER_HPP
#endif

#include <concepts>
#include <cstddef>
#include <type_traits>

#include "fusegrad/backends/cpu/kernels/rearrange.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"
#include "fusegrad/base/source.hpp"

namespace fg::FG_SET {

// The start of each sample in a tile's span.
template <class T>
FG_INLINE void locate_samples(const Source& source, const Tile& tile, std::ptrdiff_t stride,
                              T** starts) {
  T* const data = static_cast<T*>(source.data);
  if (source.index_bytes == 0) {
    T* start = data + static_cast<std::ptrdiff_t>(tile.first) * stride;
    FG_UNROLL_TWICE
    for (int s = 0; s < tile.live; ++s, start += stride) starts[s] = start;
  } else {
    for (int s = 0; s < tile.live; ++s)
      starts[s] = data + static_cast<std::ptrdiff_t>(source.selected(tile.first + s)) * stride;
  }
  for (int s = tile.live; s < tile.span; ++s) starts[s] = starts[s - 1];
}

// For a storage code that is known only at run time.
template <class T>
FG_INLINE T read_any(int storage, const std::byte* row, std::ptrdiff_t element) {
  switch (std::is_floating_point_v<T> ? 0 : storage) {
    case 1:
      return read_stored<1, T>(row, element);
    case -1:
      return read_stored<-1, T>(row, element);
    case 2:
      return read_stored<2, T>(row, element);
    case -2:
      return read_stored<-2, T>(row, element);
    case 4:
      return read_stored<4, T>(row, element);
    case -4:
      return read_stored<-4, T>(row, element);
    default:
      return read_stored<-8, T>(row, element);
  }
}

// A variant is the count of elements that move together: a block, or fewer if that is the whole
// row. The last block of a longer row overlaps the one before.
inline constexpr int transfer_variants = 4;
template <class T, int Variant>
inline constexpr int moved_together =
    !std::is_floating_point_v<T> ? 1 : min_of(Variant + 1, simd::block_lanes<T>);

template <class T, int Used>
[[gnu::noinline]] void read_rows(const std::byte* const* rows, std::ptrdiff_t column_stride,
                                 const Sizes& sizes, int span, T* to) {
  const int width = sizes.width, storage = sizes.option;
  const std::ptrdiff_t pitch = sizes.pitch();
  if constexpr (Used > 1) {
    if (column_stride == 1) {
      constexpr int lanes = simd::lane_count<T>, block = simd::block_lanes<T>;
      for (int s = 0; s < span; s += lanes) {
        for (int done = 0; done < width; done += Used) {
          const int first = min_of(done, width - Used);
          simd::Lanes<T> square[block];
          FG_UNROLL
          for (int i = 0; i < block; ++i)
            square[i] = simd::Lanes<T>::from(simd::load_blocks<Used, T>(rows + s + i, first));
          simd::transpose_within_blocks(square);
          FG_UNROLL
          for (int i = 0; i < Used; ++i) simd::store(to + (first + i) * pitch + s, square[i]);
        }
      }
      return;
    }
  }
  for (int element = 0; element < width; ++element, to += pitch) {
    for (int s = 0; s < span; ++s) to[s] = read_any<T>(storage, rows[s], element * column_stride);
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
    read_row<S>(*tile.at<const Source>(addresses[1]), tile.first, 0,
                tile.at<typename S::Element>(addresses[0]));
  }

  static constexpr int variants = transfer_variants;

  template <class T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    const Sizes& sizes = *tile.sizes;
    const Source& source = *tile.at<const Source>(addresses[1]);
    T* const to = tile.at<T>(addresses[0]);
    if constexpr (std::is_floating_point_v<T> && Variant == 0) {  // A column is a tile already.
      if (sizes.width == 1 && source.sample_stride == 1 && source.index_bytes == 0 &&
          tile.live == tile.span)
        return copy_elements(to, static_cast<const T*>(source.data) + tile.first, tile.live);
    }
    const std::byte* rows[CpuTuning::largest_tile];
    locate_samples(source, tile, source.sample_stride * simd::abs(sizes.option), rows);
    read_rows<T, moved_together<T, Variant>>(rows, source.column_stride, sizes, tile.span, to);
  }
};

template <>
struct KernelFor<Kind::series_row> {
  template <class S, class RowNumber, class View>
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    const Index number = *tile.at<Index>(addresses[1]);
    const Source& source = *tile.at<const Source>(addresses[2]);
    check_index(number, source.length);
    read_row<S>(source, tile.first, number, tile.at<typename S::Element>(addresses[0]));
  }

  static constexpr int variants = transfer_variants;

  template <class T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    const Sizes& sizes = *tile.sizes;
    const std::ptrdiff_t element_bytes = simd::abs(sizes.option);
    const Index* const numbers = tile.at<Index>(addresses[1]);
    const Source& source = *tile.at<const Source>(addresses[2]);
    const std::byte* rows[CpuTuning::largest_tile];
    locate_samples(source, tile, source.sample_stride * element_bytes, rows);
    for (int s = 0; s < tile.span; ++s) {
      const Index number = numbers[sizes.operands[0].offset(0, sample_in_lane(s, tile.live))];
      check_index(number, source.length);
      rows[s] += number * source.row_stride * element_bytes;
    }
    read_rows<T, moved_together<T, Variant>>(rows, source.column_stride, sizes, tile.span,
                                             tile.at<T>(addresses[0]));
  }
};

template <>
struct KernelFor<Kind::output_row> {
  template <class S, class Row>
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    const Source& source = *tile.at<const Source>(addresses[0]);
    T* const row = source.sample<T>(tile.first);
    for (int i = 0; i < S::width; ++i) row[i * source.column_stride] = tile.at<T>(addresses[1])[i];
  }

  static constexpr int variants = transfer_variants;

  template <class T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    const Source& source = *tile.at<const Source>(addresses[0]);
    const T* const from = tile.at<T>(addresses[1]);
    const int width = tile.sizes->width, live = tile.live;
    const std::ptrdiff_t pitch = tile.sizes->pitch(), column_stride = source.column_stride;
    T* rows[CpuTuning::largest_tile];
    locate_samples(source, tile, source.sample_stride, rows);
    int s = 0;
    if constexpr (constexpr int used = moved_together<T, Variant>; used > 1) {
      constexpr int lanes = simd::lane_count<T>, block = simd::block_lanes<T>;
      for (; column_stride == 1 && s + lanes <= live; s += lanes) {
        for (int done = 0; done < width; done += used) {
          const int first = min_of(done, width - used);
          simd::Lanes<T> square[block];
          FG_UNROLL
          for (int i = 0; i < block; ++i)
            square[i] = simd::load(from + (first + i % used) * pitch + s);
          simd::transpose_within_blocks(square);
          FG_UNROLL
          for (int i = 0; i < block; ++i)
            simd::store_blocks<used>(rows + s + i, first, square[i].raw());
        }
      }
    }
    for (; s < live; ++s) {
      for (int element = 0; element < width; ++element)
        rows[s][element * column_stride] = from[element * pitch + s];
    }
  }
};

}  // namespace fg::FG_SET

#endif
