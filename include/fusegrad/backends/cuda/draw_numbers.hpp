// Keeps the numbers of a function's draws out of its kernel. They count the draws as they were
// traced, on which nvcc and the host compiler may disagree. So a kernel knows a draw by its place
// in the graph, and the host passes the numbers, which are those of its own calls.
#pragma once

#include "fusegrad/compiler/ops/keys.hpp"
#include "fusegrad/compiler/plan/passes.hpp"

namespace fg::detail::gpu {

// Any other key is derived by a step number, which is never a literal.
constexpr bool starts_draw(Nodes graph, int id) {
  return graph.at[id].applies<ops::DeriveKey>() &&
         graph.at[graph.at[id].in[1]].kind == Kind::literal;
}

constexpr int count_draws(Nodes graph) {
  int count = 0;
  for (int id = 0; id < graph.size; ++id) count += starts_draw(graph, id);
  return count;
}

// The numbers lie in one more leaf, after the call's own.
template <class Program>
struct WithDrawNumbers : Program {
  static constexpr Spaces spaces{Program::spaces.leaves + 1, Program::spaces.targets};
  static constexpr int draws = count_draws(Program::graph);

  static constexpr Vec<draws, Index> list_numbers() {
    const Nodes traced = Program::graph;
    Vec<draws, Index> numbers;
    for (int id = 0, draw = 0; id < traced.size; ++id) {
      if (starts_draw(traced, id))
        numbers.values[draw++] = static_cast<Index>(traced.at[traced.at[id].in[1]].number());
    }
    return numbers;
  }
  static constexpr Vec<draws, Index> draw_numbers = list_numbers();

  // The leaf and its elements come first.
  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      const Nodes traced = Program::graph;
      List<Node> nodes(0, Capacity);
      const int leaf = nodes.push(Node::argument(Type::index, draws, Program::spaces.leaves));
      for (int draw = 0; draw < draws; ++draw) nodes.push(Node::slice(Type::index, 1, leaf, draw));
      for (int id = 0, element = leaf; id < traced.size; ++id) {
        Node node = traced.at[id];
        for (int& operand : node.in) operand += operand == none ? 0 : draws + 1;
        if (node.scope != none) node.scope += draws + 1;
        if (starts_draw(traced, id)) node.in[1] = ++element;
        nodes.push(node);
      }
      Graph<Capacity> moved{nodes, TraceError::none};
      return moved;
    }
  };

  static constexpr const auto& graph = Frozen<Pass, Program::graph.size + draws + 1>::graph;
};

template <class Program>
concept TakesDrawNumbers = requires { Program::draw_numbers; };

}  // namespace fg::detail::gpu
