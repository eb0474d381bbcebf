// Finds the nodes that a derivative passes through.
#pragma once

#include "fusegrad/graph/graph.hpp"

namespace fg::detail {

// The labels of the kinds that are never active: sources, a loop's markers, results, and a call,
// which stands behind a rule.
// clang-format off
#define FG_KINDS_WITHOUT_DERIVATIVE                                                            \
  case Kind::literal: case Kind::argument: case Kind::row: case Kind::series_row:              \
  case Kind::noise: case Kind::identity: case Kind::loop: case Kind::stop: case Kind::end_loop:\
  case Kind::accumulate: case Kind::accumulate_outer: case Kind::accumulate_at:                \
  case Kind::output: case Kind::output_row: case Kind::output_length: case Kind::output_step: \
  case Kind::external
// clang-format on

constexpr bool passes_gradient(const Node& node, int operand) {
  if (node.in[operand] == none || node.type == Type::index) return false;
  if (node.writes_state() || node.kind == Kind::ruled) return operand == 1;
  if (node.kind != Kind::map) return true;
  return node.has_derivative() && !(node.applies<ops::Where>() && operand == 0);
}

// `varies` marks the variables on entry, none of which comes before `first`. Returns the nodes that
// depend on one and that `root` depends on. A `next` feeds its state, which comes earlier, so both
// sweeps repeat until stable.
constexpr List<bool> find_active(Nodes graph, List<bool> varies, int root, int first = 0) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (int id = first; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      for (int i = 0; i < most_operands && !varies[id]; ++i) {
        varies[id] = passes_gradient(node, i) && varies[node.in[i]];
      }
      if (node.writes_state() && varies[id] && !varies[state_of(graph.at, id)]) {
        changed = varies[state_of(graph.at, id)] = true;
      }
    }
  }
  List<bool> active(graph.size);
  active[root] = varies[root];
  for (bool changed = true; std::exchange(changed, false);) {
    for (int id = graph.size; id-- > first;) {
      const Node& node = graph.at[id];
      if (node.writes_state()) active[id] = active[state_of(graph.at, id)];
      for (int i = 0; i < most_operands && active[id]; ++i) {
        if (!passes_gradient(node, i) || !varies[node.in[i]] || active[node.in[i]]) continue;
        active[node.in[i]] = true;
        changed = changed || graph.at[node.in[i]].kind == Kind::state;
      }
    }
  }
  return active;
}

}  // namespace fg::detail
