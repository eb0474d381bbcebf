// Decides a kernel's tile, and what lives in shared memory: the activations first, then the
// weights, then the sums. What does not fit stays in global memory.
#pragma once

#include <array>

#include "fusegrad/cuda/block.hpp"
#include "fusegrad/plan/passes.hpp"

namespace fg::detail::inline FG_ISA::gpu {

// What a leaf's slot in the Call holds.
enum class Origin : unsigned char {
  value,   // the leaf itself: a number, a small array or a view's Source
  array,   // its address on the GPU
  number,  // likewise, of a number that the graph reads as a double or an Index
};

struct LeafInfo {
  Origin origin = Origin::value;
  int bytes = 0;
  bool aligned = false;  // to 16 bytes
  bool is_real = false;  // for a number, as is the next
  bool is_signed = false;

  constexpr int slot_bytes() const { return round_up(origin == Origin::value ? bytes : 8, 8); }
  constexpr int staged_bytes() const { return round_up(bytes, 16); }
};

// A block's sums start with a home for each target. A slot for a part of a target has memory of its
// own, as it may overlap another in one stage, and is added to the home at the end.
template <int Size, int Targets>
struct BlockSums {
  Sums<Size> layout;
  int homes[Targets + 1];  // `none` where nothing is added
  int home_bytes;
  int bytes;

  constexpr BlockSums(Nodes graph, const int* widths)
      : layout(lay_out_sums<Size>(graph, widths, 0)), homes(), home_bytes(0), bytes(0) {
    for (int& home : homes) home = none;
    for (int i = 0; i < layout.count; ++i) {
      const SumSlot& slot = layout.slots[i];
      if (homes[slot.target] == none) homes[slot.target] = take(widths[slot.target], slot.type);
    }
    home_bytes = bytes;
    for (int i = 0; i < layout.count; ++i) {
      SumSlot& slot = layout.slots[i];
      const int count = slot.rows * slot.columns;
      slot.offset = count == widths[slot.target] ? homes[slot.target] : take(count, slot.type);
    }
  }

 private:
  constexpr int take(int count, Type type) {
    return std::exchange(bytes, bytes + round_up(count * size_of(type), 16));
  }
};

constexpr int pitch_for(int tile) { return tile + 4; }
inline constexpr int largest_tile = 64;

// Offsets in shared memory, which starts with the Call.
template <int Leaves>
struct Slots {
  int of[Leaves + 1] = {};
  bool used[Leaves + 1] = {};
  int tapes = sizeof(CallHeader);
  int end = 0;
  int number_bytes = 0;  // of the leaves that are used, as is the next
  int array_bytes = 0;

  constexpr Slots(Nodes graph, const LeafInfo* leaves, int loops) {
    for (int id = 0; id < graph.size; ++id) {
      if (graph.at[id].kind == Kind::argument) used[graph.at[id].leaf()] = true;
    }
    for (int i = 0; i < Leaves; ++i) {
      of[i] = std::exchange(tapes, tapes + leaves[i].slot_bytes());
      if (used[i] && leaves[i].origin == Origin::number) number_bytes += 16;
      if (used[i] && leaves[i].origin == Origin::array) array_bytes += leaves[i].staged_bytes();
    }
    end = round_up(tape(loops) + 1, 16);
  }

  constexpr int tape(int loop) const { return tapes + loop * int{sizeof(TapeSlot)}; }
};

// The largest tile with which everything fits, or else one whose activations do.
constexpr int choose_tile(int scratch_of_largest, int others, int room) {
  const auto scratch = [&](int tile) {
    return 1L * scratch_of_largest * pitch_for(tile) / pitch_for(largest_tile);
  };
  if (scratch(largest_tile) + others <= room) return largest_tile;
  return scratch(32) > room && scratch(16) <= room ? 16 : 32;
}

template <int Leaves>
struct SharedLayout {
  int staged[Leaves + 1] = {};  // `none` for what is not in shared memory, as for the next two
  int scratch = none;
  int sums = none;
  int bytes;

  constexpr SharedLayout(const Slots<Leaves>& slots, const LeafInfo* leaves, int scratch_bytes,
                         int sum_bytes)
      : bytes(slots.end) {
    const auto stage = [&](Origin origin) {
      for (int i = 0; i < Leaves; ++i) {
        if (leaves[i].origin == origin)
          staged[i] = slots.used[i] ? take(leaves[i].staged_bytes()) : none;
      }
    };
    stage(Origin::number);
    scratch = take(scratch_bytes);
    stage(Origin::array);
    sums = take(sum_bytes);
  }

 private:
  constexpr int take(int wanted) {
    return wanted > shared_memory_limit() - bytes ? none : std::exchange(bytes, bytes + wanted);
  }
};

// Leaves::table has a LeafInfo for each leaf of the Program.
template <class Program, class Leaves>
struct Plan : Arranged<Program> {
  using Arranged<Program>::graph;
  using Arranged<Program>::size;
  using Arranged<Program>::fusion;
  static constexpr Spaces spaces = Program::spaces;
  static constexpr const auto& leaves = Leaves::table;

  static constexpr auto largest = allocate<size>(graph, fusion, spaces, pitch_for(largest_tile));
  static constexpr int loops = largest.loops;
  static constexpr Slots<spaces.leaves> slots{graph, leaves.data(), loops};
  static_assert(slots.end + slots.number_bytes <= shared_memory_limit() / 2,
                "fg: small values go to the GPU with each call, but these are too large; move "
                "them there once, with fg::to_device(gpu, values)");
  static constexpr BlockSums<size, spaces.targets> sums{graph, Program::target_widths.data()};

  static constexpr int tile = choose_tile(largest.scratch_bytes, slots.array_bytes + sums.bytes,
                                          shared_memory_limit() - slots.end - slots.number_bytes);
  static constexpr int pitch = pitch_for(tile);
  static constexpr auto memory =
      tile == largest_tile ? largest : allocate<size>(graph, fusion, spaces, pitch);
  static constexpr auto code = emit<fusion.count, most_instructions(graph)>(
      graph, fusion, memory.of, {spaces, sums.layout.slots, sums.layout.slot_of, false});
  static constexpr SharedLayout<spaces.leaves> shared{slots, leaves.data(), memory.scratch_bytes,
                                                      sums.bytes};

  // A block's global memory: its sums, its scratch memory unless that is shared, and its tapes.
  static constexpr int global_scratch =
      whole_lines(shared.sums == none ? sums.bytes : sums.home_bytes);
  static constexpr int global_tapes =
      global_scratch + (shared.scratch == none ? memory.scratch_bytes : 0);

  // Where few blocks fit on a multiprocessor, each needs more warps to hide its waits.
  static constexpr int fitting = shared_memory_limit() / shared.bytes;
  static constexpr int threads = fitting >= 3 ? 128 : 256;
  static constexpr int resident = fitting * threads < 512 ? fitting : 512 / threads;
};

}  // namespace fg::detail::inline FG_ISA::gpu
