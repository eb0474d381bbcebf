// Square roots of covariances, on plain and traced values alike.
#pragma once

#include <tuple>

#include "fusegrad/control/toolbox.hpp"

namespace fg::detail::control {

template <class Isa>
struct Roots {
  template <class A, class B>
  static constexpr auto above(const A& a, const B& b) {
    return reshape<kit::rows_of<A> + kit::rows_of<B>, kit::cols_of<A>>(concat(a, b));
  }

  static constexpr auto beside(const auto& a, const auto& b) {
    return transpose(above(transpose(a), transpose(b)));
  }

  // The lower triangle whose columns `peel(rest, t, mask)` takes off a matrix, one by one. It gives
  // the column, and the row whose product with it is taken off.
  template <class A>
  static constexpr auto peeled(const A& a, auto peel) {
    using T = kit::ElementOf<A>;
    constexpr int n = kit::rows_of<A>;
    Vec<n, T> numbers;
    for (int i = 0; i < n; ++i) numbers[i] = static_cast<T>(i);
    const auto positions = fg::lift(a, numbers);
    const auto body = [&](const auto& now, auto t) {
      const auto [column, row] = peel(now.first, t, positions >= cast<T>(t));
      return std::pair(now.first - outer(column, row), column);
    };
    return transpose(fg::trajectory<n>(std::pair(a, positions), body,
                                       [](const auto& now, auto /*t*/) { return now.second; }));
  }

  // The lower triangle l with l lᵀ = a aᵀ, by Gram-Schmidt, which never forms that product.
  static constexpr auto triangular(const auto& a) {
    return peeled(a, [](const auto& rest, auto t, const auto& below) {
      const auto row = rest.at(t);
      const auto squares = dot(row, row);
      const auto direction = where(squares == 0, 0, row / fg::sqrt(squares));
      return std::pair(below * matmul(rest, direction), direction);
    });
  }

  // Of the joint covariance of slopes * x + noise and x, given the roots of x's and the noise's.
  template <class Slopes, class Root>
  static constexpr auto joint(const Slopes& slopes, const Root& root, const auto& noise) {
    const Mat<kit::rows_of<Root>, kit::rows_of<Slopes>, kit::ElementOf<Root>> zeros{};
    return triangular(above(beside(matmul(slopes, root), noise), beside(root, zeros)));
  }

  // Of a matrix that may be singular, of its diagonal, or of one variance for all. It is NaN for
  // what is no covariance.
  template <int N, class Like, class Covariance>
  static constexpr auto root_of(const Like& like, const Covariance& given) {
    using T = kit::ElementOf<Like>;
    const auto covariance = cast<T>(fg::lift(like, given));
    if constexpr (kit::Matrix<Covariance>) {
      const auto matrix = reshape<N, N>(covariance + 0 * like[0]);
      const auto variances = diagonal(matrix);
      const auto root = peeled(matrix, [&](const auto& rest, auto t, const auto& below) {
        const auto row = rest.at(t);
        const auto column =
            where(row[t] > 4 * N * epsilon<T> * variances[t], below * row / fg::sqrt(row[t]), 0);
        return std::pair(column, column);
      });
      const auto missed = square(matmul(root, transpose(root)) - matrix);
      const auto sound = sum(missed > 16 * N * epsilon<T> * outer(variances, variances)) == 0;
      return root * fg::sqrt(2 * sound - 1);
    } else {
      return diag(fg::sqrt(covariance + Vec<N, T>{}));
    }
  }
};

}  // namespace fg::detail::control
