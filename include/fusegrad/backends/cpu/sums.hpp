// How the processor lays out running sums across its lanes.
#pragma once

#include "fusegrad/backends/cpu/tuning.hpp"
#include "fusegrad/compiler/plan/sums.hpp"

namespace fg::detail {

inline constexpr int packed_block = CpuTuning::fragment_side;

constexpr SumLayout outer_layout(int rows, int columns, int lanes) {
  const int fewer = rows < columns ? rows : columns;
  if (lanes == 16 && (fewer == 3 || fewer == 4)) return SumLayout::quartered;
  if (fewer == 1 || rows * columns <= CpuTuning::most_sums_per_lane) return SumLayout::per_lane;
  const int extra = CpuTuning::rows_per_transpose;
  return (rows + extra) * round_up(columns, lanes) <= (columns + extra) * round_up(rows, lanes)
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
  constexpr bool per_lane() const { return tiled && width <= CpuTuning::most_gram_order_per_lane; }
  static constexpr int panel_rows = CpuTuning::gram_panel_rows;
  constexpr int strip() const { return CpuTuning::gram_strip_registers * lanes; }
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

struct SumsOnLanes {
  int register_bytes;
  int samples;   // the most that run in turn, or 0 in tiles
  bool any_set;  // Narrower registers must be able to keep the same layouts.

  constexpr SumLayout for_samples(Kind kind, const SumSlot& slot) const {
    if (kind == Kind::accumulate_outer)
      return outer_layout(slot.rows, slot.columns,
                          register_bytes / (any_set ? 2 : 1) / size_of(slot.type));
    return kind == Kind::accumulate ? SumLayout::per_lane : SumLayout::dense;
  }

  constexpr int elements_of(const SumSlot& slot) const {
    const int lanes = register_bytes / size_of(slot.type);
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
};

}  // namespace fg::detail
