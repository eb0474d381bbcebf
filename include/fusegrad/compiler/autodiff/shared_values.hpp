// Finds the values that a batch computes from its shared arguments alone, and at which the samples'
// derivatives enter that work. A derivative is linear in its adjoint, so the batch need not go back
// through that work for each sample: it can stop at these values, and go on once from their sums.
#pragma once

#include "fusegrad/base/span.hpp"
#include "fusegrad/compiler/autodiff/activity.hpp"
#include "fusegrad/compiler/graph/order.hpp"
#include "fusegrad/compiler/ops/arithmetic.hpp"

namespace fg::detail {

class SharedValues {
 public:
  // Counts a node's arithmetic.
  using Operations = long long (*)(Nodes, const Node&);

  // Derivatives are by the leaves that have a width, and are of the graph's first `results`.
  constexpr SharedValues(Nodes graph, NodeOrder order, Span<int> widths, int results,
                         Operations operations)
      : graph_(graph), apart_(graph.size), operations_(operations) {
    while (spread_samples()) {
    }
    if (!has_shared_work()) return;
    List<bool> chosen(graph.size), active(graph.size);
    int last = 0;
    for (int id = 0; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      if (!node.is_result() || node.target() == none || node.target() >= results) continue;
      const List<bool> own = find_active(graph, variables_of(widths), node.in[0]);
      for (int other = 0; other < graph.size; ++other) active.at[other] |= own.at[other];
      if (node.in[0] > last) last = node.in[0];
      if (own.at[node.in[0]]) choose(chosen, node.in[0], false);
    }
    measure(active, chosen);
    const Builder builder(graph, order);
    const List<int> in_order = list_active(builder, active, 0, last);
    for (const int id : in_order) {
      if (chosen.at[id]) values.push(id);
    }
  }

  // A loop's body is taken to run this often.
  static constexpr int usual_steps = 16;
  // Less work than this is not worth compiling a second program for.
  static constexpr int least_work = 64;

  List<int> values;
  long long shared_work = 0;  // that each sample would go back through
  long long own_work = 0;     // of a sample

 private:
  // A user's rule need not be linear: it may clip each sample's adjoint.
  constexpr bool is_for_each_sample(const Node& node) const {
    if (node.kind == Kind::ruled) return graph_.at[node.in[0]].kind != Kind::external;
    return kinds.of[static_cast<int>(node.kind)].least != Level::once;
  }

  // A loop is shared only as a whole, and so are nodes that lie in the same memory.
  constexpr bool spread_samples() {
    bool changed = false;
    bool* const apart = apart_.at;
    for (int id = 0; id < graph_.size; ++id) {
      const Node& node = graph_.at[id];
      const int a = node.in[0], b = node.in[1], c = node.in[2], scope = node.scope;
      apart[id] = apart[id] || (a != none && apart[a]) || (b != none && apart[b]) ||
                  (c != none && apart[c]) || (scope != none && apart[scope]) ||
                  is_for_each_sample(node);
      if (!apart[id] || (scope == none && node.kind != Kind::insert)) continue;
      const int sharer = node.kind == Kind::insert ? a
                         : node.writes_state()     ? state_of(graph_.at, id)
                                                   : none;
      for (const int other : {sharer, scope}) {
        if (other != none && !apart[other]) apart[other] = changed = true;
      }
    }
    return changed;
  }

  // Most functions have none, and should pay little for this search.
  constexpr bool has_shared_work() const {
    for (int id = 0; id < graph_.size; ++id) {
      const Kind kind = graph_.at[id].kind;
      if (!apart_.at[id] && kind != Kind::literal && kind != Kind::argument &&
          graph_.at[id].type != Type::index)
        return true;
    }
    return false;
  }

  constexpr List<bool> variables_of(Span<int> widths) const {
    List<bool> variables(graph_.size);
    for (int id = 0; id < graph_.size; ++id) {
      const Node& node = graph_.at[id];
      variables.at[id] = node.kind == Kind::argument &&
                         node.leaf() < static_cast<int>(widths.size) &&
                         widths.data[node.leaf()] > 0;
    }
    return variables;
  }

  // Chooses what receives the adjoint of a value that a sample reads. A matrix or a table has its
  // own kernels for a sum over the batch, which a slice of one needs too.
  constexpr int choose(List<bool>& chosen, int id, bool is_matrix) const {
    const Node& node = graph_.at[id];
    if (node.kind == Kind::factor && node.factoring() != Factoring::cholesky)
      return choose(chosen, node.in[0], is_matrix);
    if (node.kind == Kind::slice && !is_matrix) return choose(chosen, node.in[0], false);
    if (apart_.at[id] || node.kind == Kind::argument || node.scope != none) return none;
    chosen.at[id] = true;
    return id;
  }

  // An adjoint that has passed only sums is the same for all samples, as a penalty's is, and the
  // work behind it runs once as it is. In a loop, it would run for each tile.
  constexpr void measure(const List<bool>& active, List<bool>& chosen) {
    List<bool> varies(graph_.size);
    for (int id = graph_.size; id-- > 0;) {
      if (!active.at[id]) continue;
      const Node& node = graph_.at[id];
      const long long work = node.is(Form::view) ? 0 : operations_(graph_, node);
      if (apart_.at[id]) {
        own_work += work;
      } else if (varies.at[id] || node.scope != none) {
        shared_work += node.scope != none ? usual_steps * work : work;
      }
      const bool only_adds = node.applies<ops::Add>() || node.applies<ops::Subtract>();
      const bool has_matrix =
          node.kind == Kind::product || node.kind == Kind::solve || node.kind == Kind::gather;
      for (int i = 0; i < most_operands; ++i) {
        const int operand = node.in[i];
        if (!node.reads_operand(i) || !active.at[operand]) continue;
        varies.at[operand] |=
            varies.at[id] || (apart_.at[id] && (!only_adds || node.scope != none));
        if (!apart_.at[id]) continue;
        const int value = choose(chosen, operand, has_matrix && i == 0);
        if (value != none && has_matrix && i == 0) shared_work += graph_.at[value].width;
      }
      if (node.kind == Kind::insert && node.in[0] != none) varies.at[node.in[0]] |= varies.at[id];
    }
  }

  Nodes graph_;
  List<bool> apart_;  // each sample goes back through it
  Operations operations_;
};

}  // namespace fg::detail
