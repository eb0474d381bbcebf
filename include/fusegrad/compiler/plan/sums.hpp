// Lays out the running sums in which a batch's value and gradients are collected.
#pragma once

#include <concepts>

#include "fusegrad/compiler/plan/memory.hpp"

namespace fg::detail {

enum class SumLayout : unsigned char {
  dense,      // as the target itself
  per_lane,   // one partial sum for each lane, which needs no transposes
  quartered,  // a register for each index of the longer side; its quarters each hold the other side
  padded,     // [row][column], with rows padded to whole registers
  transposed,  // [column][row], likewise
  blocks,      // [row][column], as the fragments of a bfloat16 product need it
  factored,    // for each sample, the column and then the row whose product it adds
  gram,        // the normal equations of `columns` parameters
};

// The sums for rows x columns elements of a target, from element `first`.
struct SumSlot {
  int target = 0;
  int first = 0;
  int rows = 1;
  int columns = 1;
  Type type = Type::f32;
  SumLayout layout = SumLayout::dense;
  bool overwrites = false;  // it is the first of its target's slots, and covers all of it
  int offset = 0;           // in bytes
};

// How a back end keeps its sums: the layout for a slot to which each sample of a tile adds a value
// or an outer product, and the number of elements that a slot takes in its layout.
template <class L>
concept SumLayouts = requires(L layouts, SumSlot slot, Kind kind) {
  { layouts.for_samples(kind, slot) } -> std::same_as<SumLayout>;
  { layouts.elements_of(slot) } -> std::same_as<int>;
};

// As one sample would have it.
constexpr SumSlot slot_for(const Node* nodes, const Node& node) {
  SumSlot slot{node.target(), 0, 1, node.width, node.type};
  if (node.kind == Kind::accumulate) {
    slot.first = node.first();
  } else if (node.kind == Kind::accumulate_at) {
    slot.rows = node.rows();
  } else if (node.kind == Kind::accumulate_gram) {
    slot.columns = node.columns();
    slot.layout = SumLayout::gram;
  } else if (node.traits().work == Work::product) {
    slot.rows = node.width / node.columns();
    slot.columns = nodes[node.in[1]].width / node.columns();
    if (node.kind == Kind::accumulate_packed) {
      slot.layout = SumLayout::blocks;
    } else if (node.keeps_factors()) {
      slot.layout = SumLayout::factored;
    }
  }
  return slot;
}

// All the doubles come first, so that two blocks of sums are added in two plain loops.
template <int Size>
struct Sums {
  SumSlot slots[Size];
  int slot_of[Size];  // by node
  int count;
  int double_bytes;
  int bytes;
};

// `target_widths` has the number of elements of each target.
template <int Size>
constexpr Sums<Size> lay_out_sums(Nodes graph, const int* target_widths, SumLayouts auto layouts,
                                  Tuning tuning) {
  Sums<Size> sums{};
  for (const Type type : {Type::f64, Type::f32}) {
    sums.double_bytes = sums.bytes;
    for (int id = 0; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      if (!node.lies(Home::sum) || node.type != type) continue;
      SumSlot slot = slot_for(graph.at, node);
      if (node.level == Level::per_sample && slot.layout == SumLayout::dense)
        slot.layout = layouts.for_samples(node.kind, slot);
      slot.overwrites = slot.rows * slot.columns == target_widths[slot.target];
      int& index = sums.slot_of[id];
      for (; index < sums.count; ++index) {
        const SumSlot& other = sums.slots[index];
        if (other.target != slot.target) continue;
        if (other.first == slot.first && other.rows == slot.rows && other.columns == slot.columns &&
            other.layout == slot.layout && slot.layout != SumLayout::factored) {
          break;
        }
        slot.overwrites = false;
      }
      if (index < sums.count) continue;
      slot.offset = sums.bytes;
      sums.bytes += round_up(layouts.elements_of(slot) * size_of(type), tuning.line_bytes);
      sums.slots[sums.count++] = slot;
    }
  }
  return sums;
}

}  // namespace fg::detail
