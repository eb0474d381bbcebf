// A lowered function as plain tables. What runs it is not a template, and so is compiled once.
#pragma once

#include <span>

#include "fusegrad/cpu/collect.hpp"
#include "fusegrad/cpu/kernel.hpp"

namespace fg::detail::inline FG_ISA {

// A kernel, or the start of a loop.
struct Stage {
  Kernel kernel = nullptr;
  int first_address = 0;
  int body_end = 0;  // for a loop, as is the rest: the stage that ends it
  int loop_number = 0;
  int frame_bytes = 0;
  int repeated_by = none;  // the stage of an enclosing loop, at each step of which it runs alike
  bool reversed = false;
  bool has_reversal = false;
  bool keeps_earlier_runs = false;  // an enclosing loop will be reversed, and needs them all
};

struct Collection {
  Collector collector = nullptr;
  int target = 0;
  int target_offset = 0;  // in bytes, as is the next
  int sums_offset = 0;
};

struct Executable {
  const Stage* stages = nullptr;
  const Address* addresses = nullptr;
  std::span<const Collection> collections;
  std::span<const int> cleared_targets;  // those that no collection overwrites
  int stage_count = 0;
  int first_tile_stage = 0;  // the stages before it run once per call
  Spaces spaces;
  int loops = 0;
  int tile = 0;
  int scratch_bytes = 0;
  int double_sum_bytes = 0;
  int sum_bytes = 0;
};

}  // namespace fg::detail::inline FG_ISA
