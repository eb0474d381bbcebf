// Adds the nodes that treat a value as a matrix.
#pragma once

#include "fusegrad/compiler/graph/term.hpp"
#include "fusegrad/compiler/ops/logic.hpp"

namespace fg::detail {

constexpr Major other_major(Major major) {
  return major == input_major ? output_major : input_major;
}

// The blocks of a matrix of rows x columns equal blocks change places, and keep their contents.
constexpr int add_transpose(Builder& builder, int matrix, int rows, int columns) {
  const Node from = builder[matrix];
  if (rows == 1 || columns == 1) return matrix;
  if (from.kind == Kind::transpose && from.rows() == columns && from.columns() == rows) {
    return from.in[0];
  }
  return builder.add(Node::transpose(from.type, from.width, matrix, rows, columns));
}

constexpr int add_product(Builder& builder, int left, int right, Major major, int columns = 1) {
  const Node matrix = builder[left];
  const int depth = builder[right].width / columns;
  const int rows = matrix.width / depth;
  // A transposed matrix is the same memory in the other order.
  if (matrix.kind == Kind::transpose && matrix.rows() * matrix.columns() == matrix.width &&
      matrix.columns() == (major == output_major ? rows : depth)) {
    return add_product(builder, matrix.in[0], right, other_major(major), columns);
  }
  const int operands[] = {builder.stored(left), builder.stored(right)};
  return builder.add(
      Node::product(matrix.type, rows * columns, operands[0], operands[1], major, columns));
}

// Element (i, j) is left[i] * right[j].
constexpr int add_outer(Builder& builder, int left, int right) {
  if (builder[left].width == 1 || builder[right].width == 1) {
    return (Term{&builder, left} * Term{&builder, right}).id;
  }
  return add_product(builder, left, right, output_major, builder[right].width);
}

constexpr int add_ones(Builder& builder, int like, int width) {
  return builder.widen(builder.literal(1, builder[like].type), width);
}

// A matrix with `value` as each of its columns, or as each of its rows. Width 1 stays as it is,
// because it broadcasts.
constexpr int repeat_as_columns(Builder& builder, int value, int columns) {
  if (builder[value].width == 1 || columns == 1) return value;
  return add_outer(builder, value, add_ones(builder, value, columns));
}

constexpr int repeat_as_rows(Builder& builder, int value, int rows) {
  if (builder[value].width == 1 || rows == 1) return value;
  return add_outer(builder, add_ones(builder, value, rows), value);
}

constexpr int add_cumulation(Builder& builder, int matrix, int columns, bool from_last) {
  const int width = builder[matrix].width;
  if (width == columns) return matrix;
  return builder.add(Node::cumulate(builder[matrix].type, width, matrix, columns, from_last));
}

constexpr int add_identity(Builder& builder, int rows, Type type) {
  if (rows == 1) return builder.literal(1, type);
  return builder.add(Node::identity(type, rows));
}

}  // namespace fg::detail
