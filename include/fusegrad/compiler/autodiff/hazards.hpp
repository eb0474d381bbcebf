// Finds the values behind which a derivative may meet an infinity. 0 times that is NaN, so there
// a rejected operand must be masked, as `where` masks a branch. Elsewhere that would only cost
// time.
#pragma once

#include <utility>

#include "fusegrad/compiler/graph/builder.hpp"

namespace fg::detail {

class Hazards {
 public:
  constexpr explicit Hazards(const Builder& builder) : builder_(builder) {}

  constexpr bool any(int id) { return of(id) != Hazard::none; }

  // Whether a node can reject this operand, and must then keep it out of a derivative.
  constexpr bool masks(const Node& node, int operand) {
    if (node.kind == Kind::maximum || node.slope == ops::Slope::choice)
      return any(node.in[operand]);
    // Most gates follow a layer, whose products a mask would slow down.
    return node.slope == ops::Slope::gate && of(node.in[operand]) == Hazard::pole;
  }

 private:
  enum class Hazard : unsigned char { none, infinite_factor, pole_behind_product, pole };

  constexpr Hazard of(int id) {
    if (id >= found_.size()) extend();
    return found_[id];
  }

  constexpr Hazard own(const Node& node) const {
    if (node.slope == ops::Slope::pole) return Hazard::pole;
    if (node.slope != ops::Slope::operand) return Hazard::none;
    for (const int factor : node.in) {
      if (factor != none && builder_[factor].kind == Kind::literal) return Hazard::none;
    }
    return Hazard::infinite_factor;
  }

  // A `next` feeds its state, which comes earlier, so the sweep repeats until stable.
  constexpr void extend() {
    const int first = found_.size();
    while (found_.size() < builder_.size()) found_.push(Hazard::none);
    for (bool changed = true; std::exchange(changed, false);) {
      for (int id = first; id < builder_.size(); ++id) {
        const Node& node = builder_[id];
        Hazard worst = node.kind == Kind::state ? found_[id] : own(node);
        for (int i = 0; i < most_operands; ++i) {
          if (node.in[i] != none && found_.at[node.in[i]] > worst) worst = found_.at[node.in[i]];
        }
        if (is_layer(node))
          worst = worst >= Hazard::pole_behind_product ? Hazard::pole_behind_product : Hazard::none;
        found_[id] = worst;
        if (!node.writes_state()) continue;
        Hazard& state = found_[state_of(builder_.graph().at, id)];
        if (worst > state) state = worst, changed = true;
      }
    }
  }

  constexpr bool is_layer(const Node& node) const {
    return node.kind == Kind::product && builder_[node.in[0]].kind == Kind::argument;
  }

  const Builder& builder_;
  List<Hazard> found_;
};

}  // namespace fg::detail
