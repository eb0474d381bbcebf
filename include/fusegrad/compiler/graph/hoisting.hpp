// Moves a loop out of the loops whose steps it does not depend on, as the builder moves any other
// node. It then runs once, and so does its reversal, from the sum of the steps' adjoints.
#pragma once

#include <cstdint>

#include "fusegrad/compiler/graph/builder.hpp"
#include "fusegrad/compiler/ops/checks.hpp"

namespace fg::detail {

// A reversed loop reads its forward loop's tape, so a graph that has one stays as it is.
constexpr bool may_hoist_loops(Nodes graph) {
  bool is_nested = false;
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].kind != Kind::loop) continue;
    if (graph.at[id].is_reversed_loop()) return false;
    is_nested = is_nested || graph.at[id].scope != none;
  }
  return is_nested;
}

class LoopHoisting {
 public:
  constexpr explicit LoopHoisting(Nodes graph)
      : graph_(graph),
        bits_(graph.size),
        needs_(graph.size),
        homes_(graph.size),
        renamed_(graph.size),
        nodes_(0, graph.size) {
    for (int id = 0; id < graph.size; ++id) {
      const int scope = graph.at[id].scope;
      if (graph.at[id].kind == Kind::loop) bits_.at[id] = scope == none ? 1 : 2 * bits_.at[scope];
    }
    while (spread_needs()) {
    }
    bool moves_loop = false;
    for (int id = 0; id < graph.size; ++id) {
      homes_.at[id] = home_of(id);
      if (graph.at[id].kind == Kind::loop && homes_.at[id] != graph.at[id].scope) moves_loop = true;
    }
    if (moves_loop) {
      place_scope(none, graph.size);
    } else {
      for (int id = 0; id < graph.size; ++id) nodes_.push(graph.at[id]);
    }
  }

  constexpr const List<Node>& nodes() const { return nodes_; }
  constexpr TraceError error() const { return TraceError::none; }

 private:
  // A set of the loops around a node, with a bit for each depth.
  using Loops = std::uint64_t;

  // The innermost loop whose steps it depends on.
  constexpr int home_of(int id) const {
    int scope = graph_.at[id].scope;
    while (scope != none && (needs_.at[id] & bits_.at[scope]) == 0) scope = graph_.at[scope].scope;
    return scope;
  }

  constexpr double fixed_count(int loop) const {
    const Node& count = graph_.at[graph_.at[loop].in[0]];
    const bool is_fixed =
        count.applies<ops::Copy>() && graph_.at[count.in[0]].kind == Kind::literal;
    return is_fixed ? graph_.at[count.in[0]].number() : -1;
  }

  // The loops that a node must stay in, whatever it reads. A count may be invalid just where a loop
  // around it has no steps.
  constexpr Loops pinned_to(int id) const {
    const Node& node = graph_.at[id];
    const Loops all = 2 * bits_.at[node.scope] - 1;
    const bool marks_solver = node.applies<ops::SolverStart>() || node.applies<ops::SolverEnd>() ||
                              node.applies<ops::AskedTangent>();
    if (node.is_result() || marks_solver) return all;
    if (node.kind == Kind::carry || node.kind == Kind::stop || node.writes_state())
      return bits_.at[node.scope];
    Loops unsafe = 0;
    if (node.kind == Kind::loop && fixed_count(id) < 0) {
      for (int scope = node.scope; scope != none; scope = graph_.at[scope].scope)
        unsafe |= fixed_count(scope) > 0 ? 0 : bits_.at[scope];
    }
    return unsafe;
  }

  // A loop needs what its body does, and nodes that share memory need the same.
  constexpr bool spread_needs() {
    bool changed = false;
    const auto add = [&](int id, Loops loops) {
      if ((loops & ~needs_.at[id]) != 0) needs_.at[id] |= loops, changed = true;
    };
    for (int id = 0; id < graph_.size; ++id) {
      const Node& node = graph_.at[id];
      if (node.scope == none) continue;
      Loops own = needs_.at[id] | pinned_to(id);
      for (int i = 0; i < most_operands; ++i) own |= node.in[i] == none ? 0 : needs_.at[node.in[i]];
      needs_.at[id] = own;
      if (node.kind == Kind::insert && node.in[0] != none) add(node.in[0], own);
      if (node.kind == Kind::carry || node.writes_state()) {
        needs_.at[id] |= needs_.at[node.scope];
        add(node.writes_state() ? state_of(graph_.at, id) : node.in[0], needs_.at[node.scope]);
      }
      if (const int home = home_of(id); home != none) add(home, own & ~bits_.at[home]);
    }
    return changed;
  }

  // A loop is placed where it ends, after what has left it.
  constexpr void place_scope(int scope, int end) {
    for (int id = scope + 1; id < end; ++id) {
      const Node& node = graph_.at[id];
      if (homes_.at[id] != scope || node.kind == Kind::loop) continue;
      if (node.kind == Kind::end_loop) {
        place(node.in[0]);
        place_scope(node.in[0], id);
      }
      place(id);
    }
  }

  constexpr void place(int id) {
    Node node = graph_.at[id];
    for (int& operand : node.in) operand = operand == none ? none : renamed_.at[operand];
    node.scope = homes_.at[id] == none ? none : renamed_.at[homes_.at[id]];
    renamed_.at[id] = nodes_.push(node);
  }

  Nodes graph_;
  List<Loops> bits_;  // of each loop
  List<Loops> needs_;
  List<int> homes_;
  List<int> renamed_;
  List<Node> nodes_;
};

// The graph of `Source`, with its loops moved.
template <class Source>
struct WithHoistedLoops {
  template <int Capacity>
  static constexpr Graph<Capacity> run() {
    Nodes given = Source::graph;
    const LoopHoisting hoisting(given);
    return freeze<Capacity>(hoisting);
  }

  static constexpr const auto& choose() {
    if constexpr (Source::graph.error == TraceError::none && may_hoist_loops(Source::graph)) {
      return Frozen<WithHoistedLoops, Source::graph.size>::graph;
    } else {
      return Source::graph;
    }
  }
};

}  // namespace fg::detail
