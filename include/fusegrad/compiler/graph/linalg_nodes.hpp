// Adds the nodes of linear algebra. Only `solve` and `pivots` read LU factors, and to a derivative
// they stand for their matrix.
#pragma once

#include "fusegrad/compiler/graph/matrices.hpp"

namespace fg::detail {

constexpr int add_factors(Builder& builder, int matrix, Factoring how, int order) {
  const int operand = builder.stored(matrix);
  return builder.add(
      Node::factor(builder[operand].type, width_of_factors(how, order), operand, how, order));
}

constexpr int add_solve(Builder& builder, int factors, int sides, System with, int columns) {
  const int operands[] = {builder.stored(factors), builder.stored(sides)};
  const Node b = builder[operands[1]];
  return builder.add(Node::solve(b.type, b.width, operands[0], operands[1], with, columns));
}

constexpr int add_summary(Builder& builder, int factors, Summary what, int order) {
  return builder.add(Node::pivots(builder[factors].type, factors, what, order));
}

// 1 if the factors, or the triangle, are singular.
constexpr int add_singularity(Builder& builder, int factors, bool is_triangle, int order) {
  const int flag = is_triangle ? add_summary(builder, factors, Summary::any_zero, order)
                               : builder.slice(factors, builder[factors].width - 1, 1);
  return add_map<ops::StopGradient>(builder, {flag});
}

}  // namespace fg::detail
