// Runs a pass block by block. The kernel sees contiguous memory: an array itself where a block of
// it is contiguous, and otherwise a buffer that stays in the cache.
#pragma once

#include <algorithm>
#include <cstddef>
#include <new>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/language/arrays/pass.hpp"

namespace fg::detail {

inline constexpr std::size_t block_elements = 512;
inline constexpr std::size_t least_prefetched_bytes = 1 << 20;

template <class T>
struct ArrayKernel {
  void (*run)(T* const* bases, const Stretch& stretch) = nullptr;
  std::size_t scratch_slots = 0;  // arrays of `pitch` elements, for what passes between its loops
  bool fused = true;              // otherwise, a block is the whole pass
  const BlockKernels<T>& blocks;
};

template <class T>
class FG_PER_ISA Walk {
 public:
  Walk(const Pass<T>& pass, const ArrayKernel<T>& kernel, const Team& team)
      : pass_(pass), ports_(pass.ports()), kernel_(kernel), team_(team) {}

  [[gnu::noinline]] void run() {
    const KernelFloatMode mode;
    for (const Port<T>& port : ports_) {
      if (!port.is_output() || !port.walks() || !port.fresh || !is_reduced(port)) continue;
      for_each_element(port, [&](T& element) { element = cpu::neutral_for<T>(port.merge); });
    }
    if (pass_.size() > 0) run_chunks();
    for (const Port<T>& port : ports_) {
      if (port.divisor != 1) for_each_element(port, [&](T& element) { element /= port.divisor; });
    }
  }

 private:
  // A port within one chunk.
  struct Cursor : Port<T> {
    T* buffer = nullptr;
    int next_summand = none;
    bool contiguous = false;  // each block of the array is
    bool direct = false;      // the kernel uses the array itself
    bool constant = false;    // every block has the same elements
    bool single = false;      // an output of one element, which is `total` until the end
    double total = 0;
  };

  void for_each_element(const Port<T>& port, auto change) const {
    const Box own = pass_.box_of(port);
    const Block all{{}, own[0] * own[1] * own[2], own[3]};
    cpu::for_each_row(all, own, port.strides, [&](std::ptrdiff_t row, std::size_t /*at*/) {
      for (std::size_t i = 0; i < own[3]; ++i, row += port.strides[3]) change(port.data[row]);
    });
  }

  void run_chunks() {
    const std::size_t chunks = pass_.chunks();
    const std::size_t shares = (std::min)(team_.size, chunks);
    const Workspaces workspaces;
    Workspace* const all = workspaces.get(shares + 1, 0);
    partial_size_ = chunks == 1 ? 0 : pass_.partial_size(pass_.split_axis());
    partials_ =
        reinterpret_cast<T*>(all[shares].memory.reserve(chunks * partial_size_ * sizeof(T)));
    team_.for_each_share(shares, [&](std::size_t share) {
      const KernelFloatMode helpers_mode;
      for (std::size_t chunk = chunks * share / shares; chunk < chunks * (share + 1) / shares;
           ++chunk) {
        run_chunk(chunk, all[share].memory);
      }
    });
    if (partial_size_ > 0) merge_partials();
  }

  bool is_reduced(const Port<T>& port) const {
    const auto repeats = [&](int axis) {
      return port.strides[axis] == 0 && pass_.box()[axis] != 1;
    };
    return repeats(3) || repeats(2) || repeats(1) || repeats(0);
  }

  std::size_t partial_size(const Port<T>& port) const {
    return partial_size_ == 0 ? 0 : pass_.partial_size(port, pass_.split_axis());
  }

  // Cuts of the last axis fall on cache lines, so that threads share none.
  std::size_t start_of(std::size_t chunk) const {
    const int axis = pass_.split_axis();
    if (chunk == 0 || chunk == pass_.chunks()) return chunk == 0 ? 0 : pass_.box()[axis];
    const std::size_t start = pass_.box()[axis] * chunk / pass_.chunks();
    return axis == most_axes - 1 ? start / 16 * 16 : start;
  }

