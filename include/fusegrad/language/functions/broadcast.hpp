// Applies an element-wise operation to operands of any kind.
#pragma once

#include <type_traits>

#include "fusegrad/language/functions/reshape.hpp"
#include "fusegrad/language/plain/elementwise.hpp"

namespace fg::detail {

template <class... A>
inline constexpr MatrixShape common_shape = [] {
  MatrixShape first;
  constexpr int width = first_wide<width_of<A>...>;  // A matrix of one element broadcasts too.
  ((first = first.rows == 0 && width_of<A> == width ? shape_of<A> : first), ...);
  return first;
}();

template <class... A>
constexpr auto refuse_shapes() {
  static_assert(already_reported<A...>,
                "fg: an element-wise operation needs matrices of one shape, but a matrix met "
                "something else; for a product write matrix * vector");
}

// Matrices take part as their elements in storage order, so they only meet their like.
template <class... A>
constexpr auto check_shapes() {
  constexpr int width = first_wide<width_of<A>...>;
  if constexpr (!((width_of<A> == 1 || shape_of<A> == common_shape<A...>) && ...)) {
    if (!std::is_constant_evaluated()) refuse_shapes<A...>();
    return false;
  } else if constexpr (((width_of<A> == 1 || width_of<A> == width) && ...)) {
    return true;
  } else {
    return check_width<width, first_wide<(width_of<A> == width ? 1 : width_of<A>)...>>();
  }
}

template <class Op>
struct Elementwise {
  template <class... A>
  struct Result {
    static constexpr int width = first_wide<width_of<A>...>;
    using Common = CommonScalar<A...>;
    using Scalar =
        std::conditional_t<std::is_same_v<Common, Index> && !ops::OnIntegers<Op>, Weak, Common>;
    static constexpr MatrixShape shape = common_shape<A...>;
    using Recorded = TracedOf<width, shape.rows, shape.order, Scalar>;
  };

  template <class... A>
  static constexpr auto traced(Tracer& tracer, const A&... operands) {
    using R = Result<A...>;
    // A braced list fixes the order of the nodes, whatever the compiler.
    int nodes[] = {intern<typename R::Scalar>(tracer, operands)...};
    // An operation that can refuse does so for its last operand, and takes a 1 there.
    if constexpr (ops::CanRefuse<Op, Stored<typename R::Scalar>, sizeof...(A)>)
      nodes[sizeof...(A) - 1] = tracer.while_running(nodes[sizeof...(A) - 1], 1);
    if constexpr (is_among<Op, ops::Multiply, ops::Divide>) {
      if (tracer.is_literal(nodes[1], 1)) return typename R::Recorded(tracer, nodes[0]);
    }
    return typename R::Recorded(tracer, add_map<Op>(tracer, nodes));
  }

  template <class... A>
  FG_FRONT static constexpr auto plain(const A&... operands) {
    using R = Result<A...>;
    if constexpr ((Number<A> && ...)) {
      using Common = std::common_type_t<A..., int>;
      using T =
          std::conditional_t<std::is_same_v<Common, float> || ops::OnIntegers<Op>, Common, double>;
      return Op::value(static_cast<T>(operands)...);
    } else if constexpr (check_shapes<A...>() && R::shape.rows > 0) {
      using T = Stored<typename R::Scalar>;
      return as_matrix<R::shape>(
          plain_elementwise<Op, PlainOf<R::width, typename R::Scalar>>(as_array<T>(operands)...));
    } else if constexpr (check_shapes<A...>()) {
      using T = Stored<typename R::Scalar>;
      return plain_elementwise<Op, PlainOf<R::width, typename R::Scalar>>(as_array<T>(operands)...);
    } else {
      return PlainOf<R::width, typename R::Scalar>{};
    }
  }
};

template <class A>
constexpr auto number_in(const A& operand) {
  if constexpr (Traced<A>) {
    return operand.number();
  } else {
    return operand;
  }
}

template <class First, class... Rest>
constexpr auto applier_among() {
  if constexpr (SelfApplying<First>) {
    return typename Bare<First>::applier{};
  } else {
    return applier_among<Rest...>();
  }
}

template <class Op, class... A>
FG_FRONT constexpr auto elementwise(A&&... operands) {
  if constexpr ((SelfApplying<A> || ...)) {
    return decltype(applier_among<A...>())::template apply<Op>(std::forward<A>(operands)...);
  } else if constexpr ((ColumnMajor<A> || ...) && ((Matrix<A> && !ColumnMajor<A>) || ...)) {
    return elementwise<Op>(row_major(std::forward<A>(operands))...);
  } else if constexpr ((Traced<A> || ...) && ((Traced<A> || Number<A>) && ...)) {
    using Checked [[maybe_unused]] = decltype(check_shapes<Bare<A>...>());
    // Vars that still are plain numbers, such as a sum that starts at 0, stay so.
    using R = typename Elementwise<Op>::template Result<Bare<A>...>;
    using Result = typename R::Recorded;
    using T = Stored<typename R::Scalar>;
    if (!(has_graph(operands) || ...))
      return Result(Op::value(static_cast<T>(number_in(operands))...));
    return Elementwise<Op>::traced(*find_tracer(operands...), operands...);
  } else {
    using Checked [[maybe_unused]] = decltype(check_shapes<Bare<A>...>());
    return apply_primitive<Elementwise<Op>>(std::forward<A>(operands)...);
  }
}

}  // namespace fg::detail
