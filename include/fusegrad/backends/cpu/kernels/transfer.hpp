// Moves samples between a view and a tile.
#if defined(FG_KERNELS_TRANSFER_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_TRANSFER_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_TRANSFER_HPP
#endif

#include <cstddef>
#include <type_traits>

#include "fusegrad/backends/cpu/kernels/rearrange.hpp"
#include "fusegrad/backends/cpu/kernels/rows.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"

namespace fg::FG_SET {

// A variant is the count of elements that move together: a block, or fewer if that is the whole
// row. The last block of a longer row overlaps the one before.
inline constexpr int transfer_variants = 4;
template <class T, int Variant>
inline constexpr int moved_together =
    !std::is_floating_point_v<T> || is_fallback ? 1 : min_of(Variant + 1, simd::block_lanes<T>);

template <class T, int Used>
FG_INLINE void read_rows(const std::byte* const* rows, std::ptrdiff_t column_stride,
                         const Tile& tile, T* to) {
  if (Used == 1 || column_stride != 1) return read_numbers(rows, column_stride, tile, to);
  if constexpr (Used > 1) {
    constexpr int lanes = simd::lane_count<T>, block = simd::block_lanes<T>;
    const int width = tile.sizes->width, span = tile.span;
    const std::ptrdiff_t pitch = tile.sizes->samples;
    for (int s = 0; s < span; s += lanes) {
      int done = 0;
      do {
        const int first = Used < block ? 0 : min_of(done, width - Used);
        simd::Lanes<T> square[block];
        FG_UNROLL
        for (int i = 0; i < block; ++i)
          square[i] = simd::Lanes<T>::from(simd::load_blocks<Used, T>(rows + s + i, first));
        simd::transpose_within_blocks(square);
        FG_UNROLL
        for (int i = 0; i < Used; ++i) simd::store(to + (first + i) * pitch + s, square[i]);
      } while (Used == block && (done += Used) < width);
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
    std::byte* rows[CpuTuning::largest_tile];
    locate_samples(source, tile, simd::abs(sizes.option), rows);
    read_rows<T, moved_together<T, Variant>>(rows, source.column_stride, tile, to);
    if (source.index_bytes != 0) prefetch_selected(source, tile, simd::abs(sizes.option));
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
    const Source& source = *tile.at<const Source>(addresses[2]);
    if constexpr (std::is_floating_point_v<T> && Variant == 0) {
      if (tile.sizes->operands[0].samples == 0 && source.index_bytes == 0 && tile.live == tile.span)
        return read_step(source, tile, *tile.at<Index>(addresses[1]), tile.at<T>(addresses[0]));
    }
    std::byte* rows[CpuTuning::largest_tile];
    locate_rows(source, tile, simd::abs(tile.sizes->option), tile.at<Index>(addresses[1]), rows);
    read_rows<T, moved_together<T, Variant>>(rows, source.column_stride, tile,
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
    std::byte* rows[CpuTuning::largest_tile];
    locate_samples(source, tile, sizeof(T), rows);
    int s = 0;
    if constexpr (constexpr int used = moved_together<T, Variant>; used > 1) {
      constexpr int lanes = simd::lane_count<T>, block = simd::block_lanes<T>;
      const int width = tile.sizes->width;
      const std::ptrdiff_t pitch = tile.sizes->samples;
      for (; source.column_stride == 1 && s + lanes <= tile.live; s += lanes) {
        for (int done = 0; done < width; done += used) {
          const int first = min_of(done, width - used);
          simd::Lanes<T> square[block];
          FG_UNROLL
          for (int i = 0; i < block; ++i)
            square[i] = simd::load(from + (first + i % used) * pitch + s);
          simd::transpose_within_blocks(square);
          FG_UNROLL
          for (int i = 0; i < block; ++i)
            simd::store_blocks<used, T>(rows + s + i, first, square[i].raw());
        }
      }
    }
    if (s < tile.live) write_numbers(rows, source.column_stride, tile, s, from);
  }
};

}  // namespace fg::FG_SET

#endif
