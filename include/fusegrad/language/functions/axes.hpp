// Reduces a matrix along one axis, and repeats a vector into a matrix.
#pragma once

#include <utility>

#include "fusegrad/language/functions/matrices.hpp"

namespace fg {
namespace detail {

template <Kind Reduction>
struct ReduceColumns {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& matrix) {
    using S = ScalarOf<A>;
    constexpr int cols = shape_of<A>.cols;
    return Var<cols, S>(tracer,
                        tracer.reduce(Reduction, intern_row_major<S>(tracer, matrix), cols));
  }

  template <class A>
  FG_PER_ISA static constexpr auto plain(const A& matrix) {
    constexpr int cols = shape_of<A>.cols;
    const auto flat = Reshape<0>::plain(matrix);
    PlainOf<cols, ScalarOf<A>> result;
    for (int i = 0; i < width_of<A>; ++i) {
      auto& own = result.values[i % cols];
      own = i < cols ? flat.values[i] : cpu::Combine<Reduction>::value(own, flat.values[i]);
    }
    return result;
  }
};

template <Kind Reduction, int Axis, class A>
FG_PER_ISA constexpr auto reduce_along(A&& matrix) {
  static_assert(Axis == 0 || Axis == 1, "fg: a matrix has the axes 0 and 1, but another was named");
  if constexpr (Axis == 0 && check_matrix<A>()) {
    return apply_primitive<ReduceColumns<Reduction>>(std::forward<A>(matrix));
  } else {
    return apply_primitive<ReduceColumns<Reduction>>(transpose(std::forward<A>(matrix)));
  }
}

template <int Count, bool AsRows>
struct Repeat {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& x) {
    using S = ScalarOf<A>;
    constexpr int width = Count * width_of<A>;
    const int vector = intern_row_major<S>(tracer, x);
    int node = none;
    if constexpr (std::is_same_v<S, Index>) {  // They have no product.
      int copies[Count] = {};
      for (int& copy : copies) copy = vector;
      node = tracer.concat(copies, Count);
      if constexpr (!AsRows) node = add_transpose(tracer, node, Count, width_of<A>);
    } else {
      node =
          AsRows ? repeat_as_rows(tracer, vector, Count) : repeat_as_columns(tracer, vector, Count);
    }
    return TracedOf<width, AsRows ? Count : width_of<A>, Order::row_major, S>(
        tracer, tracer.widen(node, width));
  }

  template <class A>
  FG_PER_ISA static constexpr auto plain(const A& x) {
    const auto flat = Reshape<0>::plain(x);
    PlainShaped<Count * width_of<A>, AsRows ? Count : width_of<A>, ScalarOf<A>> matrix;
    for (int i = 0; i < matrix.width; ++i)
      matrix.values[i] = flat.values[AsRows ? i % width_of<A> : i / Count];
    return matrix;
  }
};

}  // namespace detail

// Axis 0 gives one result for each column, and axis 1 one for each row.

template <int Axis, detail::Operand A>
FG_PER_ISA constexpr auto sum(A&& matrix) {
  return detail::reduce_along<detail::Kind::sum, Axis>(std::forward<A>(matrix));
}

template <int Axis, detail::Operand A>
FG_PER_ISA constexpr auto mean(A&& matrix) {
  constexpr detail::MatrixShape shape = detail::shape_of<detail::Bare<A>>;
  return sum<Axis>(std::forward<A>(matrix)) /
         static_cast<double>(Axis == 0 ? shape.rows : shape.cols);
}

template <int Axis, detail::Operand A>
FG_PER_ISA constexpr auto amax(A&& matrix) {
  return detail::reduce_along<detail::Kind::maximum, Axis>(std::forward<A>(matrix));
}

template <int Axis, detail::Operand A>
FG_PER_ISA constexpr auto amin(A&& matrix) {
  return -amax<Axis>(-std::forward<A>(matrix));
}

/// The matrix with x as each of its Count rows.
template <int Count, detail::Operand A>
FG_PER_ISA constexpr auto as_rows(A&& x) {
  return detail::apply_primitive<detail::Repeat<Count, true>>(std::forward<A>(x));
}

template <int Count, detail::Operand A>
FG_PER_ISA constexpr auto as_columns(A&& x) {
  return detail::apply_primitive<detail::Repeat<Count, false>>(std::forward<A>(x));
}

/// Of each row.
template <detail::Matrix A>
FG_PER_ISA constexpr auto softmax(const A& matrix) {
  constexpr int cols = detail::shape_of<A>.cols;
  const auto weights = exp(matrix - as_columns<cols>(stop_gradient(amax<1>(matrix))));
  return weights / as_columns<cols>(sum<1>(weights));
}

template <detail::Matrix A>
FG_PER_ISA constexpr auto log_softmax(const A& matrix) {
  constexpr int cols = detail::shape_of<A>.cols;
  const auto shifted = matrix - as_columns<cols>(stop_gradient(amax<1>(matrix)));
  return shifted - as_columns<cols>(log(sum<1>(exp(shifted))));
}

}  // namespace fg
