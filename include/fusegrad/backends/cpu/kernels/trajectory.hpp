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
    constexpr int count = Row::width * samples_or_one<Row>;
    const Index step = *tile.at<Index>(addresses[3]);
    copy_elements<count>(tile.at<T>(addresses[0]) + step * count, tile.at<T>(addresses[2]));
  }
};

// One sample's trajectory goes into a table, which is sized through this.
struct GrowingTable {
  void* table = nullptr;
  void* (*resize)(void* table, std::size_t rows, std::size_t cols) = nullptr;
  void* values = nullptr;
};

template <>
struct KernelFor<Kind::output_length> {
  template <class S, class Steps>
  static void run(const Tile& tile, const Address* addresses) {
    const Index steps = *tile.at<Index>(addresses[1]);
    if constexpr (S::columns == 0) {
      const std::size_t length = tile.at<const Source>(addresses[0])->length;
      if (static_cast<std::size_t>(steps) != length) refuse(KernelError::trajectory, steps, length);
    } else if (steps > 0) {  // The loop itself refuses a negative count.
      check_step_count(steps);
      GrowingTable& out = *tile.at<GrowingTable>(addresses[0]);
      out.values = out.resize(out.table, static_cast<std::size_t>(steps), S::columns);
    }
  }
};

template <>
struct KernelFor<Kind::output_step> {
  template <class S, class Row, class Step>
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    const T* from = tile.at<T>(addresses[1]);
    const Index step = *tile.at<Index>(addresses[2]);
    if constexpr (S::columns != 0) {
      T* values = static_cast<T*>(tile.at<GrowingTable>(addresses[0])->values);
      copy_elements<S::width>(values + step * S::width, from);
    } else {
      const Source& source = *tile.at<const Source>(addresses[0]);
      for (int s = 0; s < tile.live; ++s) {
        T* row = source.sample<T>(tile.first + s) + step * source.row_stride;
        for (int i = 0; i < S::width; ++i) row[i * source.column_stride] = from[Row::offset(i, s)];
      }
    }
  }
};

}  // namespace fg::FG_SET

#endif
