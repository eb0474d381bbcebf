// Kernels that keep each step of a loop: in a table of the graph, or in the caller's memory.
#if defined(FG_KERNELS_TRAJECTORY_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_TRAJECTORY_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_TRAJECTORY_HPP
#endif

#include "fusegrad/backends/cpu/kernels/rearrange.hpp"
#include "fusegrad/backends/cpu/kernels/transfer.hpp"
#include "fusegrad/compiler/ops/kernel_error.hpp"

namespace fg::FG_SET {

template <>
struct KernelFor<Kind::record> {
  template <class S, class Table, class Row, class Step>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    const Index step = *tile.at<Index>(addresses[3]);
    check_index(step, S::width / Row::width);
    copy_elements<Row::width>(tile.at<T>(addresses[0]) + step * Row::width,
                              tile.at<T>(addresses[2]));
  }

  static constexpr int variants = 1;

  template <class T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    const ValueSize row = tile.sizes->operands[1];
    const std::ptrdiff_t count = row.offset(row.width, 0);
    const Index step = *tile.at<Index>(addresses[3]);
    check_index(step, tile.sizes->width / row.width);
    copy_elements(tile.at<T>(addresses[0]) + step * count, tile.at<T>(addresses[2]), count);
  }
};

template <>
struct KernelFor<Kind::output_length> {
  static constexpr int variants = 1;

  template <class T, int Variant>
  FG_INLINE static void run_any(const Tile& tile, const Address* addresses) {
    const Index steps = *tile.at<Index>(addresses[1]);
    if (tile.sizes->columns == 0) {
      const std::size_t length = tile.at<const Source>(addresses[0])->length;
      if (static_cast<std::size_t>(steps) != length) refuse(KernelError::trajectory, steps, length);
    } else if (steps > 0) {  // The loop itself refuses a negative count.
      check_step_count(steps);
      GrowingTable& out = *tile.at<GrowingTable>(addresses[0]);
      out.values = out.resize(out.table, static_cast<std::size_t>(steps), tile.sizes->columns);
    }
  }
};

template <>
struct KernelFor<Kind::output_step> {
  static constexpr int variants = 1;

  template <class T, int Variant>
  FG_INLINE static void run_any(const Tile& tile, const Address* addresses) {
    const ValueSize row = tile.sizes->operands[0];
    const T* const from = tile.at<T>(addresses[1]);
    const Index step = *tile.at<Index>(addresses[2]);
    if (tile.sizes->columns != 0) {
      T* const to = static_cast<T*>(tile.at<GrowingTable>(addresses[0])->values) + step * row.width;
      for (int i = 0; i < row.width; ++i) to[i] = from[i];
      return;
    }
    const Source& source = *tile.at<const Source>(addresses[0]);
    for (int s = 0; s < tile.live; ++s) {
      T* const to = source.sample<T>(tile.first + s) + step * source.row_stride;
      for (int i = 0; i < row.width; ++i) to[i * source.column_stride] = from[row.offset(i, s)];
    }
  }
};

}  // namespace fg::FG_SET

#endif
