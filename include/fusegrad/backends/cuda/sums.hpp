// Where a block keeps its sums: in shared or global memory, or in its warps' registers.
#pragma once

#include <utility>

#include "fusegrad/backends/cuda/block.hpp"

namespace fg::detail::gpu {

// Each element of a sum belongs to one thread, so only tensor cores need a layout of their own.
struct SumsInBlock {
  static constexpr int side = GpuTuning::fragment_side;

  static constexpr SumLayout for_samples(Kind /*kind*/, const SumSlot& /*slot*/) {
    return SumLayout::dense;
  }

  static constexpr int elements_of(const SumSlot& slot) {
    return slot.layout == SumLayout::blocks
               ? round_up(slot.rows, side) * round_up(slot.columns, side)
               : slot.rows * slot.columns;
  }
};

// A block's sums have a home for each target. A slot for a part of a target, or with padding, has
// memory of its own, as it may overlap another in one stage, and is added to the home at the end.
// What tensor cores add to comes first, and is never in shared memory.
template <int Size, int Targets>
struct BlockSums {
  Sums<Size> layout;
  int homes[Targets + 1];  // `none` where nothing is added
  int far_bytes = 0;
  int home_bytes = 0;
  int bytes = 0;

  constexpr BlockSums(Nodes graph, const int* widths)
      : layout(lay_out_sums<Size>(graph, widths, SumsInBlock{}, GpuTuning::passes)), homes() {
    for (int& home : homes) home = none;
    for (const bool in_far : {true, false}) {
      far_bytes = bytes;
      for (int i = 0; i < layout.count; ++i) {
        const SumSlot& slot = layout.slots[i];
        if (is_far(slot) == in_far && homes[slot.target] == none)
          homes[slot.target] = take(widths[slot.target], slot.type);
      }
      home_bytes = bytes;
      for (int i = 0; i < layout.count; ++i) {
        SumSlot& slot = layout.slots[i];
        const int count = SumsInBlock::elements_of(slot);
        const bool is_whole = count == widths[slot.target] && count == slot.rows * slot.columns;
        if (is_far(slot) == in_far)
          slot.offset = is_whole ? homes[slot.target] : take(count, slot.type);
      }
    }
  }

  constexpr int near_bytes() const { return bytes - far_bytes; }

 private:
  static constexpr bool is_far(const SumSlot& slot) { return slot.layout == SumLayout::blocks; }

  constexpr int take(int count, Type type) {
    return std::exchange(bytes, bytes + round_up(count * size_of(type), shared_alignment));
  }
};

// The fragments of sums that each warp keeps in registers.
template <int Size>
struct HeldSums {
  int first[Size] = {};  // by slot, or `none`
  int count = 0;

  constexpr HeldSums(const Sums<Size>& sums, int warps, int most) {
    for (int i = 0; i < sums.count; ++i) {
      const int each = quotient_up(SumsInBlock::elements_of(sums.slots[i]),
                                   warps * SumsInBlock::side * SumsInBlock::side);
      const bool fits = sums.slots[i].layout == SumLayout::blocks && count + each <= most;
      first[i] = fits ? std::exchange(count, count + each) : none;
    }
  }
};

}  // namespace fg::detail::gpu
