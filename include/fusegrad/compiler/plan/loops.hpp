// What every back end must know of a loop, and of its tape.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "fusegrad/base/limits.hpp"
#include "fusegrad/compiler/plan/memory.hpp"

namespace fg::detail {

// Of the kernel that starts a loop. For any other all is 0; g++ 12 loses other defaults in a
// constant std::array.
struct LoopPlan {
  int body_end = 0;  // the kernel that ends it
  int loop_number = 0;
  int frame_bytes = 0;
  int repeated_by = 0;  // the kernel of an enclosing loop that runs it alike at each step, or none
  bool reversed = false;
  bool stops = false;  // it, or the loop that it reverses, may end before its count
  bool has_reversal = false;
  bool keeps_earlier_runs = false;  // an enclosing loop will be reversed, and needs them all
};

// `loops` is indexed by kernel.
constexpr void describe_loops(Nodes graph, FusionView fusion, const Placement* places,
                              LoopPlan* loops) {
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].kind != Kind::end_loop) continue;
    const int loop = graph.at[id].in[0];
    LoopPlan& own = loops[fusion.group_of[loop]];
    own.body_end = fusion.group_of[id];
    own.reversed = graph.at[loop].is_reversed_loop();
    const int forward = own.reversed ? graph.at[loop].in[0] : loop;
    if (own.reversed) loops[fusion.group_of[forward]].has_reversal = true;
    own.stops = graph.at[forward].loop_kind() == stopping_loop;
    own.loop_number = places[forward].loop_number;
    own.frame_bytes = places[forward].frame_bytes;
    own.keeps_earlier_runs = places[forward].address.space != Spaces::scratch;
    const bool repeats =
        own.keeps_earlier_runs && !own.stops && graph.at[graph.at[forward].in[0]].scope == none;
    own.repeated_by = repeats ? fusion.group_of[graph.at[forward].scope] : none;
  }
}

template <class P>
inline constexpr auto loops_of = [] {
  std::array<LoopPlan, P::fusion.count> loops{};
  describe_loops(P::graph, P::fusion, P::memory.of, loops.data());
  return loops;
}();

// The value of a loop node.
struct LoopState {
  Index step;
  Index tape_offset;
  Index count;
};

// `steps` includes those of a loop's earlier runs that are kept.
inline void check_differentiated_steps(Index steps) {
  if (steps <= most_differentiated_steps) return;
  fail("a scan of ", steps, " steps is too long to differentiate: the limit is 10^8, with nested ",
       "scans counted together, so as not to run out of memory; use fg::checkpointed_scan");
}

// The size of a tape that has `kept` bytes, after so many more steps.
inline std::size_t tape_bytes(std::size_t kept, Index steps, int frame_bytes) {
  steps += static_cast<Index>(kept) / frame_bytes;
  check_differentiated_steps(steps);
  if (steps > PTRDIFF_MAX / 4 / frame_bytes) fail("out of memory for a scan's tape");
  return static_cast<std::size_t>(steps * frame_bytes);
}

}  // namespace fg::detail
