// Square roots of covariances, on plain and traced values alike.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "fusegrad/toolboxes/control/plain_values.hpp"

namespace fg::toolbox::control {

// Half of T's digits.
template <class T>
inline constexpr T sqrt_epsilon = static_cast<T>(std::is_same_v<T, float> ? 0x1p-12 : 0x1p-26);

// What the rounding of many steps may add up to.
template <class T>
inline constexpr T gathered_rounding = (std::is_same_v<T, float> ? 0x1p7F : 0x1p12F) * epsilon<T>;

template <class X>
concept PlainValue = kit::Number<X> || requires(const X& x) { x.data(); };

// A matrix a that stands for a aᵀ, and for each element the size of the terms that it came from.
template <class Matrix>
struct Factor {
  Matrix value, terms;
};

template <class Matrix>
Factor(Matrix, Matrix) -> Factor<Matrix>;

struct FG_PER_ISA SquareRootFactors {
  template <class A, class B>
  static constexpr auto above(const A& a, const B& b) {
    return reshape<kit::rows_of<A> + kit::rows_of<B>, kit::cols_of<A>>(concat(a, b));
  }

  static constexpr auto beside(const auto& a, const auto& b) {
    return transpose(above(transpose(a), transpose(b)));
  }

  template <int N, class Like>
  static constexpr auto positions(const Like& like) {
    Vec<N, kit::ElementOf<Like>> numbers;
    for (int i = 0; i < N; ++i) numbers[i] = static_cast<kit::ElementOf<Like>>(i);
    return fg::lift(like, numbers);
  }

  // 1 at the first of the largest elements, and 0 elsewhere.
  template <class X>
  static constexpr auto at_largest(const X& x) {
    const auto all = positions<kit::width_of<X>>(x);
    return all == (fg::min)(where(x == (fg::max)(x), all, kit::width_of<X>));
  }

  static constexpr auto sizes(const auto& x) { return stop_gradient(fg::abs(x)); }

  // Gives `value`, but raises an error where it is not `sound`. A traced value cannot carry a
  // message, so it raises that of a Cholesky decomposition.
  template <class Sound>
  static constexpr auto checked(const auto& value, const Sound& sound, const auto&... message) {
    if constexpr (PlainValue<Sound>) {
      if (!static_cast<bool>(sound)) kit::fail(message...);
      return value;
    } else {
      return mul(value, fg::cholesky(reshape<1, 1>(stop_gradient(sound)))(0, 0));
    }
  }

  // Of the covariance of slopes * x + noise, given the roots of x's and the noise's.
  static constexpr auto propagated(const auto& slopes, const auto& root, const auto& noise) {
    return Factor{beside(matmul(slopes, root), noise),
                  beside(matmul(sizes(slopes), sizes(root)), sizes(noise))};
  }

  // Of the joint covariance of that and x.
  template <class Slopes, class Root>
  static constexpr auto joint(const Slopes& slopes, const Root& root, const auto& noise) {
    const Mat<kit::rows_of<Root>, kit::rows_of<Slopes>, kit::ElementOf<Root>> zeros{};
    const auto [value, terms] = propagated(slopes, root, noise);
    const auto own = beside(root, zeros);
    return Factor{above(value, own), above(terms, sizes(own))};
  }

  // What is left where terms cancel is their rounding, which would pass for a real spread.
  template <class T>
  static constexpr auto is_rounding(const auto& size, const auto& terms) {
    return size < 4 * epsilon<T> * terms;
  }

  // Rounding becomes 0, and keeps its slope.
  template <class Matrix>
  static constexpr auto cleaned(const Factor<Matrix>& a) {
    const auto rounding = is_rounding<kit::ElementOf<Matrix>>(fg::abs(a.value), a.terms);
    return Factor{a.value - stop_gradient(where(rounding, a.value, 0)),
                  where(rounding, 0, a.terms)};
  }

  // Takes outer(along, normal) off the rows below t, and clears the others and the `spent` column.
  template <class Matrix>
    requires(!PlainValue<Matrix>)
  static constexpr void reflect(Factor<Matrix>& a, auto t, const auto& along, const auto& normal,
                                const auto& spent) {
    using T = kit::ElementOf<Matrix>;
    const auto stays = outer(positions<kit::rows_of<Matrix>>(a.value) > cast<T>(t), 1 - spent);
    const auto change = outer(along, normal);
    a = cleaned(Factor{where(stays, a.value - change, 0),
                       where(stays, (fg::max)(a.terms, sizes(change)), 0)});
  }

