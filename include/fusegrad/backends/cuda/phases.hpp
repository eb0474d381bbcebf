// Puts a program's stages into phases. Those of one phase do not depend on each other, so they need
// no barrier between them, and different warps start on different ones.
#pragma once

#include "fusegrad/backends/cuda/tuning.hpp"
#include "fusegrad/compiler/plan/fuse.hpp"

namespace fg::detail::gpu {

// Gives each group the earliest phase that its operands allow.
class Phases {
 public:
  constexpr Phases(Nodes graph, FusionView fusion)
      : graph_(graph), fusion_(fusion), of_(fusion.count), after_(graph.size) {
    for (int group = 0; group < fusion.count; ++group) {
      if (group >= GpuTuning::most_overtaken) raise_floor(of_[group - GpuTuning::most_overtaken]);
      const bool alone = stands_alone(fusion.groups[group]);
      if (alone || (group > 0 && is_once(group - 1) && !is_once(group))) floor_ = count_;
      const int phase = of_[group] = earliest(group);
      if (phase == count_) ++count_;
      if (alone) floor_ = count_;
      for (int id = fusion.groups[group].first; id != none; id = fusion.following[id]) {
        if (graph.at[id].lies(Home::sum)) after_sum(graph.at[id].target()) = phase + 1;
      }
    }
  }

  constexpr int count() const { return count_; }
  constexpr int of(int group) const { return of_[group]; }

 private:
  constexpr bool is_once(int group) const { return fusion_.groups[group].level == Level::once; }

  // The graph does not say what these must follow.
  constexpr bool stands_alone(const Group& group) const {
    const Node& head = graph_.at[group.first];
    return head.kind == Kind::loop || head.lies(Home::nowhere) || head.lies(Home::target);
  }

  constexpr void raise_floor(int phase) { floor_ = phase > floor_ ? phase : floor_; }

  constexpr int earliest(int group) {
    int phase = floor_;
    const auto follow = [&](int other) { phase = other > phase ? other : phase; };
    for (int id = fusion_.groups[group].first; id != none; id = fusion_.following[id]) {
      const Node& node = graph_.at[id];
      // A state's next value must wait for the reading of its last, but a part not for other parts.
      for (int i = node.kind == Kind::insert ? 1 : 0; i < most_operands; ++i) {
        if (node.in[i] != none && fusion_.group_of[node.in[i]] != group) follow(after(node.in[i]));
      }
      if (node.lies(Home::sum)) follow(after_sum(node.target()));
    }
    return phase;
  }

  // The first phase that may read a value.
  constexpr int after(int value) {
    if (after_[value] != 0) return after_[value];
    int phase = 0;
    for (int id = value; id != none;) {
      const int group = fusion_.group_of[id];
      if (group != none && of_[group] >= phase) phase = of_[group] + 1;
      id = graph_.at[id].lies_in_operand() ? graph_.at[id].in[0] : none;
    }
    return after_[value] = phase;
  }

  // Stages give an element of a sum to different threads, so they take turns.
  constexpr int& after_sum(int target) {
    while (after_sums_.size() <= target) after_sums_.push(0);
    return after_sums_[target];
  }

  Nodes graph_;
  FusionView fusion_;
  List<int> of_;
  List<int> after_;  // by node; 0 until it is known
  List<int> after_sums_;
  int floor_ = 0;
  int count_ = 0;
};

// The same groups, sorted by their phases.
template <int Size>
constexpr Fusion<Size> in_phases(Nodes graph, const Fusion<Size>& fused) {
  const Phases phases(graph, fused);
  List<int> ends(phases.count());
  for (int group = 0; group < fused.count; ++group) ++ends[phases.of(group)];
  for (int phase = 1; phase < phases.count(); ++phase) ends[phase] += ends[phase - 1];

  Fusion<Size> sorted = fused;
  for (int group = fused.count; group-- > 0;) {
    const int position = --ends[phases.of(group)];
    sorted.groups[position] = fused.groups[group];
    sorted.groups[position].beside_next = true;
    for (int id = fused.groups[group].first; id != none; id = fused.following[id])
      sorted.group_of[id] = position;
  }
  for (int phase = 1; phase <= phases.count(); ++phase)
    sorted.groups[(phase < phases.count() ? ends[phase] : fused.count) - 1].beside_next = false;
  return sorted;
}

// A stage's part of its block's warps. Its work starts at the first, and is shaped for the count.
struct WarpRange {
  int first = 0;
  int count = 1;
};

constexpr bool is_on_tensor_cores(Nodes graph, const Node& head) {
  return head.kind == Kind::product && graph.at[head.in[1]].kind == Kind::rounded;
}

// Roughly the instructions of one sample. Tensor cores' weight gradients go to all warps.
constexpr long work_of(Nodes graph, const Group& group) {
  const Node& head = graph.at[group.first];
  long each = GpuTuning::instructions_per_node * group.size;
  if (head.kind == Kind::accumulate_packed) return 0;
  if (head.traits().work == Work::product && !is_on_tensor_cores(graph, head))
    each += graph.at[head.in[1]].width / head.columns();
  if (head.is(Form::head) && head.kind != Kind::product)
    each += graph.at[head.in[0]].width / head.width;
  return group.level == Level::per_sample ? each * group.width : 1;
}

template <int Stages>
struct WarpRanges {
  WarpRange of[Stages];

  constexpr WarpRanges(Nodes graph, FusionView fusion, int warps) {
    for (int first = 0, end = 0; first < fusion.count; first = end) {
      long total = 1;
      for (bool goes_on = true; goes_on; goes_on = fusion.groups[end++].beside_next)
        total += work_of(graph, fusion.groups[end]);
      for (int stage = first, next = 0; stage < end; ++stage) {
        const long work = work_of(graph, fusion.groups[stage]);
        const int share = static_cast<int>((work * warps + total / 2) / total);
        // Shaped for fewer warps, a stage takes more registers, and its code grows longer.
        of[stage] = {next % warps, share > warps / 2 ? share : warps / 2};
        if (work > 0) next += share > 1 ? share : 1;
      }
    }
  }
};

}  // namespace fg::detail::gpu
