// Orders nodes by the graph alone. Their numbers follow the order of tracing, which C++ leaves
// partly to the compiler: nvcc and g++ take the two sides of `=` in different orders.
#pragma once

#include "fusegrad/compiler/graph/builder.hpp"
#include "fusegrad/compiler/ops/checks.hpp"

namespace fg::detail {

// A depth-first search, which lists each node after its operands, from the first to the last.
//
// No operand leads to a result, or to what a loop does at each step. Those nodes are its `anchors`.
// They keep their order, as the library adds them, and no expression of a user's.
class PostOrder {
 public:
  // It passes over the nodes before `first`, and those that are `seen` already.
  constexpr PostOrder(Nodes graph, const List<int>& anchors, List<bool> seen, int first = 0)
      : graph_(graph),
        anchors_(anchors),
        first_(first),
        seen_(std::move(seen)),
        ends_(graph.size),
        order_(0, graph.size - first + 1) {
    for (int id = first; id < graph.size; ++id) {
      if (graph.at[id].kind == Kind::end_loop) ends_.at[graph.at[id].in[0]] = id;
    }
  }

  constexpr List<int> from_root(int root) && {
    pending_.push(root);
    return search();
  }

  constexpr List<int> from_anchors() && {
    push_anchors(none);
    return search();
  }

 private:
  // Not recursive, as compilers allow a constant expression a depth of 512. The stack holds a
  // node's complement below its operands.
  constexpr List<int> search() {
    for (int count = pending_.size(); count > 0; count = pending_.size()) {
      const int id = pending_.at[count - 1];
      if (id < 0 || seen_.at[id]) {
        if (id < 0) order_.push(~id);
        pending_.pop();
        continue;
      }
      seen_.at[id] = true;
      pending_.at[count - 1] = ~id;
      const Node& node = graph_.at[id];
      if (node.kind == Kind::end_loop) push_anchors(node.in[0]);
      if (node.kind == Kind::loop && node.is_reversed_loop()) pending_.push(ends_.at[node.in[0]]);
      const int needed[] = {node.in[2], node.in[1], node.in[0], node.scope};
      for (const int other : needed) {
        if (other >= first_ && !seen_.at[other]) pending_.push(other);
      }
    }
    return std::move(order_);
  }

  // A result in an inner loop is reached through that loop's end.
  constexpr void push_anchors(int scope) {
    for (int i = anchors_.size(); i-- > 0;) {
      int id = anchors_.at[i];
      if (graph_.at[id].scope != scope && !graph_.at[id].is_result()) continue;
      while (graph_.at[id].scope != scope && graph_.at[id].scope != none)
        id = ends_.at[graph_.at[id].scope];
      if (graph_.at[id].scope == scope) pending_.push(id);
    }
  }

  Nodes graph_;
  const List<int>& anchors_;
  int first_;
  List<bool> seen_;
  List<int> ends_;  // by loop
  List<int> order_;
  List<int> pending_{0, 64};
};

// The active nodes from `first` to `root` and the ends of their loops, in the builder's order. A
// sweep that adds up adjoints goes through this list.
constexpr List<int> list_active(const Builder& builder, const List<bool>& active, int first,
                                int root) {
  const Nodes graph{builder.graph().at, root + 1};
  List<int> listed(0, graph.size > first ? graph.size - first : 1);
  if (builder.node_order() == NodeOrder::as_traced || root < first) {
    for (int id = first; id <= root; ++id) {
      if (active.at[id] || graph.at[id].kind == Kind::end_loop) listed.push(id);
    }
    return listed;
  }
  List<bool> seen(graph.size);
  for (int id = first; id <= root; ++id) {
    const Node& node = graph.at[id];
    seen.at[id] = !active.at[id] && node.kind != Kind::end_loop && node.kind != Kind::carry;
    if (active.at[id] && node.scope != none && node.writes_state()) listed.push(id);
  }
  return PostOrder(graph, listed, std::move(seen), first).from_root(root);
}

// The nodes that a function adds, from its first one on. A value that owes nothing to that one is
// among them only if no other operand has added it before. In the graph's order it never is.
class OwnNodes {
 public:
  constexpr void find(const Builder& builder, int first, int end) {
    first_ = first;
    by_graph_ = builder.node_order() == NodeOrder::by_graph;
    if (!by_graph_) return;
    while (held_.size() < end) held_.push(false);
    const Node* const nodes = builder.graph().at;
    for (int id = first; id < end; ++id) {
      const Node& node = nodes[id];
      bool held = id == first || node.kind == Kind::loop || node.kind == Kind::state ||
                  node.applies<ops::SolverStart>();
      const int needed[] = {node.in[0], node.in[1], node.in[2], node.scope};
      for (const int other : needed) held = held || (other >= first && held_.at[other]);
      held_.at[id] = held;
      // The parts of a concatenation share their memory.
      for (int at = id; held && nodes[at].kind == Kind::insert && nodes[at].in[0] != none;) {
        at = nodes[at].in[0];
        if (std::exchange(held_.at[at], true)) break;
      }
    }
  }

  constexpr bool holds(int id) const { return id >= first_ && (!by_graph_ || held_.at[id]); }

 private:
  List<bool> held_{0, 1};
  int first_ = 0;
  bool by_graph_ = false;
};

}  // namespace fg::detail
