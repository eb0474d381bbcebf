// Decides a kernel's tile, and what lives in shared memory: the activations first, then the sums,
// the arriving rows and the weights. What does not fit stays in global memory, where weights at
// least are served by the L1 cache, with one copy for all blocks.
#pragma once

#include <utility>

#include "fusegrad/backends/cuda/block.hpp"

namespace fg::detail::gpu {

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

constexpr int pitch_for(int tile) { return tile + 4; }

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
      if (node.kind != Kind::row) continue;
      const int size = node.storage() < 0 ? -node.storage() : node.storage();
      if (size >= 4) all_row_bytes += row_bytes[node.leaf()] = node.width * size;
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
  constexpr int whole = shared_memory_limit(),
                half = (whole - GpuTuning::reserved_shared_bytes) / 2;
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

}  // namespace fg::detail::gpu
