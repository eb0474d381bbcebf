// What the derivatives of linear algebra share in both modes. An element of a matrix here may be a
// row of tangents, one for each direction.
#pragma once

#include "fusegrad/compiler/graph/linalg_nodes.hpp"

namespace fg::detail {

constexpr int lower_triangle(Builder& builder, int matrix, int order, int directions = 1) {
  const int identity = add_identity(builder, order, builder[matrix].type);
  const int ones = add_cumulation(builder, identity, order, false);
  return call<ops::Where>(Term{&builder, repeat_as_columns(builder, ones, directions)},
                          Term{&builder, matrix}, 0)
      .id;
}

// The lower triangle, with half the diagonal. With its transpose it adds up to a symmetric matrix.
constexpr int lower_half(Builder& builder, int matrix, int order, int directions = 1) {
  const Term identity{&builder, add_identity(builder, order, builder[matrix].type)};
  const Term weights{&builder, repeat_as_columns(builder, (1 - 0.5 * identity).id, directions)};
  return (weights * Term{&builder, lower_triangle(builder, matrix, order, directions)}).id;
}

constexpr int plus_transpose(Builder& builder, int matrix, int order) {
  return (Term{&builder, matrix} + Term{&builder, add_transpose(builder, matrix, order, order)}).id;
}

// L⁻¹ Mᵀ L⁻ᵀ, or the same with the transpose of L.
constexpr int solve_both_sides(Builder& builder, int lower, int matrix, System with, int order) {
  const int columns = builder[matrix].width / order;
  const int half = add_solve(builder, lower, matrix, with, columns);
  return add_solve(builder, lower, add_transpose(builder, half, order, order), with, columns);
}

// The slope of a determinant, or of its logarithm, by each element of its matrix.
constexpr int slopes_of_determinant(Builder& builder, int id) {
  const Node node = builder[id];
  const int identity = add_identity(builder, node.order(), node.type);
  const Term inverse{
      &builder, add_solve(builder, node.in[0], identity, System::general_transposed, node.order())};
  return node.summary() == Summary::determinant ? (Term{&builder, id} * inverse).id : inverse.id;
}

}  // namespace fg::detail
