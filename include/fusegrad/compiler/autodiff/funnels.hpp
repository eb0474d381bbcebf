// A funnel is a stretch of a function with one way in, that ends in a product with few results, as
// a network does. Its Jacobian takes a direction for each of those, from the end, which may be far
// fewer than the directions of the forward sweep around it.
#pragma once

#include "fusegrad/compiler/autodiff/activity.hpp"
#include "fusegrad/compiler/autodiff/hazards.hpp"
#include "fusegrad/compiler/autodiff/slopes.hpp"
#include "fusegrad/compiler/graph/order.hpp"
#include "fusegrad/compiler/graph/replay.hpp"
#include "fusegrad/compiler/ops/elementary.hpp"

namespace fg::detail {

class Funnels {
 public:
  // As for the ForwardSweep, whose copies of the nodes `replay` has.
  constexpr Funnels(Builder& builder, const List<bool>& active, int variable, Hazards& hazards,
                    const Replay& replay)
      : builder_(builder),
        active_(active),
        variable_(variable),
        hazards_(hazards),
        replay_(replay) {}

  // The start of the funnel that saves most, or none if none saves a quarter of its products.
  constexpr int entry_to(int exit, int directions) {
    const long long outputs = builder_[exit].width;
    if (outputs >= directions || !can_hold(exit, false)) return none;
    count_uses();
    List<int> uses_within(exit + 1);
    long long work = 0;
    long long most_saved = 0;
    int entry = none;
    bool has_branched = false;
    const List<int> order = list_active(builder_, active_, variable_, exit);
    for (int at = order.size() - 1, ways_in = 1; at >= 0; --at) {
      const int id = order.at[at];
      if (id != exit && uses_within[id] == 0) continue;
      const Node& node = builder_[id];
      const long long saved = work * (directions - outputs) - outputs * node.width * directions;
      if (ways_in-- == 1 && saved > most_saved && 4 * saved > work * directions)
        most_saved = saved, entry = id;
      if (id == variable_ || !can_hold(id, has_branched) ||
          (id != exit && uses_within[id] < uses_[id]))
        break;
      has_branched = has_branched || node.applies<ops::Where>();
      if (node.kind == Kind::product) work += builder_[node.in[0]].width;
      for (int i = 0; i < most_operands; ++i) {
        if (varies(node, i) && uses_within[node.in[i]]++ == 0) ++ways_in;
      }
    }
    return entry;
  }

  // A row for each element of the entry, and a column for each of the exit.
  constexpr int transposed_jacobian(int entry, int exit) {
    const int outputs = builder_[exit].width;
    List<int> adjoints(exit + 1);  // 0 for none, as the variable comes after a node
    adjoints[exit] = add_identity(builder_, outputs, builder_[exit].type);
    bool has_branched = false;
    const List<int> order = list_active(builder_, active_, variable_, exit);
    for (int at = order.size() - 1; order.at[at] != entry; --at) {
      const int id = order.at[at];
      if (adjoints[id] == 0) continue;
      const Node node = builder_[id];
      has_branched = has_branched || node.applies<ops::Where>();
      for (int i = 0; i < most_operands; ++i) {
        if (!varies(node, i)) continue;
        const Term part = pulled(replay_[id], i, term(adjoints[id]), outputs, has_branched);
        int& total = adjoints[node.in[i]];
        total = builder_.widen(total == 0 ? part.id : (term(total) + part).id,
                               builder_[node.in[i]].width * outputs);
      }
    }
    return adjoints[entry];
  }

 private:
  constexpr Term term(int id) const { return {&builder_, id}; }

  constexpr bool varies(const Node& node, int operand) const {
    return passes_gradient(node, operand) && active_[node.in[operand]];
  }

  constexpr void count_uses() {
    if (uses_.size() > 0) return;
    while (uses_.size() < active_.size()) uses_.push(0);
    for (int id = variable_; id < active_.size(); ++id) {
      for (int i = 0; i < most_operands && active_[id]; ++i) {
        if (varies(builder_[id], i)) ++uses_[builder_[id].in[i]];
      }
    }
  }

  // The Jacobian meets the tangents in a plain product. So it must be finite where the function is,
  // and must not be relied on to reject an infinite tangent.
  constexpr bool can_hold(int id, bool has_branched) {
    const Node node = builder_[id];
    if (node.kind == Kind::product) return node.columns() == 1 && !varies(node, 0);
    const bool is_elu_tail =
        has_branched && node.applies<ops::Expm1>();  // rejected before it overflows
    if (node.kind != Kind::map || (node.slope == ops::Slope::pole && !is_elu_tail)) return false;
    for (int i = 0; i < most_operands; ++i) {
      if (varies(node, i) && (builder_[node.in[i]].width != node.width || hazards_.masks(node, i)))
        return false;
    }
    return !node.applies<ops::Where>() || (varies(node, 1) && varies(node, 2)) || !hazards_.any(id);
  }

  // Behind a `where`, a rejected adjoint is 0, and must stay so at any slope.
  constexpr Term pulled(int id, int operand, Term adjoint, int outputs, bool has_branched) {
    const Node node = builder_[id];
    if (node.kind == Kind::product)
      return term(
          add_product(builder_, node.in[0], adjoint.id, other_major(node.left_major()), outputs));
    if (node.applies<ops::Where>()) {
      const Term condition = term(repeat_as_columns(builder_, node.in[0], outputs));
      return operand == 1 ? call<ops::Where>(condition, adjoint, 0)
                          : call<ops::Where>(condition, 0, adjoint);
    }
    const int slopes = slope_of(builder_, id, operand);
    if (slopes == none) return adjoint.literal(0);
    const Term factors = term(repeat_as_columns(builder_, slopes, outputs));
    return has_branched && !factors.is_small_literal() ? call<ops::ScaleTangent>(adjoint, factors)
                                                       : factors * adjoint;
  }

  Builder& builder_;
  const List<bool>& active_;
  int variable_;
  Hazards& hazards_;
  const Replay& replay_;
  List<int> uses_;  // by active nodes
};

}  // namespace fg::detail
