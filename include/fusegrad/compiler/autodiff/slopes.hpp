// The slopes that both modes of differentiation multiply by.
#pragma once

#include "fusegrad/compiler/graph/matrices.hpp"

namespace fg::detail {

// The slope of an element-wise node by one operand, or none.
constexpr int slope_of(Builder& builder, int id, int operand) {
  const Node node = builder[id];
  int slopes[most_operands] = {none, none, none};
  node.rule(builder, id, builder.literal(1, node.type), slopes);
  return slopes[operand];
}

// The slope of a maximum by each element of its operand. Ties share it, and so do NaNs.
constexpr int slopes_of_maximum(Builder& builder, int maximum) {
  const Node node = builder[maximum];
  const Term x{&builder, node.in[0]};
  const int rows = x.node().width / node.width;
  const Term equal = call<ops::Equal>(x, Term{&builder, repeat_as_rows(builder, maximum, rows)});
  const Term hit = call<ops::Or>(equal, call<ops::NotEqual>(x, x));
  return (hit / Term{&builder, repeat_as_rows(builder, builder.sum(hit.id, node.width), rows)}).id;
}

}  // namespace fg::detail
