// Small quadratic problems: making one convex, and solving one within a box.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "fusegrad/toolboxes/control/plain_values.hpp"

namespace fg::toolbox::control {

// Makes a symmetric matrix positive semidefinite, and says whether it was not. It is Gill and
// Murray's modified Cholesky decomposition, with each variable in a unit of its own: that in which
// its diagonal element and that of `beside` add up to 1.
template <int N, class T>
FG_PER_ISA bool make_convex(Mat<N, N, T>& matrix, const Mat<N, N, T>& beside) {
  T* const m = matrix.data();
  const auto own = diagonal(matrix);
  if (sum(matrix != 0) == sum(own != 0)) {  // As usual, nothing is coupled.
    if ((fg::min)(own) >= 0) return false;
    matrix = fg::abs(matrix);
    return true;
  }
  const Vec<N, T> units = fg::sqrt(fg::abs(own) + fg::abs(diagonal(beside)));
  const Mat<N, N, T> bounds = outer(units, units);
  const Mat<N, N, T> given = matrix;
  matrix = fg::clamp(matrix, -bounds, bounds);
  Mat<N, N, T> scaled = where(bounds > 0, matrix / bounds, 0);
  T* const rest = scaled.data();
  for (int j = 0; j < N; ++j) {
    const T* const row = rest + j * N;
    T coupling = 0;
    for (int i = j + 1; i < N; ++i) coupling = (std::max)(coupling, std::fabs(row[i]));
    const T pivot = (std::max)(std::fabs(row[j]), coupling * coupling);
    m[j * N + j] += (pivot - row[j]) * bounds(j, j);
    for (int i = j + 1; i < N && coupling > 0 && pivot > 0; ++i) {
      const T factor = row[i] / pivot;
      for (int k = i; k < N; ++k) rest[i * N + k] -= factor * row[k];
    }
  }
  return sum(fg::abs(matrix - given) > 16 * N * epsilon<T> * bounds) > 0;
}

// A curvature as L D Lᵀ, without the elements that are held.
template <int N, class T>
class FG_PER_ISA Factors {
 public:
  // Returns the first free element whose pivot is not positive, or N.
  int decompose(const Mat<N, N, T>& curvature, const std::array<bool, N>& held) {
    for (int i = 0; i < N; ++i) {
      Vec<N, T> row = curvature.at(i);
      for (int j = 0; j <= i; ++j) {
        for (int k = 0; k < j; ++k) row[j] -= row[k] * factors_(j, k);
        if (j < i) factors_(i, j) = row[j] * factors_(j, j);
      }
      if (!held[i] && !(row[i] > 4 * epsilon<T> * curvature(i, i))) return i;
      factors_(i, i) = held[i] ? 0 : 1 / row[i];
    }
    return N;
  }

  // Replaces N slopes, or N rows of them, by the free elements' answer.
  template <class Slope>
  FG_INLINE void descend(Slope* slopes) const {
    for (int i = 0; i < N; ++i) {
      for (int j = 0; j < i; ++j) slopes[i] = slopes[i] - factors_(i, j) * slopes[j];
    }
    for (int i = N; i-- > 0;) {
      slopes[i] = -factors_(i, i) * slopes[i];
      for (int j = i + 1; j < N; ++j) slopes[i] = slopes[i] - factors_(j, i) * slopes[j];
    }
  }

  FG_INLINE Vec<N, T> descent(Vec<N, T> slopes) const { return descend(slopes.data()), slopes; }

  template <int Columns>
  Mat<N, Columns, T> descent(Mat<N, Columns, T> slopes) const {
    for (int column = 0; column < Columns; ++column) {  // Rows of odd widths are slower.
      Vec<N, T> own;
      for (int i = 0; i < N; ++i) own[i] = slopes(i, column);
      descend(own.data());
      for (int i = 0; i < N; ++i) slopes(i, column) = own[i];
    }
    return slopes;
  }

  Vec<N, T> flat_direction(int failed) const {
    Vec<N, T> direction;
    direction[failed] = 1;
    for (int i = failed; i-- > 0;) {
      for (int j = i + 1; j <= failed; ++j) direction[i] -= factors_(j, i) * direction[j];
    }
    return direction;
  }

 private:
  Mat<N, N, T> factors_;  // The diagonal has the reciprocal of D, which is 0 for a held element.
};

// Finds the x between `lower` and `upper`, which enclose 0, that makes x (slope + curvature x / 2)
// least. It is an active-set method, which holds or frees one element at a time.
template <int N, class T>
class FG_PER_ISA BoxProblem {
 public:
  Vec<N, T> x;

  // Fails unless the curvature of the free elements is positive definite.
  bool solve(const Mat<N, N, T>& curvature, const Vec<N, T>& slope, const Vec<N, T>& lower,
             const Vec<N, T>& upper) {
    for (int i = 0; i < N; ++i)
      held_[i] = (lower[i] >= 0 && slope[i] >= 0) || (upper[i] <= 0 && slope[i] <= 0);
    for (int changes_left = 4 * N;; --changes_left) {
      failed_ = factors_.decompose(curvature, held_);
      if (failed_ < N) return false;
      if (changes_left == 0) return true;
      const Vec<N, T> step = descent(slope + matmul(curvature, x));
      int changed = advance(step, lower, upper);
      if (changed < 0) changed = worth_freeing(slope + matmul(curvature, x), lower, upper);
      if (changed < 0) return true;
      held_[changed] = !held_[changed];
    }
  }

  bool holds(int i) const { return held_[i]; }

  template <class Slopes>
  Slopes descent(const Slopes& slopes) const {
    return factors_.descent(slopes);
  }

  // After a failure, a direction of the free elements in which the curvature is not positive.
  Vec<N, T> flat_direction() const { return factors_.flat_direction(failed_); }

 private:
  // Returns the element whose bound cuts the step short, or -1.
  int advance(const Vec<N, T>& step, const Vec<N, T>& lower, const Vec<N, T>& upper) {
    T share = 1;
    int blocking = -1;
    for (int i = 0; i < N; ++i) {
      const T room = (step[i] < 0 ? lower[i] : upper[i]) - x[i];
      if (std::fabs(room) < share * std::fabs(step[i]))
        share = std::fabs(room / step[i]), blocking = i;
    }
    x = x + share * step;
    if (blocking >= 0) x[blocking] = step[blocking] < 0 ? lower[blocking] : upper[blocking];
    return blocking;
  }

  int worth_freeing(const Vec<N, T>& slope, const Vec<N, T>& lower, const Vec<N, T>& upper) const {
    for (int i = 0; i < N; ++i) {
      if (held_[i] && ((slope[i] < 0 && x[i] < upper[i]) || (slope[i] > 0 && x[i] > lower[i])))
        return i;
    }
    return -1;
  }

  std::array<bool, N> held_{};
  Factors<N, T> factors_;
  int failed_ = 0;
};

}  // namespace fg::toolbox::control
