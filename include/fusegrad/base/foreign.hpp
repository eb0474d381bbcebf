// Other libraries' types, which are recognised without their headers.
#pragma once

#include <utility>

#include "fusegrad/base/values.hpp"

namespace fg::detail {

template <class A>
concept XtensorExpression = requires { typename A::expression_tag; };

template <class A>
concept FixedEigen = Real<typename Bare<A>::Scalar> && Bare<A>::SizeAtCompileTime > 0;

template <FixedEigen A, int Rows = A::RowsAtCompileTime, int Cols = A::ColsAtCompileTime>
using LikeEigen = std::conditional_t<Rows == 1 || Cols == 1, Vec<Rows * Cols, typename A::Scalar>,
                                     Mat<Rows, Cols, typename A::Scalar>>;

// The argument itself, or of Eigen's a copy as a Vec or a Mat.
template <class A>
constexpr decltype(auto) adopted(A&& argument) {
  if constexpr (FixedEigen<A>) {
    constexpr int cols = Bare<A>::ColsAtCompileTime;
    const auto& evaluated = argument.eval();
    LikeEigen<Bare<A>> copy;
    for (int i = 0; i < copy.width; ++i) copy.values[i] = evaluated.coeff(i / cols, i % cols);
    return copy;
  } else {
    return std::forward<A>(argument);
  }
}

}  // namespace fg::detail
