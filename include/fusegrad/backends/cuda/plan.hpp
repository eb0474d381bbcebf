// Plans a program's memory and code for a block, and chooses the block's threads.
#pragma once

#include "fusegrad/backends/cuda/phases.hpp"
#include "fusegrad/backends/cuda/shared_layout.hpp"
#include "fusegrad/backends/cuda/sums.hpp"
#include "fusegrad/compiler/plan/rounded.hpp"

namespace fg::detail::gpu {

template <class Program, class Passes = Arranged<Program, GpuTuning::passes>>
inline constexpr auto phased = in_phases(Passes::graph, Passes::fusion);

// Leaves::table has a LeafInfo for each leaf of the Program. A Narrow plan is for a batch that
// gives each multiprocessor no more than one of the smallest tiles.
template <class Program, class Leaves, bool Narrow = false>
struct Plan : Arranged<Program, GpuTuning::passes> {
  using Function = Program;
  using Arranged<Program, GpuTuning::passes>::graph;
  using Arranged<Program, GpuTuning::passes>::size;
  static constexpr const auto& fusion = phased<Program>;
  static constexpr Spaces spaces = Program::spaces;
  static constexpr const auto& leaves = Leaves::table;

  static constexpr auto largest =
      allocate<size>(graph, fusion, spaces, pitch_for(largest_tile), GpuTuning::passes);
  static constexpr int loops = largest.loops;
  static constexpr Slots<spaces.leaves> slots{graph, leaves.data(), loops};
  static_assert(slots.end + slots.number_bytes <= shared_memory_limit() / 2,
                "fg: small values go to the GPU with each call, but these are too large; move "
                "them there once, with fg::to_device(gpu, values)");
  static constexpr int parts = Narrow ? 1 : largest_tile / smallest_tile;
  static constexpr BlockSums<size, spaces.targets> sums{
      graph, Program::target_widths.data(), {parts}};

  static constexpr Footprint footprint =
      Narrow ? Footprint{smallest_tile, shared_memory_limit()}
             : choose_footprint({largest.scratch_bytes, slots.all_row_bytes,
                                 sums.near_bytes() + packed_bytes<Program>, slots.array_bytes},
                                slots.end + slots.number_bytes);
  static constexpr int tile = footprint.tile;
  static constexpr int pitch = pitch_for(tile);
  static constexpr auto memory =
      tile == largest_tile ? largest
                           : allocate<size>(graph, fusion, spaces, pitch, GpuTuning::passes);
  static constexpr auto code = emit<fusion.count, most_instructions(graph)>(
      graph, fusion, memory.of, {spaces, sums.layout.slots, sums.layout.slot_of, false});
  static constexpr SharedLayout<spaces.leaves> shared{
      slots,
      leaves.data(),
      footprint,
      {memory.scratch_bytes, sums.near_bytes(), packed_bytes<Program>}};

  // A block's global memory: its sums; unless they are shared, its scratch memory and its rounded
  // matrices; and its tapes.
  static constexpr int global_scratch = whole_lines(sums.bytes);
  static constexpr int global_packed =
      global_scratch + (shared.scratch == none ? memory.scratch_bytes : 0);
  static constexpr int global_tapes =
      global_packed + (shared.packed == none ? whole_lines(packed_bytes<Program>) : 0);

  static constexpr int fitting = Narrow
                                     ? 1
                                     : (shared_memory_limit() + GpuTuning::reserved_shared_bytes) /
                                           (shared.bytes + GpuTuning::reserved_shared_bytes);
  static constexpr int threads = fitting >= GpuTuning::many_blocks && !RoundsProducts<Program>
                                     ? GpuTuning::few_threads
                                     : GpuTuning::many_threads;
  static constexpr int most_resident = GpuTuning::most_resident_threads / threads;
  static constexpr int resident = fitting < most_resident ? fitting : most_resident;

  static constexpr WarpRanges<fusion.count> teams{graph, fusion, threads / warp_size};
  static constexpr HeldSums<size> held{
      sums.layout, threads / warp_size,
      resident == 1 ? GpuTuning::most_held : GpuTuning::held_among_blocks};
};

}  // namespace fg::detail::gpu
