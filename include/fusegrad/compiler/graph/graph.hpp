// The graph of one sample's computation: plain data, with operands before their users.
#pragma once

#include "fusegrad/compiler/graph/list.hpp"
#include "fusegrad/compiler/graph/node.hpp"

namespace fg::detail {

// Misuses that show only while a graph is built. Each becomes one static_assert.
enum class TraceError : unsigned char {
  none,
  foreign_parameter,
  tainted_number,  // see language/trace/taint.hpp
  index_out_of_range,
  lost_assignment,
  escaped_loop,
  varying_step_count,
  derivative_of_reversed_loop,
  second_derivative_of_external,
  missing_derivative,
};

// A pass's result, kept as a constant. If `size` exceeds the capacity, the pass is run again with
// room for it.
template <int Capacity>
struct Graph {
  Node nodes[Capacity]{};
  int size;
  TraceError error;

  constexpr Graph(const List<Node>& list, TraceError found) : Graph(list.at, list.size(), found) {}
  template <int Larger>
  constexpr explicit Graph(const Graph<Larger>& whole)
      : Graph(whole.nodes, whole.size, whole.error) {}

 private:
  constexpr Graph(const Node* from, int count, TraceError found) : size(count), error(found) {
    for (int i = 0, end = size <= Capacity ? size : 0; i < end; ++i) nodes[i] = from[i];
  }
};

// Through a variable: if a pass returned a large Graph directly, nvcc would skip its destructors.
template <int Capacity>
constexpr Graph<Capacity> freeze(const auto& pass) {
  Graph<Capacity> graph{pass.nodes(), pass.error()};
  return graph;
}

// A graph without its capacity, so that passes are plain functions.
struct Nodes {
  const Node* at;
  int size;

  constexpr Nodes(const Node* first, int count) : at(first), size(count) {}
  template <int Capacity>
  constexpr Nodes(const Graph<Capacity>& graph) : at(graph.nodes), size(graph.size) {}
};

constexpr bool has_kind(Nodes graph, Kind kind) {
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].kind == kind) return true;
  }
  return false;
}

// Evaluates Pass::run<Capacity>() as a constant expression of its own, which keeps each pass
// within the compilers' default limits. A pass reads its input through a variable that is not
// const: g++ tries out any initialiser that is made of constants, and would do the work twice.
template <class Pass, int Guess>
struct Frozen {
  static constexpr Graph<Guess> attempt = Pass::template run<Guess>();
  static constexpr const auto& choose() {
    if constexpr (attempt.size <= Guess) {
      return attempt;
    } else {
      return Frozen<Pass, attempt.size>::attempt;
    }
  }
  static constexpr const auto& graph = choose();
};

// The state that a `next` or a `record` writes to.
constexpr int state_of(const Node* nodes, int writer) {
  const int first = nodes[writer].in[0];
  return nodes[writer].traits().access == follows_link ? nodes[first].in[0] : first;
}

// Whether `scope` is `loop` or lies inside it. Every scope lies inside `none`.
constexpr bool is_within(const Node* nodes, int scope, int loop) {
  while (scope != loop && scope != none) scope = nodes[scope].scope;
  return scope == loop;
}

}  // namespace fg::detail
