// Copies between Eigen's fixed-size values and ours.
#pragma once

#include <Eigen/Core>

#include "fusegrad/base/foreign.hpp"
#include "fusegrad/language/functions/reshape.hpp"

namespace fg {

/// A Vec for a row or a column, and otherwise a Mat. It also takes an expression or a block.
template <class Derived>
auto from_eigen(const Eigen::DenseBase<Derived>& x) {
  static_assert(detail::FixedEigen<Derived>,
                "fg: from_eigen needs float or double, and a size that is fixed at compile time; "
                "take a part such as x.head<3>(), or pass a batch as fg::rows<N>(matrix)");
  if constexpr (detail::FixedEigen<Derived>)
    return detail::adopted(x.derived());
  else
    return Vec<1>{};
}

/// An Eigen::Matrix, of one column for a vector.
template <detail::Operand A>
FG_PER_ISA auto to_eigen(const A& x) {
  static_assert(!detail::Traced<A>,
                "fg: Eigen cannot hold a traced value; call Eigen code through fg::external");
  using T = detail::Stored<detail::ScalarOf<A>>;
  constexpr int width = detail::width_of<A>;
  constexpr int rows = detail::Matrix<A> ? detail::shape_of<A>.rows : width, cols = width / rows;
  Eigen::Matrix<T, rows, cols> result;
  if constexpr (!detail::Traced<A>) {
    const auto flat = detail::flat_as<T>(x);
    for (int i = 0; i < width; ++i) result(i / cols, i % cols) = flat.values[i];
  }
  return result;
}

}  // namespace fg
