// Decides a kernel's tile, and what lives in shared memory: the activations first, then the sums,
// the arriving rows and the weights. What does not fit stays in global memory, where weights at
// least are served by the first cache, with one copy for all blocks.
#pragma once

#include <array>

#include "fusegrad/cuda/block.hpp"
#include "fusegrad/plan/rounded.hpp"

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
  constexpr int staged_bytes() const { return round_up(bytes, shared_alignment); }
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
      : layout(lay_out_sums<Size>(graph, widths, 0)), homes() {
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
        const int count = elements_of(slot, 0, 0);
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

// The squares of sums that each warp keeps in registers.
template <int Size>
struct HeldSums {
  int first[Size] = {};  // by slot, or `none`
  int count = 0;

  constexpr HeldSums(const Sums<Size>& sums, int warps, int most) {
    for (int i = 0; i < sums.count; ++i) {
      const int each =
          quotient_up(elements_of(sums.slots[i], 0, 0), warps * packed_block * packed_block);
      const bool fits = sums.slots[i].layout == SumLayout::blocks && count + each <= most;
      first[i] = fits ? std::exchange(count, count + each) : none;
    }
  }
};

constexpr int pitch_for(int tile) { return tile + 4; }
inline constexpr int largest_tile = 64, smallest_tile = 16;

// Offsets in shared memory, which starts with the Call.
template <int Leaves>
struct Slots {
  int of[Leaves + 1] = {};
  bool used[Leaves + 1] = {};
  int row_bytes[Leaves + 1] = {};  // of a view whose rows can arrive by asynchronous copies
  int all_row_bytes = 0;
  int tapes = sizeof(CallHeader);
  int end = 0;
  int number_bytes = 0;  // of the leaves that are used, as is the next
  int array_bytes = 0;

  constexpr Slots(Nodes graph, const LeafInfo* leaves, int loops) {
    for (int id = 0; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      if (node.kind == Kind::argument) used[node.leaf()] = true;
      const int size = node.option() < 0 ? -node.option() : node.option();
      if (node.kind == Kind::row && size >= 4)
        all_row_bytes += row_bytes[node.leaf()] = node.width * size;
    }
    for (int i = 0; i < Leaves; ++i) {
      of[i] = std::exchange(tapes, tapes + leaves[i].slot_bytes());
      if (used[i] && leaves[i].origin == Origin::number) number_bytes += shared_alignment;
      if (used[i] && leaves[i].origin == Origin::array) array_bytes += leaves[i].staged_bytes();
    }
    end = round_up(tape(loops) + 1, shared_alignment);
  }

  constexpr int tape(int loop) const { return tapes + loop * int{sizeof(TapeSlot)}; }
};

// The bytes that a kernel would like to have in shared memory.
struct Needs {
  int scratch_of_largest;
  int each_sample;
  int urgent;  // beside those two
  int weights;

  constexpr long scratch(int tile) const {
    return 1L * scratch_of_largest * pitch_for(tile) / pitch_for(largest_tile);
  }
  constexpr long but_weights(int tile) const { return scratch(tile) + tile * each_sample + urgent; }
};

struct Footprint {
  int tile;
  int room;
};

// Two blocks on a multiprocessor hide each other's barriers. The system takes 1 KiB for each.
constexpr Footprint choose_footprint(Needs needs, int call_bytes) {
  constexpr int whole = shared_memory_limit(), half = (whole - 1024) / 2;
  for (const int tile : {largest_tile, 32}) {
    if (call_bytes + needs.but_weights(tile) <= half) return {tile, half};
  }
  const int room = whole - call_bytes;
  if (needs.but_weights(largest_tile) + needs.weights <= room) return {largest_tile, whole};
  return {needs.scratch(32) > room && needs.scratch(smallest_tile) <= room ? smallest_tile : 32,
          whole};
}

// Each offset is `none` for what is not in shared memory.
template <int Leaves>
struct SharedLayout {
  int staged[Leaves + 1] = {};
  int inbox[Leaves + 1] = {};
  int scratch = none;
  int sums = none;
  int packed = none;
  int bytes;

  struct Sizes {
    int scratch, sums, packed;
  };

  constexpr SharedLayout(const Slots<Leaves>& slots, const LeafInfo* leaves, Footprint footprint,
                         Sizes sizes)
      : bytes(slots.end) {
    const auto take = [&](int wanted) {
      return wanted > footprint.room - bytes ? none : std::exchange(bytes, bytes + wanted);
    };
    const auto stage = [&](Origin origin) {
      for (int i = 0; i < Leaves; ++i) {
        if (leaves[i].origin == origin)
          staged[i] = slots.used[i] ? take(leaves[i].staged_bytes()) : none;
      }
    };
    stage(Origin::number);
    scratch = take(sizes.scratch);
    sums = take(sizes.sums);
    for (int i = 0; i < Leaves; ++i)
      inbox[i] = slots.row_bytes[i] > 0 ? take(slots.row_bytes[i] * footprint.tile) : none;
    packed = take(sizes.packed);
    stage(Origin::array);
  }
};

template <class Program>
inline constexpr int packed_bytes = 0;
template <RoundsProducts Program>
inline constexpr int packed_bytes<Program> = Program::packed.words * int{sizeof(float)};

// Leaves::table has a LeafInfo for each leaf of the Program. A Narrow plan is for a batch that
// gives each multiprocessor no more than one of the smallest tiles.
template <class Program, class Leaves, bool Narrow = false>
struct Plan : Arranged<Program> {
  using Function = Program;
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

  static constexpr Footprint footprint =
      Narrow ? Footprint{smallest_tile, shared_memory_limit()}
             : choose_footprint({largest.scratch_bytes, slots.all_row_bytes,
                                 sums.near_bytes() + packed_bytes<Program>, slots.array_bytes},
                                slots.end + slots.number_bytes);
  static constexpr int tile = footprint.tile;
  static constexpr int pitch = pitch_for(tile);
  static constexpr auto memory =
      tile == largest_tile ? largest : allocate<size>(graph, fusion, spaces, pitch);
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

  // Where few blocks fit on a multiprocessor, each needs more warps to hide its waits.
  static constexpr int fitting =
      Narrow ? 1 : (shared_memory_limit() + 1024) / (shared.bytes + 1024);
  static constexpr int threads = fitting >= 3 && !RoundsProducts<Program> ? 128 : 256;
  static constexpr int resident = fitting * threads < 512 ? fitting : 512 / threads;

  // A square takes 8 of a thread's registers, of which it has 255 or 128. Loops leave none of 128.
  static constexpr int most_held = resident == 1 ? 16 : loops == 0 ? 6 : 0;
  static constexpr HeldSums<size> held{sums.layout, threads / warp_size, most_held};
};

}  // namespace fg::detail::inline FG_ISA::gpu