  void aim(Cursor& cursor, std::size_t chunk, T*& partial, const Box& box,
           const Block& block) const {
    if (const std::size_t size = partial_size(cursor); size > 0) {
      cursor.strides = Layout<T>::row_major(partial, {most_axes, pass_.box_of(cursor)}).strides;
      cursor.data = std::exchange(partial, partial + size);
      std::fill_n(cursor.data, size, cpu::neutral_for<T>(cursor.merge));
      cursor.fresh = false;
    } else {
      cursor.fresh = cursor.fresh && !is_reduced(cursor);
      cursor.data +=
          static_cast<std::ptrdiff_t>(start_of(chunk)) * cursor.strides[pass_.split_axis()];
    }
    const Strides& strides = cursor.strides;
    bool contiguous = box[3] == 1 || strides[3] == 1;
    auto dense = static_cast<std::ptrdiff_t>(box[3]);
    for (int axis = 2; axis >= 0 && block.rows > 1;
         dense *= static_cast<std::ptrdiff_t>(box[axis--])) {
      contiguous = contiguous && (box[axis] == 1 || strides[axis] == dense);
    }
    const bool one_row = strides[0] == 0 && strides[1] == 0 && strides[2] == 0;
    cursor.contiguous = contiguous;
    cursor.direct = contiguous && (cursor.role == PortRole::input || cursor.fresh);
    cursor.constant = one_row && (strides[3] == 0 || block.length == box[3]);
    cursor.single = cursor.is_output() && !cursor.fresh && one_row && strides[3] == 0;
    if (cursor.single) cursor.total = *cursor.data;
  }

  void run_chunk(std::size_t chunk, Arena& memory) const {
    Box box = pass_.box();
    box[pass_.split_axis()] = start_of(chunk + 1) - start_of(chunk);
    const std::size_t rows = box[0] * box[1] * box[2];
    const std::size_t most = kernel_.fused ? block_elements : rows * box[3];
    Block block{{}, 1, (std::min)(box[3], most)};
    if (!kernel_.fused || box[3] < block_elements / 4) block.rows = (std::min)(rows, most / box[3]);

    const std::size_t count = ports_.size();
    const std::size_t pitch =
        (block.size() + 15) / 16 * 16 + 16;  // never a multiple of a page apart
    const auto table_bytes = static_cast<std::size_t>(
        whole_lines(static_cast<int>(count * (sizeof(Cursor) + sizeof(T*)))));
    std::size_t buffers = kernel_.scratch_slots;
    for (const Port<T>& port : ports_) buffers += port.needs_buffer() ? 1 : 0;
    std::byte* const table = memory.reserve(table_bytes + buffers * pitch * sizeof(T));
    auto* const cursors = reinterpret_cast<Cursor*>(table);
    T** const bases = reinterpret_cast<T**>(cursors + count);
    T* free = reinterpret_cast<T*>(table + table_bytes);
    T* partial = partials_ + chunk * partial_size_;
    for (std::size_t i = 0; i < count; ++i) {
      Cursor& cursor = *new (cursors + i) Cursor{ports_[i]};
      bases[i] = cursor.data;
      if (cursor.walks()) aim(cursor, chunk, partial, box, block);
      if (cursor.needs_buffer()) bases[i] = cursor.buffer = std::exchange(free, free + pitch);
      if (!cursor.is_summand()) continue;
      Cursor& first = cursors[cursor.same_as];
      cursor.next_summand = std::exchange(first.next_summand, static_cast<int>(i));
      first.direct = false;
    }
    bases[Spaces::scratch] = free;

    const std::size_t longest = block.length;
    for (std::size_t row = 0; row < rows; row += block.rows, block.skip_rows(box, block.rows)) {
      block.rows = (std::min)(block.rows, rows - row);
      for (block.at[3] = 0; block.at[3] < box[3]; block.at[3] += longest) {
        block.length = (std::min)(longest, box[3] - block.at[3]);
        run_block({cursors, count}, bases, box, block, pitch, row == 0 && block.at[3] == 0);
      }
    }
    for (const Cursor& cursor : std::span(cursors, count)) {
      if (cursor.single) *cursor.data = static_cast<T>(cursor.total);
    }
  }

