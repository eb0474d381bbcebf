// Reads a covariance that the user gave: a matrix, its diagonal, or one variance for all.
#pragma once

#include <limits>
#include <utility>

#include "fusegrad/toolboxes/control/square_root_factors.hpp"

namespace fg::toolbox::control {

// It is traced if `Like` is.
template <int N, class Like, class Given>
class FG_PER_ISA Covariance {
  using R = SquareRootFactors;
  using T = kit::ElementOf<Like>;
  using Vector = decltype(R::template positions<N>(std::declval<Like>()));
  using Square = decltype(diag(std::declval<Vector>()));

  static constexpr T infinite = (std::numeric_limits<T>::max)();  // also under -ffast-math

 public:
  // `name` is for errors.
  constexpr Covariance(const Like& like, const Given& given, const char* name)
      : matrix_(as_matrix(like, given)), name_(name) {}

  constexpr Vector variances() const { return diagonal(matrix_); }

  // Clears the rows and columns of infinite variances, and gives 1 for each.
  constexpr Vector drop_infinite() {
    const Vector dropped = diagonal(matrix_) >= infinite;
    matrix_ = where(outer(1 - dropped, 1 - dropped), matrix_, 0);
    return dropped;
  }

  // A matrix whose product with its transpose is the covariance.
  constexpr Square root() const {
    const Vector variances = diagonal(matrix_);
    if constexpr (PlainValue<Vector>) {
      for (int i = 0; i < N; ++i) check_variance(i, variances[i]);
      if (sum(matrix_ != 0) == sum(variances != 0)) return diag(fg::sqrt(variances));  // as usual
    }
    const Vector deviations = where(variances == 0, 0, fg::sqrt(variances));
    if constexpr (kit::Matrix<Given>) {
      const Vector divisors = stop_gradient(where(variances == 0, 1, deviations));
      const Square correlations = matrix_ / outer(divisors, divisors);
      const Square root = pivoted_root(correlations);
      // A variance of 0 has no unit, and allows no covariance at all.
      const auto allowed = 8 * sqrt_epsilon<T> * outer(variances > 0, variances > 0);
      const auto missed = fg::abs(matmul(root, transpose(root)) - correlations);
      return R::checked(mul(as_columns<N>(divisors), root), sum(missed <= allowed) == N * N, name_,
                        " is no covariance: it must be symmetric and positive semidefinite");
    } else {
      return R::checked(diag(deviations), sum(variances >= 0 && variances < infinite) == N, name_,
                        " has a variance that is negative or not finite");
    }
  }

  // Gives the triangle l, to whose first N rows this noise was added, the slope that the root
  // lacks.
  template <class L>
  constexpr auto completed(const L& l) const {
    constexpr int more = kit::rows_of<L> - N;
    if constexpr (PlainValue<L> || PlainValue<Given>) {
      return l;
    } else {
      const Vector positive = diagonal(matrix_) != 0;
      const Square lost = where(outer(positive, positive), 0, matrix_);
      if constexpr (more == 0)
        return R::with_slope_of(l, lost);
      else
        return R::with_slope_of(
            l, R::above(R::beside(lost, Mat<N, more, T>{}), Mat<more, N + more, T>{}));
    }
  }

 private:
  constexpr void check_variance(int i, T variance) const {
    if (variance >= infinite) {
      kit::fail("variance ", i, " of ", name_,
                " is infinite, which only a sensor's may be; give a "
                "state that is unknown a large finite one");
    }
    if (variance < 0 || !kit::all_finite(&variance, 1))
      kit::fail("variance ", i, " of ", name_, " is ", variance, ", but must be 0 or more");
  }

  static constexpr Square as_matrix(const Like& like, const Given& given) {
    const auto values = cast<T>(fg::lift(like, given));
    if constexpr (kit::Matrix<Given>)
      return reshape<N, N>(values + Mat<N, N, T>{});
    else
      return diag(values + Vec<N, T>{});
  }

  // Cholesky's method, which takes the largest variance first and so is stable for a singular
  // matrix too (Higham, 1990).
  static constexpr Square pivoted_root(const Square& correlations) {
    const auto body = [](const auto& now, auto /*t*/) {
      const auto pivot = R::at_largest(diagonal(now.second));
      const auto row = matmul(pivot, now.second);
      const auto variance = dot(row, pivot);
      const auto column = where(variance > 4 * N * epsilon<T>, row / fg::sqrt(variance), 0);
      return std::pair(column, now.second - outer(column, column));
    };
    return transpose(fg::trajectory<N>(std::pair(diagonal(correlations), correlations), body,
                                       [](const auto& now, auto /*t*/) { return now.first; }));
  }

  Square matrix_;
  const char* name_;
};

template <int N, class Like, class Given>
FG_PER_ISA constexpr auto covariance_of(const Like& like, const Given& given, const char* name) {
  return Covariance<N, Like, Given>(like, given, name);
}

}  // namespace fg::toolbox::control
