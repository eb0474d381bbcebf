// Solves a positive-definite system.
#pragma once

#include <array>
#include <utility>

#include "fusegrad/functions/axes.hpp"
#include "fusegrad/functions/linear.hpp"

namespace fg {
namespace detail::inline FG_ISA {

// A symmetric positive-definite matrix needs no pivoting, and so no branch.
template <int N>
class Solve {
 public:
  template <class B>
  constexpr auto operator()(const auto& flat, const B& sides) const {
    constexpr int columns = B::width / N;
    const auto a = reshape<N, N>(flat);
    const auto b = reshape<N, columns>(sides);
    const auto [x, grew] = [&] {
      if constexpr (N <= most_unrolled) {
        return eliminate<columns>(a, b, std::make_integer_sequence<int, N>{});
      } else {
        return by_factors(flat, sides);
      }
    }();
    return elementwise<ops::AccurateSolution>(x, grew * misses(a, reshape<N, columns>(x), b));
  }

 private:
  // So few unknowns fuse with what is around them.
  static constexpr int most_unrolled = 4;

  // Gauss-Jordan elimination on the rows of [a b].
  template <int Columns, int... Row>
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
    return std::pair(concat(slice<N, Columns>(rows[Row])...), grew);
  }

  static constexpr auto by_factors(const auto& a, const auto& b) {
    const auto f = factors_of<Factoring::lu_without_exchanges, N>(a);
    const auto pivots = stop_gradient(dispatch<Slice<0, N, N + 1>>(f));
    const auto positive = elementwise<ops::PositivePivot>((fg::min)(pivots)) > 0;
    const auto grew = sum(pivots > 16 * fg::abs(dispatch<Slice<0, N, N + 1>>(a)));
    return std::pair(solved<System::general, N>(f, b), positive * grew);
  }

  // Without symmetry, a tiny pivot makes a later one grow, and rounding may then lose an equation.
  template <class X>
  static constexpr auto misses(const auto& a, const X& x, const auto& b) {
    constexpr double tolerance = std::is_same_v<ScalarOf<X>, float> ? 1e-4 : 1e-9;
    const auto allowed = sum<1>(fg::abs(a)) * concat(sum(fg::abs(x))) * tolerance;
    return sum(fg::abs(matmul(a, x) - b) > as_columns<X::cols()>(allowed));
  }
};

}  // namespace detail::inline FG_ISA

inline namespace FG_ISA {

/// The x with a * x = b, for a positive-definite a and a vector or matrix b.
template <detail::Operand A, detail::Operand B>
constexpr auto solve(A&& a, B&& b) {
  return detail::on_system<detail::Solve<detail::order_of<A>>, B>(std::forward<A>(a),
                                                                  std::forward<B>(b));
}

}  // namespace FG_ISA
}  // namespace fg
