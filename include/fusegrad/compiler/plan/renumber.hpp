// Numbers a graph's nodes by the graph alone, so that every compiler arrives at one plan.
#pragma once

#include "fusegrad/compiler/graph/order.hpp"

namespace fg::detail {

class Renumbering {
 public:
  constexpr explicit Renumbering(Nodes graph) : nodes_(0, graph.size + 1) {
    List<int> renamed(graph.size);
    // Named, as nvcc would forget a temporary's destructor in a long loop; see List::allocate.
    const List<int> order = in_order(graph);
    for (const int id : order) {
      Node node = graph.at[id];
      for (int& operand : node.in) operand = operand == none ? none : renamed.at[operand];
      if (node.scope != none) node.scope = renamed.at[node.scope];
      renamed.at[id] = nodes_.push(node);
    }
  }

  constexpr const List<Node>& nodes() const { return nodes_; }
  constexpr TraceError error() const { return TraceError::none; }

 private:
  // Rows stay first, so that the next tile's can be requested early.
  static constexpr bool is_anchor(const Node& node) {
    if (node.is_result()) return node.target() != none;
    return node.kind == Kind::row || node.kind == Kind::carry || node.kind == Kind::stop ||
           (node.scope != none && node.writes_state());
  }

  // A layer's two backward products stay together, so that their adjoint need not be kept.
  static constexpr bool follows_weight_gradient(Nodes graph, int id) {
    const Node& node = graph.at[id];
    if (node.kind != Kind::product || graph.at[id - 1].kind != Kind::accumulate_outer) return false;
    const Node &outer = graph.at[id - 1], &weights = graph.at[node.in[0]];
    return weights.kind == Kind::argument && weights.leaf() + 1 == outer.target() &&
           (node.in[1] == outer.in[0] || node.in[1] == outer.in[1]);
  }

  static constexpr List<int> in_order(Nodes graph) {
    List<int> anchors;
    for (int id = 0; id < graph.size; ++id) {
      if (is_anchor(graph.at[id]) || follows_weight_gradient(graph, id)) anchors.push(id);
    }
    List<int> order = PostOrder(graph, anchors, List<bool>(graph.size)).from_anchors();
    if (!has_kind(graph, Kind::loop)) return order;
    // What only a reversed loop reads was found after its own loop's end. This takes it in.
    return PostOrder(graph, order, List<bool>(graph.size)).from_anchors();
  }

  List<Node> nodes_;
};

template <class Program>
struct Renumbered : Program {
  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Nodes given = Program::graph;
      const Renumbering renumbering(given);
      return freeze<Capacity>(renumbering);
    }
  };

  static constexpr const auto& graph = Frozen<Pass, Program::graph.size>::graph;
};

}  // namespace fg::detail
