// Lays out the running sums in which a batch's value and gradients are collected.
#pragma once

#include "fusegrad/compiler/plan/memory.hpp"

namespace fg::detail {

enum class SumLayout : unsigned char {
  dense,      // as the target itself
  per_lane,   // one partial sum for each lane, which needs no transposes
  quartered,  // a register for each index of the longer side; its quarters each hold the other side
  padded,     // [row][column], with rows padded to whole registers
  transposed,  // [column][row], likewise
  blocks,      // [row][column], with both padded to a multiple of `packed_block`
  factored,    // for each sample, the column and then the row whose product it adds
  gram,        // a GramLayout, for `columns` parameters
};

// The side of the square fragments that AMX and tensor cores multiply.
inline constexpr int packed_block = 16;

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

// Transposing an operand costs about as much as four rows of the product.
constexpr SumLayout outer_layout(int rows, int columns, int lanes) {
  const int fewer = rows < columns ? rows : columns;
  if (lanes == 16 && (fewer == 3 || fewer == 4)) return SumLayout::quartered;
  if (fewer == 1 || rows * columns <= 128) return SumLayout::per_lane;
  return (rows + 4) * round_up(columns, lanes) <= (columns + 4) * round_up(rows, lanes)
             ? SumLayout::padded
             : SumLayout::transposed;
}

// The sums of a least-squares problem. A row is a residual's slopes and then the residual, and the
// lower triangle of the sum of each row's outer product is kept.
struct GramLayout {
  int width;  // of a row
  int lanes;
  bool tiled;

  // Narrow rows have a sum for each lane. Wider ones wait in a panel until they make a deep
  // product, for which both the panel and the triangle are cut into strips.
  constexpr bool per_lane() const { return tiled && width <= 16; }
  static constexpr int panel_rows = 32;
  constexpr int strip() const { return 3 * lanes; }
  constexpr int strips() const { return (width + strip() - 1) / strip(); }

  // Where each part starts. The costs come first, one for each lane.
  constexpr int count() const { return lanes; }
  constexpr int waiting() const { return lanes + 1; }
  constexpr int triangle() const { return 2 * lanes; }
  constexpr int panel() const {
    return triangle() + (per_lane() ? packed(width) * lanes : packed(strips()) * strip() * strip());
  }
  constexpr int end() const { return panel() + (per_lane() ? 0 : panel_rows * strips() * strip()); }

  static constexpr int packed(int row, int column = 0) { return row * (row + 1) / 2 + column; }
};

// `samples` is the most that a factored slot must hold.
constexpr int elements_of(const SumSlot& slot, int lanes, int samples) {
  switch (slot.layout) {
    case SumLayout::dense:
      return slot.rows * slot.columns;
    case SumLayout::per_lane:
      return slot.rows * slot.columns * lanes;
    case SumLayout::quartered:
      return (slot.rows < slot.columns ? slot.columns : slot.rows) * lanes;
    case SumLayout::padded:
      return slot.rows * round_up(slot.columns, lanes);
    case SumLayout::transposed:
      return slot.columns * round_up(slot.rows, lanes);
    case SumLayout::blocks:
      return round_up(slot.rows, packed_block) * round_up(slot.columns, packed_block);
    case SumLayout::factored:
      return (slot.rows + slot.columns) * samples;
    case SumLayout::gram:
      return GramLayout{slot.columns + 1, lanes, samples == 0}.end();
  }
  return 0;
}

// With 0 lanes, every slot is dense or in blocks.
constexpr SumSlot slot_for(const Node* nodes, const Node& node, int lanes) {
  const bool per_sample = lanes > 0 && node.level == Level::per_sample;
  SumSlot slot{node.target(), 0, 1, node.width, node.type};
  if (node.kind == Kind::accumulate) {
    slot.first = node.first();
    if (per_sample) slot.layout = SumLayout::per_lane;
  } else if (node.kind == Kind::accumulate_at) {
    slot.rows = node.rows();
  } else if (node.kind == Kind::accumulate_gram) {
    slot.columns = node.columns();
    slot.layout = SumLayout::gram;
  } else if (node.traits().work == Work::product) {
    slot.rows = node.width / node.columns();
    slot.columns = nodes[node.in[1]].width / node.columns();
    if (per_sample) slot.layout = outer_layout(slot.rows, slot.columns, lanes);
    if (node.kind == Kind::accumulate_outer && node.keeps_factors())
      slot.layout = SumLayout::factored;
    if (node.kind == Kind::accumulate_packed) slot.layout = SumLayout::blocks;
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
constexpr Sums<Size> lay_out_sums(Nodes graph, const int* target_widths, int register_bytes,
                                  int most_singly = 0) {
  Sums<Size> sums{};
  for (const Type type : {Type::f64, Type::f32}) {
    sums.double_bytes = sums.bytes;
    const int lanes = register_bytes / size_of(type);
    for (int id = 0; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      if (!node.lies(Home::sum) || node.type != type) continue;
      SumSlot slot = slot_for(graph.at, node, lanes);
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
      sums.bytes += whole_lines(elements_of(slot, lanes, most_singly) * size_of(type));
      sums.slots[sums.count++] = slot;
    }
  }
  return sums;
}

}  // namespace fg::detail
