// Runs one sample on the calling thread, with its elements across the lanes. It leaves the
// floating-point mode alone, and works on the stack unless a loop needs a tape.
#pragma once

#include "fusegrad/backends/cpu/dispatch/forms.hpp"
#include "fusegrad/backends/cpu/runtime/batch.hpp"

namespace fg::FG_SET {

constexpr bool writes_tape(Span<Placement> places) {
  for (const Placement& place : places) {
    if (place.frame_bytes > 0) return true;
  }
  return false;
}

// Whether it is compiled for AVX2 in place of the translation unit's own set.
template <class Function>
constexpr bool runs_widened() {
  if constexpr (is_fallback && !FG_QUICK && !RoundsProducts<Function>) {
    return gains_by_width(ArrangedForCpu<Function>::graph);
  } else {
    return false;
  }
}

template <class Function>
void run_single(std::byte* const* leaves, const Target* targets) {
  constexpr bool widened = runs_widened<Function>();
  using P = std::conditional_t<interprets_all, QuickPlan<Function>,
                               Planned<Function, widened ? 32 : FG_LANE_BYTES>>;
  have_verified<P>();
  constexpr Spaces spaces = Function::spaces;
  constexpr int scratch_bytes = [] {
    if constexpr (interprets_all || runs_widened<Function>()) return interpreted_scratch_bytes<P>;
    return P::memory.scratch_bytes;
  }();
  constexpr bool on_stack =
      (widened ? P::memory.scratch_bytes : scratch_bytes) <= CpuTuning::most_scratch_on_stack;

  alignas(cache_line) std::byte scratch[on_stack ? scratch_bytes + 1 : 1];
  BaseTable<spaces.frame(P::memory.loops)> bases{{scratch}};
  FG_UNROLL
  for (int i = 0; i < spaces.leaves; ++i) bases.of[Spaces::leaf(i)] = leaves[i];
  FG_UNROLL
  for (int i = 0; i < spaces.targets; ++i) {
    if constexpr (has_kind(P::graph, Kind::accumulate)) targets[i].clear();
    bases.of[spaces.target(i)] = targets[i].data;
  }
  constexpr bool has_tape = writes_tape({P::memory.of, P::size});
  [[maybe_unused]] const std::conditional_t<on_stack && !has_tape, char, Workspaces> heap{};
  if constexpr (!on_stack)
    bases.of[Spaces::scratch] = heap.get(1, 0)->memory.reserve(scratch_bytes);

  Tape* tapes = nullptr;
  if constexpr (has_tape) tapes = heap.get(1, P::memory.loops)->tapes.data();
  const auto run = [&]<class Set>(Set) {
    run_stages(Set::template Form<Function>::executable, bases.of, tapes);
  };
  if constexpr (interprets_all) {
    with_lowering<true>(run);
  } else if constexpr (widened) {
    with_lowering([&]<class Set>(Set) { run(typename ForFewSamples<Set>::type{}); });
  } else if constexpr (RoundsProducts<Function>) {  // It is large enough for wider registers to
                                                    // pay.
    with_kernels(run);
  } else if constexpr (can_inline<Function>) {
    for (int loop = 0; has_tape && loop < P::memory.loops; ++loop) tapes[loop].used = 0;
    Inlined<P>::run(bases, 0, tapes);
  } else {
    run(KernelSet{});
  }
}

}  // namespace fg::FG_SET
