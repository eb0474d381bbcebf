// For one sample, a function's values wait for each other, while its Jacobian's tangents are plenty
// of independent work. In one order with the values, they fill those waits.
#pragma once

#include <utility>

#include "fusegrad/compiler/graph/graph.hpp"

namespace fg::detail {

// The node that a Jacobian's sweep starts from, in a program that is short and straight enough to
// be inlined. For any other it is none, as the new order makes more and smaller kernels.
constexpr int first_to_interleave(Nodes graph, int most_inlined_nodes) {
  int first = none;
  for (int id = graph.size; id-- > 0;) {
    if (graph.size > most_inlined_nodes || graph.at[id].kind == Kind::loop) return none;
    if (graph.at[id].kind == Kind::identity) first = id;
  }
  return first;
}

// Calls visit(id) for all nodes. One from `first` on follows the next costly function after the
// values that it needs, and so runs while that is computed.
constexpr void in_scheduled_order(Nodes graph, int first, auto visit) {
  List<int> anchors(graph.size);
  List<int> following(graph.size);  // in the chain of each anchor; 0 ends it
  List<int> last(first);
  for (int id = first, wait = first - 1; id-- > 0;) {
    anchors[id] = wait, last[id] = id;
    if (graph.at[id].costly) wait = id;
  }
  for (int id = first; id < graph.size; ++id) {
    for (const int operand : graph.at[id].in) {
      if (operand != none && anchors[operand] > anchors[id]) anchors[id] = anchors[operand];
    }
    following[std::exchange(last[anchors[id]], id)] = id;
  }
  for (int anchor = 0; anchor < first; ++anchor) {
    visit(anchor);
    for (int id = following[anchor]; id != 0; id = following[id]) visit(id);
  }
}

}  // namespace fg::detail
