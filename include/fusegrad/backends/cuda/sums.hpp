// Where a block keeps its sums: in shared or global memory, or in its warps' registers.
#pragma once

#include <utility>

#include "fusegrad/backends/cuda/block.hpp"

namespace fg::detail::gpu {

// A sum of the samples' values lies as [element][part], with a part for each smallest tile, so that
// several warps can share an element.
struct SumsInBlock {
  int parts;

  constexpr SumLayout for_samples(Kind kind, const SumSlot& /*slot*/) const {
    return kind == Kind::accumulate && parts > 1 ? SumLayout::per_lane : SumLayout::dense;
  }

  constexpr int parts_of(const SumSlot& slot) const {
    return slot.layout == SumLayout::per_lane ? parts : 1;
  }

  constexpr int elements_of(const SumSlot& slot) const {
    return slot.rows * slot.columns * parts_of(slot);
  }
};

// A block's sums have a home for each target. A slot for a piece of a target, or in parts, has
// memory of its own, as it may overlap another in one stage, and is added to the home at the end.
// What tensor cores add to comes first, and is never in shared memory.
template <int Size, int Targets>
struct BlockSums : SumsInBlock {
  Sums<Size> layout;
  int homes[Targets + 1];  // `none` where nothing is added
  int far_bytes = 0;
  int home_bytes = 0;
  int bytes = 0;

  constexpr BlockSums(Nodes graph, const int* widths, SumsInBlock layouts)
      : SumsInBlock(layouts),
        layout(lay_out_sums<Size>(graph, widths, layouts, GpuTuning::passes)),
        homes() {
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
        const bool is_whole =
            slot.rows * slot.columns == widths[slot.target] && parts_of(slot) == 1;
        if (is_far(slot) == in_far)
          slot.offset = is_whole ? homes[slot.target] : take(elements_of(slot), slot.type);
      }
    }
  }

  constexpr int near_bytes() const { return bytes - far_bytes; }

  // Whether a later slot has the same target.
  constexpr bool has_later(int slot) const {
    for (int i = slot + 1; i < layout.count; ++i) {
      if (layout.slots[i].target == layout.slots[slot].target) return true;
    }
    return false;
  }

 private:
  static constexpr bool is_far(const SumSlot& slot) { return slot.layout == SumLayout::blocks; }

  constexpr int take(int count, Type type) {
    return std::exchange(bytes, bytes + round_up(count * size_of(type), shared_alignment));
  }
};

// The fragments of sums that a block keeps in registers. They are dealt to its warps in turn.
template <int Size>
struct HeldSums {
  int first[Size] = {};  // by slot, or `none`
  int each = 0;          // the most that a warp has

  constexpr HeldSums(const Sums<Size>& sums, int warps, int most) {
    int count = 0;
    for (int i = 0; i < sums.count; ++i) {
      const SumSlot& slot = sums.slots[i];
      const int own = quotient_up(slot.rows, side) * quotient_up(slot.columns, side);
      const bool fits = slot.layout == SumLayout::blocks && count + own <= most * warps;
      first[i] = fits ? std::exchange(count, count + own) : none;
    }
    each = quotient_up(count, warps);
  }
};

}  // namespace fg::detail::gpu