  // The same in one pass, which takes a filter's step less than half of the time.
  template <int Rows, int Cols, class T>
  static constexpr void reflect(Factor<Mat<Rows, Cols, T>>& a, auto t, Vec<Rows, T> along,
                                Vec<Cols, T> normal, Vec<Cols, T> spent) {
    for (auto i = t; i < Rows; ++i) {
      for (int j = 0; j < Cols; ++j) {
        T &value = a.value.data()[i * Cols + j], &terms = a.terms.data()[i * Cols + j];
        const T change = along.data()[i] * normal.data()[j], rest = value - change;
        const T most = (std::max)(terms, std::fabs(change));
        const bool cleared =
            i == t || spent.data()[j] != 0 || is_rounding<T>(std::fabs(rest), most);
        value = cleared ? 0 : rest, terms = cleared ? 0 : most;
      }
    }
  }

  // Gathers row t, as `given`, into one column, and takes that out and returns it; or, unless the
  // row is `wanted`, drops the row. It is Householder's reflection onto the row's largest element,
  // which keeps small columns accurate beside huge ones (Powell and Reid, 1969).
  template <class Matrix>
  static constexpr auto eliminate(Factor<Matrix>& a, auto t, const auto& given,
                                  const auto& wanted) {
    const auto pivot = at_largest(sizes(given));
    const auto row = where(wanted, given, pivot);
    const auto largest = stop_gradient(dot(row, pivot));
    const auto scaled = row / largest;
    const auto direction = scaled / fg::sqrt(dot(scaled, scaled));
    const auto normal = direction + pivot;
    const auto column = where(wanted, fg::sign(largest) * matmul(a.value, direction), 0);
    const auto along = where(wanted, matmul(a.value, normal) / dot(normal, pivot), 0);
    reflect(a, t, along, normal, where(wanted, pivot, 0));
    return column;
  }

  // The lower triangle l with l lᵀ = a aᵀ, without forming that product. A row that depends on
  // those above it has a column of zeros. The first `Measured` rows are cleaned more, as a sensor
  // without noise would take any rounding for news.
  template <int Measured = 0, class Matrix>
  static constexpr auto triangular(const Factor<Matrix>& a) {
    using T = kit::ElementOf<Matrix>;
    constexpr int n = kit::rows_of<Matrix>;
    const auto next_column = [](auto& rest, auto t) {
      const auto given = rest.value.at(t);
      const auto rounding = gathered_rounding<T> * cast<T>(t < Measured) * rest.terms.at(t);
      const auto row = given - stop_gradient(where(fg::abs(given) < rounding, given, 0));
      return eliminate(rest, t, row, sum(row != 0) > 0);
    };
    if constexpr (PlainValue<Matrix>) {
      Mat<n, n, T> columns;
      Factor<Matrix> rest = cleaned(a);
      for (int t = 0; t < n; ++t) set_row(columns, t, next_column(rest, t));
      return transpose(columns);
    } else {
      const auto body = [&](auto now, auto t) {
        now.first = next_column(now.second, t);
        return now;
      };
      return transpose(fg::trajectory<n>(std::pair(positions<n>(a.value), cleaned(a)), body,
                                         [](const auto& now, auto /*t*/) { return now.first; }));
    }
  }

  // A root has no slope where a variance is 0, though l has one. This gives l that slope, by the
  // derivative of the Cholesky factor. `lost` is the part of the covariance, all zeros in value.
  template <class L>
  static constexpr auto with_slope_of(const L& l, const auto& lost) {
    constexpr int n = kit::rows_of<L>;
    const auto regular = stop_gradient(l + diag(diagonal(l) == 0));
    const auto whitened =
        fg::solve_triangular(regular, transpose(fg::solve_triangular(regular, lost)));
    const auto lower =
        (1 + fg::sign(as_columns<n>(positions<n>(l)) - as_rows<n>(positions<n>(l)))) / 2;
    return l + matmul(regular, mul(lower, whitened));
  }
};

}  // namespace fg::toolbox::control
