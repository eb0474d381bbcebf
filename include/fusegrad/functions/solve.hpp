// Solves a small positive-definite system.
#pragma once

#include <array>
#include <utility>

#include "fusegrad/functions/axes.hpp"
#include "fusegrad/functions/matrices.hpp"
#include "fusegrad/ops/checks.hpp"

namespace fg {
namespace detail::inline FG_ISA {

// Gauss-Jordan elimination on the rows of [a b]. A symmetric positive-definite matrix needs no
// pivoting, and so no branch.
template <int N, int Columns>
struct Solve {
  template <class A, class B>
  static constexpr auto traced(Tracer& tracer, const A& a, const B& b) {
    using S = Scalar<A, B>;
    const VarMat<N, N, S> matrix(tracer, intern_row_major<S>(tracer, a));
    const VarMat<N, Columns, S> sides(tracer, intern_row_major<S>(tracer, b));
    return dispatch<Reshape<shape_of<B>.rows>>(eliminate(matrix, sides, each_row));
  }

  template <class A, class B>
  static constexpr auto plain(const A& a, const B& b) {
    using T = Stored<Scalar<A, B>>;
    const auto solution = eliminate(reshape<N, N>(cast<T>(Reshape<0>::plain(a))),
                                    reshape<N, Columns>(cast<T>(Reshape<0>::plain(b))), each_row);
    PlainShaped<N * Columns, shape_of<B>.rows, Scalar<A, B>> result;
    for (int i = 0; i < N * Columns; ++i) result.values[i] = solution.values[i];
    return result;
  }

 private:
  static constexpr std::make_integer_sequence<int, N> each_row{};

  template <class A, class B>
  using Scalar = std::conditional_t<Real<CommonScalar<A, B>>, CommonScalar<A, B>, Weak>;

  template <int... Row>
  static constexpr auto eliminate(const auto& a, const auto& b,
                                  std::integer_sequence<int, Row...> /*rows*/) {
    std::array rows{concat(a.at(Row), b.at(Row))...};
    auto grew = concat(0 * a(0, 0));
    for (int pivot = 0; pivot < N; ++pivot) {
      const auto divisor = elementwise<ops::PositivePivot>(rows[pivot][pivot]);
      if (pivot > 0) grew = grew + (divisor > 16 * fg::abs(a(pivot, pivot)));
      rows[pivot] = rows[pivot] / divisor;
      for (int row = 0; row < N; ++row) {
        if (row != pivot) rows[row] = rows[row] - rows[row][pivot] * rows[pivot];
      }
    }
    const auto x = concat(slice<N, Columns>(rows[Row])...);
    return elementwise<ops::AccurateSolution>(x, grew * misses(a, reshape<N, Columns>(x), b));
  }

  // Without symmetry, a tiny pivot makes a later one grow, and rounding may then lose an equation.
  template <class X>
  static constexpr auto misses(const auto& a, const X& x, const auto& b) {
    constexpr double tolerance = std::is_same_v<ScalarOf<X>, float> ? 1e-4 : 1e-9;
    const auto allowed = sum<1>(fg::abs(a)) * concat(sum(fg::abs(x))) * tolerance;
    return sum(fg::abs(matmul(a, x) - b) > as_columns<Columns>(allowed));
  }
};

}  // namespace detail::inline FG_ISA

inline namespace FG_ISA {

/// The x with a * x = b, for a positive-definite a and a vector or matrix b.
template <detail::Operand A, detail::Operand B>
constexpr auto solve(A&& a, B&& b) {
  constexpr detail::MatrixShape shape = detail::shape_of<detail::Bare<A>>;
  constexpr int rows =
      detail::Matrix<B> ? detail::shape_of<detail::Bare<B>>.rows : detail::width_of<B>;
  constexpr bool square = shape.rows > 0 && shape.rows == shape.cols;
  static_assert(square, "fg: solve needs a square matrix first, but got another shape");
  if constexpr (square && detail::check_width<square ? shape.rows : rows, rows>()) {
    return detail::dispatch<detail::Solve<rows, detail::width_of<B> / rows>>(std::forward<A>(a),
                                                                             std::forward<B>(b));
  } else {
    return b;
  }
}

}  // namespace FG_ISA
}  // namespace fg
