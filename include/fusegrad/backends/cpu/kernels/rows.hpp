// Finds a tile's samples in a view, and moves them number by number. It needs no lanes, so the
// instruction sets share it.
#pragma once

#include <cstddef>
#include <type_traits>

#include "fusegrad/backends/cpu/kernels/tile.hpp"
#include "fusegrad/base/extremes.hpp"
#include "fusegrad/base/source.hpp"

namespace fg::detail {

// The start of each sample in the tile's span.
FG_PER_ISA [[gnu::noinline]] inline void locate_samples(const Source& source, const Tile& tile,
                                                        std::ptrdiff_t element_bytes,
                                                        std::byte** starts) {
  auto* const data = static_cast<std::byte*>(source.data);
  const std::ptrdiff_t stride = source.sample_stride * element_bytes;
  const int live = tile.live;
  if (source.index_bytes == 0) {
    std::byte* start = data + static_cast<std::ptrdiff_t>(tile.first) * stride;
    FG_UNROLL_FOUR
    for (int s = 0; s < live; ++s, start += stride) starts[s] = start;
  } else {
    for (int s = 0; s < live; ++s)
      starts[s] = data + static_cast<std::ptrdiff_t>(source.selected(tile.first + s)) * stride;
  }
  for (int s = live; s < tile.span; ++s) starts[s] = starts[live - 1];
}

// No hardware foresees a selection from data beyond the cache, so this asks for the next tile's
// rows.
FG_PER_ISA [[gnu::noinline]] inline void prefetch_selected(const Source& source, const Tile& tile,
                                                           std::ptrdiff_t element_bytes) {
  const std::ptrdiff_t stride = source.sample_stride * element_bytes;
  const std::ptrdiff_t bytes =
      min_of<std::ptrdiff_t>(tile.sizes->width * element_bytes, 8 * cache_line);
  if (static_cast<std::ptrdiff_t>(source.count) * stride <
      CpuTuning::least_prefetched_selection_bytes)
    return;
  const std::size_t first = tile.first + tile.live,
                    end = min_of(first + tile.live, source.index_count);
  for (std::size_t sample = first; sample < end; ++sample) {
    const std::byte* const row = static_cast<const std::byte*>(source.data) +
                                 static_cast<std::ptrdiff_t>(source.selected(sample)) * stride;
    for (std::ptrdiff_t at = 0; at < bytes; at += cache_line) __builtin_prefetch(row + at, 0, 2);
    __builtin_prefetch(row + bytes - 1, 0, 2);
  }
}

// The same for the row of its sequence that each sample's number chooses.
template <class Number>
FG_PER_ISA [[gnu::noinline]] void locate_rows(const Source& source, const Tile& tile,
                                              std::ptrdiff_t element_bytes, const Number* numbers,
                                              std::byte** starts) {
  locate_samples(source, tile, element_bytes, starts);
  for (int s = 0; s < tile.span; ++s) {
    const Number number = numbers[tile.sizes->operands[0].offset(0, sample_in_lane(s, tile.live))];
    check_index(number, source.length);
    starts[s] += number * source.row_stride * element_bytes;
  }
}

// The same row of sequences that lie evenly apart, which needs no table of their starts.
template <class T>
FG_PER_ISA void read_step(const Source& source, const Tile& tile, Index number, T* to) {
  check_index(number, source.length);
  const T* const row = static_cast<const T*>(source.data) + number * source.row_stride +
                       static_cast<std::ptrdiff_t>(tile.first) * source.sample_stride;
  const std::ptrdiff_t stride = source.sample_stride;
  const int width = tile.sizes->width, span = tile.span;
  for (int element = 0; element < width; ++element, to += tile.sizes->pitch()) {
    const T* from = row + element * source.column_stride;
    FG_UNROLL_FOUR
    for (int s = 0; s < span; ++s, from += stride) to[s] = *from;
  }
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

template <class T>
FG_PER_ISA [[gnu::noinline]] void read_numbers(const std::byte* const* rows,
                                               std::ptrdiff_t column_stride, const Tile& tile,
                                               T* to) {
  const int width = tile.sizes->width, storage = tile.sizes->option, span = tile.span;
  for (int element = 0; element < width; ++element, to += tile.sizes->pitch()) {
    for (int s = 0; s < span; ++s) to[s] = read_any<T>(storage, rows[s], element * column_stride);
  }
}

// The samples from `first` on.
template <class T>
FG_PER_ISA [[gnu::noinline]] void write_numbers(std::byte* const* rows,
                                                std::ptrdiff_t column_stride, const Tile& tile,
                                                int first, const T* from) {
  const int width = tile.sizes->width, live = tile.live;
  for (int element = 0; element < width; ++element, from += tile.sizes->pitch()) {
    for (int s = first; s < live; ++s)
      reinterpret_cast<T*>(rows[s])[element * column_stride] = from[s];
  }
}

}  // namespace fg::detail
