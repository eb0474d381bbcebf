// Changes a value's shape or storage order, and keeps its elements.
#pragma once

#include <utility>

#include "fusegrad/language/plain/apply.hpp"
#include "fusegrad/language/plain/select.hpp"

namespace fg::detail {

// Gives a value, read row by row, this many rows; 0 makes it a vector.
template <int Rows>
struct Reshape {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& value) {
    using S = ScalarOf<A>;
    return TracedOf<width_of<A>, Rows, Order::row_major, S>(tracer,
                                                            intern_row_major<S>(tracer, value));
  }

  template <class A>
  FG_FRONT static constexpr auto plain(const A& value) {
    [[maybe_unused]] constexpr MatrixShape shape = shape_of<A>;
    const auto& array = as_array<Stored<ScalarOf<A>>>(value);
    PlainShaped<width_of<A>, Rows, ScalarOf<A>> result;
    if constexpr (ColumnMajor<A>) {
      plain_select<Selection{0, shape.cols, shape.rows}, width_of<A>>(result, array);
    } else {
      copy_values<width_of<A>>(result.values, array.values);
    }
    return result;
  }
};

// A plain operand's elements, row by row, as a vector of S.
template <class S, class A>
FG_FRONT constexpr PlainOf<width_of<A>, S> flat_as(const A& operand) {
  if constexpr (std::is_same_v<decltype(Reshape<0>::plain(operand)), PlainOf<width_of<A>, S>>) {
    return Reshape<0>::plain(operand);
  } else {
    return {flattened<Stored<S>, MatrixShape{}>(Reshape<0>::plain(operand))};
  }
}

// The operand itself, unless it is a column-major matrix.
template <class A>
FG_FRONT constexpr decltype(auto) row_major(A&& operand) {
  if constexpr (ColumnMajor<A>) {
    return apply_primitive<Reshape<shape_of<Bare<A>>.rows>>(std::forward<A>(operand));
  } else {
    return std::forward<A>(operand);
  }
}

}  // namespace fg::detail
