// Lists the stages of a plan, and the distinct kernels that they run.
#pragma once

#include <cstdint>

#include "fusegrad/backends/cpu/effort.hpp"
#include "fusegrad/backends/cpu/kernels/shared_names.hpp"
#include "fusegrad/backends/cpu/runtime/runner.hpp"
#include "fusegrad/base/extremes.hpp"

namespace fg::detail {

// Which kernels take their sizes at run time.
enum class Sharing : unsigned char {
  none,
  whole,  // those that are not fused, if their kind has such a form
  all,    // fused ones too, through the interpreter
};

// A shared kernel, or else the plan's kernel number `own`. The interpreter's kind is `map`.
struct KernelName {
  Kind kind = Kind::map;
  Type type = Type::f32;
  int variant = 0;
  int own = 0;
};

template <int Kernels>
struct Staging {
  Stage stages[Kernels];
  KernelName names[Kernels + 3];  // with an interpreter for each Type
  int count;
};

struct StagingRules {
  Sharing sharing;
  std::uint64_t shareable;        // a bit for each kind that has a `run_any`
  bool places_maps;               // Each element-wise kernel has its addresses built in.
  const bool* inlined = nullptr;  // by kernel; see light_loops.hpp
};

constexpr int find_shared(KernelName* names, int& count, Kind kind, Type type, int variant) {
  int at = 0;
  while (at < count && (names[at].kind != kind || names[at].own != none || names[at].type != type ||
                        names[at].variant != variant))
    ++at;
  if (at == count) names[count++] = {kind, type, variant, none};
  return at;
}

// What staging reads of a plan.
struct StagedPlan {
  FusionView fusion;
  const KernelCode* kernels;
  const Instruction* instructions;
  const SumSlot* slots;
  const int* slot_of;
  int tile, register_bytes;
};

// Tells a shared kernel its sizes, and returns the variant that they need.
constexpr int give_sizes(const StagedPlan& plan, int number, Sizes& sizes) {
  const KernelCode& code = plan.kernels[number];
  const Instruction* const operands = plan.instructions + code.first + 1;
  for (int i = 0; i < most_operands && i + 1 < code.count; ++i)
    sizes.operands[i] = {operands[i].per_sample ? plan.tile : 0, operands[i].width};
  sizes.option = code.option;
  sizes.columns = static_cast<int>(code.bits);
  const Type from = code.count > 1 ? operands->type : code.type;
  if (code.head != Kind::accumulate_outer) return variant_of(code.head, sizes, from);
  const SumLayout layout = plan.slots[plan.slot_of[plan.fusion.groups[number].first]].layout;
  return variant_of(code.head, sizes, from, layout,
                    sizes.samples * size_of(from) / plan.register_bytes);
}

// Returns the number of names.
constexpr int list_stages(const StagedPlan& plan, StagingRules rules, Stage* stages,
                          KernelName* names) {
  int count = 0;
  for (int number = 0; number < plan.fusion.count; ++number) {
    const KernelCode& code = plan.kernels[number];
    Stage& stage = stages[number];
    stage.first_address = code.first;
    stage.kernel = none;
    if (rules.inlined != nullptr && rules.inlined[number]) {
      if (code.head == Kind::loop)
        names[stage.kernel = count++] = {code.head, code.type, 0, number};
      continue;
    }
    if (code.head == Kind::loop || code.head == Kind::end_loop) continue;  // The runner has these.
    const bool fused = is_fused(code.head);
    const bool can_share = (rules.shareable >> static_cast<int>(code.head) & 1) != 0;
    if (fused ? rules.sharing != Sharing::all : rules.sharing == Sharing::none || !can_share) {
      int& known =
          stages[rules.places_maps && code.head == Kind::map ? number : code.same_as].kernel;
      if (known == none) names[known = count++] = {code.head, code.type, 0, number};
      stage.kernel = known;
      continue;
    }
    stage.samples = code.per_sample ? plan.tile : 0;
    stage.width = code.width;
    stage.head = code.head == Kind::map ? none
                                        : find_shared(names, count, code.head, code.type,
                                                      give_sizes(plan, number, stage));
    stage.kernel = fused ? find_shared(names, count, Kind::map, code.type, 0) : stage.head;
  }
  return count;
}

template <class P>
constexpr Staging<P::fusion.count> stage(StagingRules rules) {
  Staging<P::fusion.count> staging{};
  if constexpr (P::memory.loops > 0) {
    for (int number = 0; number < P::fusion.count; ++number)
      static_cast<LoopPlan&>(staging.stages[number]) = loops_of<P>[number];
  }
  staging.count = list_stages({P::fusion, P::code.kernels, P::code.instructions, P::sums.slots,
                               P::sums.slot_of, P::tile, P::register_bytes},
                              rules, staging.stages, staging.names);
  return staging;
}

// For `entry_of`.
template <const auto& Staged>
struct NamesOf {
  static constexpr int size = Staged.count;
  static constexpr KernelName read(int number) { return Staged.names[number]; }
};

// The targets that no collection overwrites.
template <int Targets>
struct Cleared {
  int targets[Targets + 1] = {};
  std::size_t count = 0;

  constexpr Cleared(const SumSlot* slots, int slot_count) {
    bool overwritten[Targets + 1] = {};
    for (int i = 0; i < slot_count; ++i) {
      if (slots[i].overwrites) overwritten[slots[i].target] = true;
    }
    for (int target = 0; target < Targets; ++target) {
      if (!overwritten[target]) targets[count++] = target;
    }
  }
};

template <class P>
inline constexpr Cleared<P::spaces.targets> cleared_of{P::sums.slots, P::sums.count};

// All of an Executable that does not say which kernels it runs.
template <class P>
constexpr Executable outline() {
  Executable built{.cleared_targets = {cleared_of<P>.targets, cleared_of<P>.count},
                   .stage_count = P::fusion.count,
                   .first_tile_stage = count_once(P::fusion),
                   .spaces = P::spaces,
                   .loops = P::memory.loops,
                   .tile = P::batched ? P::tile : 1,
                   .least_chunk = P::memory.loops > 0 ? 0 : P::most_singly,
                   .scratch_bytes = P::memory.scratch_bytes,
                   .double_sum_bytes = P::sums.double_bytes,
                   .sum_bytes = P::sums.bytes};
  if constexpr (P::memory.loops > 0) built.run_loop = run_loop;
  if constexpr (P::batched) {
    built.lanes = min_of<int>(P::register_bytes / sizeof(float), P::tile);
    const Effort effort = effort_of(P::graph, P::register_bytes);
    built.least_chunk = effort.has_loop ? 0 : least_chunk(effort, P::sums.bytes, P::tile);
  }
  if (P::sums.slots[0].layout == SumLayout::gram) built.most_chunks = CpuTuning::most_gram_chunks;
  return built;
}

}  // namespace fg::detail
