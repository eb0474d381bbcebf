// Finds the nodes that a derivative passes through.
#pragma once

#include "fusegrad/compiler/graph/graph.hpp"

namespace fg::detail {

// The labels of the kinds that are never active: sources, a loop's markers, results, a call,
// which stands behind a rule, and those that a later pass adds.
// clang-format off
#define FG_KINDS_WITHOUT_DERIVATIVE                                                            \
  case Kind::literal: case Kind::argument: case Kind::row: case Kind::series_row:              \
  case Kind::noise: case Kind::identity: case Kind::loop: case Kind::stop: case Kind::end_loop:\
  case Kind::accumulate: case Kind::accumulate_outer: case Kind::accumulate_at:                \
  case Kind::output: case Kind::output_row: case Kind::output_length: case Kind::output_step: \
  case Kind::accumulate_gram: case Kind::external: case Kind::tile_mean:                       \
  case Kind::pack: case Kind::packed_product: case Kind::accumulate_packed: case Kind::rounded
// clang-format on

constexpr bool passes_gradient(const Node& node, int operand) {
  if (node.in[operand] == none || node.type == Type::index) return false;
  if (node.kind == Kind::map)
    return node.has_derivative() && (operand > 0 || !node.applies<ops::Where>());
  return operand == 1 || !(node.writes_state() || node.kind == Kind::ruled);
}

// `varies` marks the variables on entry, none of which comes before `first`. Returns the nodes that
// depend on one and that `root` depends on. A `next` feeds its state, which comes earlier, so both
// sweeps repeat until stable.
constexpr List<bool> find_active(Nodes graph, List<bool> varies, int root, int first = 0) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (int id = first; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      for (int i = 0; i < most_operands && !varies.at[id]; ++i)
        varies.at[id] = node.in[i] != none && varies.at[node.in[i]] && passes_gradient(node, i);
      if (node.scope != none && node.writes_state() && varies.at[id] &&
          !varies.at[state_of(graph.at, id)]) {
        changed = varies.at[state_of(graph.at, id)] = true;
      }
    }
  }
  List<bool> active(graph.size);
  active.at[root] = varies.at[root];
  for (bool changed = true; std::exchange(changed, false);) {
    for (int id = graph.size; id-- > first;) {
      const Node& node = graph.at[id];
      if (node.scope != none && node.writes_state())
        active.at[id] = active.at[state_of(graph.at, id)];
      for (int i = 0; i < most_operands && active.at[id]; ++i) {
        if (node.in[i] == none || active.at[node.in[i]] || !varies.at[node.in[i]] ||
            !passes_gradient(node, i))
          continue;
        active.at[node.in[i]] = true;
        changed = changed || graph.at[node.in[i]].kind == Kind::state;
      }
    }
  }
  return active;
}

}  // namespace fg::detail
