// How far rounding may move a function's result: a running error bound, after Higham, "Accuracy and
// Stability of Numerical Algorithms", 3.3. It is a forward sweep whose tangents are bounds. The
// point starts with its last digit, and each operation adds its own.
#pragma once

#include "fusegrad/compiler/autodiff/forward.hpp"
#include "fusegrad/compiler/ops/piecewise.hpp"

namespace fg::detail {

class RoundingBound : ForwardSweep {
 public:
  constexpr RoundingBound(Builder& builder, const List<bool>& active, int variable)
      : ForwardSweep(builder, active, variable, 1) {}

  constexpr int of(int root) {
    const bool copies = passes_loop();
    if (copies) own_nodes_.find(builder_, variable_, active_.size());
    tangents_[0] = last_digit(variable_);
    for (int id = variable_ + 1; id < active_.size(); ++id) {
      if (copies && own_nodes_.holds(id)) replay_.copy(id);
      tangents_[id - variable_] = needs_tangent(id) ? bound_for(id) : none;
    }
    return dense(root);
  }

 private:
  constexpr int size_of(int id) { return id == none ? none : add_map<ops::Abs>(builder_, {id}); }

  // Functions such as exp are accurate to a few ulp, and arithmetic to one.
  constexpr int last_digit(int id) {
    const double epsilon = builder_[id].type == Type::f32 ? simd::Format<float>::epsilon
                                                          : simd::Format<double>::epsilon;
    return (term(size_of(replay_[id])) * (builder_[id].costly ? 4 * epsilon : epsilon)).id;
  }

  // In a loop, errors keep their signs, as their sizes alone would grow exponentially.
  constexpr int bound_for(int id) {
    const Node node = builder_[id];
    const bool computes = node.kind == Kind::map
                              ? !node.applies<ops::Where>()
                              : node.kind == Kind::solve || node.kind == Kind::pivots ||
                                    node.kind == Kind::ruled || node.kind == Kind::convert;
    if (node.scope > variable_) return add(tangent_for(id), computes ? last_digit(id) : none);
    if (node.kind == Kind::product) {
      Node sizes = builder_[replay_[id]];
      sizes.in[0] = size_of(sizes.in[0]), sizes.in[1] = size_of(sizes.in[1]);
      return through_product(sizes, node);
    }
    if (node.kind == Kind::final) return size_of(tangent_for(id));
    if (!computes) return tangent_for(id);
    if (node.kind != Kind::map) return add(size_of(tangent_for(id)), last_digit(id));
    int total = last_digit(id);
    for (int i = 0; i < most_operands; ++i) {
      if (tangent(node.in[i]) != none)
        total = add(total, size_of(through_operand(replay_[id], node, i)));
    }
    return total;
  }
};

}  // namespace fg::detail
