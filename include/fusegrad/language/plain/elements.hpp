// A plain operand's elements as one array of the type that is computed in, and back.
#pragma once

#include <type_traits>

#include "fusegrad/language/trace/promotion.hpp"

namespace fg::detail {

// A plain value's elements, in the storage order of Shape.
template <class T, MatrixShape Shape, class Plain>
constexpr auto flattened(const Plain& plain) {
  Vec<width_of<Plain>, T> flat;
  for (int i = 0; i < width_of<Plain>; ++i) {
    if constexpr (Number<Plain>) {
      flat.values[i] = static_cast<T>(plain);
    } else if constexpr (is_mat<Plain>) {
      flat.values[Shape.position(i / Shape.cols, i % Shape.cols)] = static_cast<T>(plain.values[i]);
    } else {
      flat.values[i] = static_cast<T>(plain.values[i]);
    }
  }
  return flat;
}

// The reverse, for a Shape that is a matrix's.
template <MatrixShape Shape, class Flat>
constexpr auto as_matrix(const Flat& flat) {
  PlainShaped<Flat::width, Shape.rows, ScalarOf<Flat>> matrix;
  for (int i = 0; i < Flat::width; ++i) {
    matrix.values[i] = flat.values[Shape.position(i / Shape.cols, i % Shape.cols)];
  }
  return matrix;
}

// The operand as an array of T: itself where possible, and otherwise a converted copy.
template <class T, class A>
FG_INLINE constexpr decltype(auto) as_array(const A& operand) {
  if constexpr (Number<A>) {
    return Vec<1, T>{static_cast<T>(operand)};
  } else if constexpr (LazyExpression<A>) {
    return flattened<T, A::shape>(operand.plain());
  } else if constexpr (std::is_same_v<typename A::value_type, T>) {
    return operand;
  } else {
    return flattened<T, shape_of<A>>(operand);
  }
}

}  // namespace fg::detail
