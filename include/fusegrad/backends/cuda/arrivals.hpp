// Brings weights and the next tile's rows into shared memory, while the threads do other work.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fusegrad/backends/cuda/moves.hpp"

namespace fg::detail::gpu {

inline constexpr int widest_copy = 16;

// Until all the thread's copies are there. A barrier must follow before others read them.
struct AwaitCopies {
  template <class B>
  FG_DEVICE static void run(const B& /*block*/) {
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }
};

template <class From, int To>
struct RequestArray {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    constexpr int words = widest_copy / sizeof(Word);
    constexpr int wide = From::aligned ? From::width / words : 0;
    const auto copy = [&](int at, int bytes) {
      __pipeline_memcpy_async(&in_shared<Word>(To) + at, From::data(block) + at, bytes);
    };
    for_strided<wide, B::threads>(thread(), [&](int i) { copy(words * i, widest_copy); });
    for_strided<From::width - words * wide, B::threads>(
        thread(), [&](int i) { copy(words * wide + i, sizeof(Word)); });
  }
};

// A view's rows for one tile, as [sample][element] in its own type, at Offset in shared memory.
template <int Offset, int Width, int Storage>
struct Inbox {
  static constexpr int offset = Offset, width = Width, size = Storage < 0 ? -Storage : Storage;
};

// For the tile that the block takes Ahead turns from now.
template <class View, class To, int Ahead>
struct RequestRows {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    constexpr int size = To::size, width = To::width, together = widest_copy / size;
    const Source& view = source_at<View>(block);
    const TilePlace tile = B::place_from(block.first + Ahead * B::stride());
    const bool is_dense = view.index_bytes == 0 && view.sample_stride == width;
    const auto address = [&](int at) {
      return static_cast<const std::byte*>(view.data) +
             size * position_in(view, tile, at / width, 0, at % width);
    };
    const auto is_wide = [&](const void* from) {
      return view.column_stride == 1 && reinterpret_cast<std::uintptr_t>(from) % widest_copy == 0;
    };
    std::byte* const to = shared_memory() + To::offset;
    const int own = B::threads - 1 - thread();  // The first warps are the busiest.
    constexpr int pieces = B::tile * width / together;
    if (own >= pieces) return;
    if (is_dense && tile.live == B::tile) {
      const auto* const from = static_cast<const std::byte*>(view.data) + tile.first * width * size;
      if (is_wide(from)) {
        return for_strided<pieces, B::threads>(own, [&](int i) {
          __pipeline_memcpy_async(to + i * widest_copy, from + i * widest_copy, widest_copy);
        });
      }
    }
    const int count = tile.live * width;
    FG_DEVICE_UNROLL(1)
    for (int first = together * own; first < count; first += together * B::threads) {
      const std::byte* const from = address(first);
      if (first + together <= count && (is_dense || first % width + together <= width) &&
          is_wide(from)) {
        __pipeline_memcpy_async(to + size * first, from, widest_copy);
        continue;
      }
      FG_DEVICE_UNROLL(1)
      for (int at = first; at < first + together && at < count; ++at)
        __pipeline_memcpy_async(to + size * at, address(at), size);
    }
  }
};

// It stands in for the stage that reads rows from their view.
template <class S, class Out, class From>
struct Unload {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out, true>(block, [&](int i, int sample) {
      const int row = sample_in_lane(sample, block.live);
      return read_stored<S::storage, typename S::Element>(shared_memory() + From::offset,
                                                          row * S::width + i);
    });
  }
};

}  // namespace fg::detail::gpu