  void run_block(std::span<Cursor> cursors, T** bases, const Box& box, const Block& block,
                 std::size_t pitch, bool first) const {
    const std::size_t size = block.size();
    // The processor's own prefetching falls behind a kernel that computes much.
    constexpr std::size_t most_prefetched = 12;
    const void* upcoming[most_prefetched];
    std::size_t streams = 0;
    const bool prefetches = pass_.size() * sizeof(T) >= least_prefetched_bytes;
    for (std::size_t i = 0; i < cursors.size(); ++i) {
      const Cursor& cursor = cursors[i];
      if (cursor.same_as != none && !cursor.is_output()) bases[i] = bases[cursor.same_as];
      if (!cursor.walks()) continue;
      if (cursor.contiguous) {
        T* const own = cursor.data + block.offset(cursor.strides);
        if (cursor.direct) bases[i] = own;
        if (prefetches && streams < most_prefetched) upcoming[streams++] = own + size;
      } else if (cursor.role == PortRole::input && (first || !cursor.constant)) {
        kernel_.blocks.gather(cursor.data, cursor.strides, box, block, cursor.buffer);
      }
    }
    run_kernel(bases, {0, size, pitch, upcoming, streams});
    for (Cursor& cursor : cursors) {
      if (cursor.is_output() && cursor.walks() && !cursor.direct)
        deliver(cursor, cursors, box, block);
    }
  }

  // Takes an output's block from the buffers to its array.
  void deliver(Cursor& cursor, std::span<const Cursor> cursors, const Box& box,
               const Block& block) const {
    const std::size_t size = block.size();
    for (int next = cursor.next_summand; next != none;) {
      const auto take = [&] {
        return next == none ? nullptr
                            : cursors[std::exchange(next, cursors[next].next_summand)].buffer;
      };
      const T* second = take();
      const T* third = take();
      const bool finishes = next == none && cursor.contiguous && cursor.fresh;
      kernel_.blocks.add(finishes ? cursor.data + block.offset(cursor.strides) : cursor.buffer,
                         cursor.buffer, second, third, size);
      if (finishes) return;
    }
    if (cursor.single) {
      cursor.total = kernel_.blocks.fold(cursor.merge, cursor.total, cursor.buffer, size);
    } else if (cursor.constant && !cursor.fresh && block.rows > 1) {
      // Many short rows meet in one. Merged in halves, they lose less to rounding.
      for (std::size_t rows = block.rows; rows > 1; rows -= rows / 2) {
        const std::size_t half = rows / 2 * block.length;
        kernel_.blocks.merge(cursor.merge, cursor.buffer + (rows - rows / 2) * block.length,
                             {{1, 1, 1, half}}, {{}, 1, half}, cursor.buffer, {{0, 0, 0, 1}});
      }
      kernel_.blocks.merge(cursor.merge, cursor.buffer, box, {{}, 1, block.length}, cursor.data,
                           cursor.strides);
    } else {
      kernel_.blocks.merge(cursor.fresh ? Merge::replace : cursor.merge, cursor.buffer, box, block,
                           cursor.data, cursor.strides);
    }
  }

  // Without fusion there is one block, and the threads share that.
  void run_kernel(T* const* bases, const Stretch& stretch) const {
    if (kernel_.fused) return kernel_.run(bases, stretch);
    const std::size_t size = stretch.end;
    const std::size_t shares = std::clamp<std::size_t>(size / block_elements, 1, team_.size);
    team_.for_each_share(shares, [&](std::size_t share) {
      const KernelFloatMode mode;
      const auto start = [&](std::size_t i) {
        return i == shares ? size : size * i / shares / 16 * 16;
      };
      kernel_.run(bases, {start(share), start(share + 1), stretch.pitch});
    });
  }

  void merge_partials() const {
    const T* partial = partials_;
    for (std::size_t chunk = 0; chunk < pass_.chunks(); ++chunk) {
      for (const Port<T>& port : ports_) {
        if (partial_size(port) == 0) continue;
        const Box own = pass_.box_of(port);
        kernel_.blocks.merge(port.merge, partial, own, {{}, own[0] * own[1] * own[2], own[3]},
                             port.data, port.strides);
        partial += partial_size(port);
      }
    }
  }

  const Pass<T>& pass_;
  std::span<const Port<T>> ports_;
  ArrayKernel<T> kernel_;
  Team team_;
  T* partials_ = nullptr;
  std::size_t partial_size_ = 0;  // of each chunk
};

}  // namespace fg::detail
