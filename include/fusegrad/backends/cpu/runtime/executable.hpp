// A lowered function as plain tables. What runs it is not a template, and so is compiled once.
#pragma once

#include <cstring>

#include "fusegrad/backends/cpu/kernels/tile.hpp"
#include "fusegrad/backends/cpu/runtime/team.hpp"
#include "fusegrad/backends/cpu/runtime/workspace.hpp"
#include "fusegrad/base/span.hpp"
#include "fusegrad/compiler/plan/loops.hpp"

namespace fg::detail {

// A kernel, or the start of a loop.
struct Stage : LoopPlan, Sizes {
  int kernel = 0;  // or none, as for a loop that is not light
  int first_address = 0;

  // For the interpreter.
  int head = 0;  // the kernel that runs first, or none
  int first_step = 0, steps = 0;
  int registers = 0, register_bytes = 0;
};

// An Instruction for the interpreter, whose registers are reused.
struct Step {
  Action action = Action::point;
  bool per_sample = false, is_wide = false;  // of what it loads
  bool copies = false;  // A store comes before its last reader, and may overwrite what it loads.
  short out = 0;
  short in[most_operands] = {};
  short operation = 0;
  short store =
      0;  // An operation may do the work of the store this many steps on, which has it too.
  double literal = 0;
};

struct Collection {
  Collector collector = nullptr;
  SumSlot slot;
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
  // Only the programs that need these two compile them.
  void (*run_loop)(const Tile&, Tape*, int stage) = nullptr;
  void (*pack)(const Executable&, std::byte* const* leaves, std::byte* packed, const Team&,
               std::size_t shares) = nullptr;
  const Stage* stages = nullptr;
  const Kernel* kernels = nullptr;
  const Address* addresses = nullptr;
  const Step* steps = nullptr;  // this and the next two are the interpreter's
  const Operation* operations = nullptr;
  int pool = 0;  // where its registers start in the scratch memory
  Span<Collection> collections{};
  Span<int> cleared_targets;  // those that no collection overwrites
  Span<Packer> packers{};
  int packed_bytes = 0;
  int stage_count = 0;
  int first_tile_stage = 0;  // the stages before it run once per call
  Spaces spaces;
  int loops = 0;
  int tile = 0;
  int lanes = 1;        // of which a tile's span is a multiple
  int least_chunk = 0;  // or 0 if a tile runs a loop, whose steps are taken to outweigh its sums
  int most_chunks = CpuTuning::most_chunks;
  int scratch_bytes = 0;
  int double_sum_bytes = 0;
  int sum_bytes = 0;
};

}  // namespace fg::detail
