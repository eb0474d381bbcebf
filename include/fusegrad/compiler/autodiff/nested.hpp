// Derivatives that become values of the graph in which they are taken.
#pragma once

#include "fusegrad/compiler/autodiff/forward.hpp"
#include "fusegrad/compiler/autodiff/reverse.hpp"
#include "fusegrad/compiler/autodiff/rounding_bound.hpp"

namespace fg::detail {

// The derivatives of `root` by a variable, which the builder has opened and this closes.
class Differentiation {
  // Joins what `sweep` gives for each unit vector of a node's width and type. It stands first,
  // because clang evaluates no template that is defined after its use.
  constexpr int stack(int like, auto sweep) const {
    const int width = builder_[like].width;
    const int units = add_identity(builder_, width, builder_[like].type);
    List<int> parts(width);
    for (int i = 0; i < width; ++i) parts[i] = sweep(builder_.slice(units, i * width, width));
    return builder_.concat(parts.begin(), width);
  }

 public:
  constexpr Differentiation(Builder& builder, int variable, int root)
      : builder_(builder),
        variable_(variable),
        root_(root),
        active_(find_active(builder.graph(), only(variable, builder.size()), root, variable)) {
    builder.mark_differentiated(active_, variable);
  }
  constexpr ~Differentiation() { builder_.close_variable(variable_); }
  Differentiation(const Differentiation&) = delete;
  Differentiation& operator=(const Differentiation&) = delete;

  constexpr Dual push_forward(int tangent, int directions = 1) const {
    return ForwardSweep(builder_, active_, variable_, directions).run(tangent, root_);
  }

  constexpr int rounding_bound() const {
    return RoundingBound(builder_, active_, variable_).of(root_);
  }

  constexpr int pull_back(int adjoint, int taken = always) const {
    List<bool> active(active_.size());
    for (int id = variable_; id < active.size(); ++id) active[id] = active_[id];
    return ReverseSweep(builder_, std::move(active), root_, variable_)
        .adjoint_of(variable_, {adjoint, taken});
  }

  // A row for each output. Forward mode takes all inputs in one sweep, side by side in registers,
  // so reverse mode, with a sweep for each output, wins only where those are far fewer.
  constexpr Dual jacobian() const {
    const int inputs = builder_[variable_].width;
    const int outputs = builder_[root_].width;
    const bool reverse =
        inputs > 1 && (outputs == 1 || directions_per_reverse_sweep * outputs < inputs);
    if (reverse && !passes_reversed_loop()) {
      // One output's infinite slope must stay out of the others' rows.
      const bool masks = outputs > 1 && Hazards(builder_).any(root_);
      return {root_,
              stack(root_, [&](int unit) { return pull_back(unit, masks ? unit : always); })};
    }
    if (inputs > most_separate_directions) {
      return push_forward(add_identity(builder_, inputs, builder_[variable_].type), inputs);
    }
    Dual last;
    const int columns =
        stack(variable_, [&](int unit) { return (last = push_forward(unit)).tangent; });
    return {last.value, add_transpose(builder_, columns, inputs, outputs)};
  }

 private:
  // So few directions would leave a register mostly empty; apart, each fuses like the function.
  static constexpr int most_separate_directions = 2;

  static constexpr List<bool> only(int id, int size) {
    List<bool> marks(size);
    marks[id] = true;
    return marks;
  }

  constexpr bool passes_reversed_loop() const {
    for (int id = variable_; id < active_.size(); ++id) {
      const int scope = builder_[id].scope;
      if (active_[id] && scope > variable_ && builder_[scope].is_reversed_loop()) return true;
    }
    return false;
  }

  Builder& builder_;
  int variable_;
  int root_;
  List<bool> active_;
};

}  // namespace fg::detail
