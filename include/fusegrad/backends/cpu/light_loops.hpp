// Finds a batch's loops whose steps are so short that calling their kernels would take longer than
// running them, and the values that such a loop can keep in registers.
#pragma once

#include "fusegrad/backends/cpu/effort.hpp"
#include "fusegrad/compiler/plan/code.hpp"
#include "fusegrad/compiler/plan/loops.hpp"

namespace fg::detail {

// What the search reads of a plan.
struct LoopedPlan {
  Nodes graph;
  FusionView fusion;
  const Placement* places;
  const KernelCode* kernels;
  const Instruction* instructions;
  const Address* addresses;
  int tile, register_bytes;

  constexpr const Node& head(int kernel) const { return graph.at[fusion.groups[kernel].first]; }

  // The instructions of a kernel with no loop left in it, or none if it cannot have that form.
  constexpr int unrolled_size(int kernel) const {
    const KernelCode& code = kernels[kernel];
    const Node& first = head(kernel);
    const int lanes = code.type == Type::index ? 1 : register_bytes / size_of(code.type);
    const bool takes_row = code.head == Kind::gather || code.head == Kind::accumulate_at;
    int size = code.count;
    for (int id = fusion.groups[kernel].first; id != none; id = fusion.following[id])
      size += graph.at[id].costly ? CpuTuning::costly_effort : 0;
    if (!code.per_sample) {
      const bool is_known = takes_row || code.head == Kind::map || code.head == Kind::convert;
      return is_known && code.width <= lanes ? size : none;
    }
    if (takes_row ? graph.at[first.in[1]].level == Level::per_sample : !is_fused(code.head))
      return none;
    if (code.type == Type::index) return none;
    if (first.is(Form::head)) size += static_cast<int>(operations_of(graph, first) / first.width);
    return size * code.width * (tile / lanes);
  }
};

template <class P>
constexpr LoopedPlan looped_plan() {
  return {P::graph,          P::fusion, P::memory.of,     P::code.kernels, P::code.instructions,
          P::code.addresses, P::tile,   P::register_bytes};
}

// Marks each light loop, and those kernels of its body that become a part of it. It calls the rest.
constexpr void find_light_loops(const LoopedPlan& plan, const LoopPlan* loops, bool* inlined) {
  for (int loop = 0; loop < plan.fusion.count; ++loop) {
    if (plan.kernels[loop].head != Kind::loop || plan.head(loop).level == Level::once) continue;
    long long size = 0, called = 0;
    bool is_light = true;
    for (int kernel = loop + 1; is_light && kernel < loops[loop].body_end; ++kernel) {
      const KernelCode& code = plan.kernels[kernel];
      const int own = plan.unrolled_size(kernel);
      (own == none ? called : size) +=
          own == none ? operations_of(plan.graph, plan.head(kernel)) : own;
      is_light = code.head != Kind::loop && code.head != Kind::stop &&
                 size <= CpuTuning::most_unrolled_instructions &&
                 called <= CpuTuning::most_effort_called_by_light_loop;
    }
    inlined[loop] = is_light;
    for (int kernel = loop + 1; is_light && kernel < loops[loop].body_end; ++kernel)
      inlined[kernel] = plan.unrolled_size(kernel) != none;
  }
}

template <class P>
inline constexpr auto light_loops_of = [] {
  std::array<bool, P::fusion.count> inlined{};
  find_light_loops(looped_plan<P>(), loops_of<P>.data(), inlined.data());
  return inlined;
}();

// Of those that a tile runs, if it runs any.
constexpr bool has_only_light_loops(FusionView fusion, const bool* inlined) {
  bool has_one = false;
  for (int kernel = 0; inlined != nullptr && kernel < fusion.count; ++kernel) {
    const Group& group = fusion.groups[kernel];
    if (group.head != Kind::loop || group.level == Level::once) continue;
    if (!inlined[kernel]) return false;
    has_one = true;
  }
  return has_one;
}

// Memory that a light loop replaces by variables of its own.
struct LocalBlock {
  Address address;
  int bytes = 0;
  Type type = Type::f32;
  bool is_carried = false;  // from step to step, and so copied in and out
  int offset = 0;           // among the carried ones, or among the others

  constexpr bool holds(Address other) const {
    return other.space == address.space && other.offset >= address.offset &&
           other.offset < address.offset + bytes;
  }
};

// They are what its inlined kernels write, unless a call or a run-time index leads there too.
template <int Most>
struct LocalBlocks {
  LocalBlock of[Most + 1];
  int count = 0;
  int carried_bytes = 0, step_bytes = 0;
  bool has_calls = false;

  constexpr LocalBlocks(const LoopedPlan& plan, const bool* inlined, int loop, int end) {
    for (int kernel = loop + 1; kernel < end; ++kernel) {
      const KernelCode& code = plan.kernels[kernel];
      for (int at = code.first; inlined[kernel] && at < code.first + code.count; ++at) {
        const Action action = plan.instructions[at].action;
        const bool is_result =
            at == code.first && plan.head(kernel).is(Form::alone) && !plan.head(kernel).is_result();
        if (action == Action::store || is_result ||
            (action == Action::accumulate && code.per_sample))
          add(written_by(plan, at));
      }
    }
    for (int kernel = loop + 1; kernel < end; ++kernel) {
      const KernelCode& code = plan.kernels[kernel];
      has_calls = has_calls || !inlined[kernel];
      if (inlined[kernel] && code.head == Kind::gather) remove(plan.addresses[code.first + 1]);
      for (int at = code.first; !inlined[kernel] && at < code.first + code.count; ++at)
        remove(plan.addresses[at]);
    }
    for (int i = 0; i < count; ++i) {
      int& bytes = of[i].is_carried ? carried_bytes : step_bytes;
      of[i].offset = std::exchange(bytes, bytes + whole_lines(of[i].bytes));
    }
  }

  // The block's number, or none.
  constexpr int find(Address address) const {
    for (int i = 0; i < count; ++i) {
      if (of[i].holds(address)) return i;
    }
    return none;
  }

 private:
  // A state that the samples share stays where it is, and has no bytes here.
  static constexpr LocalBlock written_by(const LoopedPlan& plan, int at) {
    const Node* const nodes = plan.graph.at;
    int id = plan.instructions[at].node;
    if (nodes[id].kind == Kind::accumulate)
      return {plan.addresses[at], nodes[id].width * plan.register_bytes, nodes[id].type, true};
    const bool is_state = nodes[id].writes_state();
    if (is_state) id = state_of(nodes, id);
    const Placement& place = plan.places[id];
    if (place.address.space != Spaces::scratch ||
        (is_state && nodes[id].level != Level::per_sample))
      return {};
    return {place.address, nodes[id].width * place.element_bytes, nodes[id].type, is_state};
  }

  // Values of one step may lie in the same memory in turn.
  constexpr void add(const LocalBlock& block) {
    if (block.bytes == 0) return;
    const int known = find(block.address);
    if (known == none) of[count++] = block;
    if (known != none && block.bytes > of[known].bytes) of[known].bytes = block.bytes;
  }

  constexpr void remove(Address address) {
    if (const int known = find(address); known != none) of[known] = of[--count];
  }
};

}  // namespace fg::detail
