// A lowered function as plain tables. What runs it is not a template, and so is compiled once.
#pragma once

#include <cstring>
#include <span>

#include "fusegrad/backends/cpu/kernels/tile.hpp"
#include "fusegrad/backends/cpu/runtime/workspace.hpp"
#include "fusegrad/compiler/plan/loops.hpp"

namespace fg::detail {

// A kernel, or the start of a loop.
struct Stage : LoopPlan {
  Kernel kernel = nullptr;
  int first_address = 0;
};

struct Collection {
  Collector collector = nullptr;
  int target = 0;
  int target_offset = 0;  // in bytes, as is the next
  int sums_offset = 0;
};

// Rounds one matrix of a leaf into the last leaf.
struct Packer {
  void (*pack)(const float* from, float* to) = nullptr;
  int leaf = 0;
  int first = 0;  // in floats, as is the next
  int offset = 0;
};

// Memory that receives the value or a gradient. It is empty where none is wanted.
struct Target {
  std::byte* data = nullptr;
  std::size_t bytes = 0;

  void clear() const {
    if (bytes != 0) std::memset(data, 0, bytes);
  }
};

struct Executable {
  void (*inlined)(const Tile&, Tape*) = nullptr;  // if it has this, it has no stages
  void (*end_chunk)(std::byte* sums) = nullptr;   // for sums that put work off
  const Stage* stages = nullptr;
  const Address* addresses = nullptr;
  std::span<const Collection> collections;
  std::span<const int> cleared_targets;  // those that no collection overwrites
  std::span<const Packer> packers{};
  int packed_bytes = 0;
  int stage_count = 0;
  int first_tile_stage = 0;  // the stages before it run once per call
  Spaces spaces;
  int loops = 0;
  int tile = 0;
  int least_chunk = 0;
  int most_chunks = CpuTuning::most_chunks;
  int scratch_bytes = 0;
  int double_sum_bytes = 0;
  int sum_bytes = 0;
};

}  // namespace fg::detail
