// The linear-quadratic regulator in discrete time.
#pragma once

#include <algorithm>

#include "fusegrad/control/toolbox.hpp"

namespace fg {

/// u = -gain * x, and the cost from x on is dot(x, cost_to_go * x).
template <int States, int Controls, class T = float>
struct Regulator {
  Mat<Controls, States, T> gain;
  Mat<States, States, T> cost_to_go;
};

namespace detail::control {

template <int N, int M, class Isa>
class Riccati {
  using Square = Mat<N, N, double>;
  using Gain = Mat<M, N, double>;

 public:
  Riccati(const Square& a, const Mat<N, M, double>& b, const Square& q, const Mat<M, M, double>& r)
      : a_(a), b_(b), q_(symmetric(q)), r_(symmetric(r)) {
    if (!is_finite<Isa>(concat(a, b, q, r))) kit::fail("dlqr got a matrix that is not finite");
  }

  // Newton's method (Hewer, 1971) keeps a stabilising gain so, even where q misses an unstable mode
  // or r is singular.
  Regulator<N, M, double> solve() const {
    Regulator<N, M, double> now;
    if (!kit::succeeds([&] { return evaluate(now = {stabilising_gain(), {}}); })) {
      kit::fail(
          "dlqr found no stabilising solution: the controls cannot reach a mode that is not "
          "stable");
    }
    for (int round = 0; round < 100; ++round) {
      Regulator<N, M, double> next{best_gain(now.cost_to_go), {}};
      if (!evaluate(next)) break;
      const double change = largest(next.cost_to_go - now.cost_to_go);
      now = next;
      if (change <= 1e-9 * largest(now.cost_to_go) || largest(now.cost_to_go) < 1e-100)
        return {best_gain(now.cost_to_go), now.cost_to_go};
    }
    kit::fail(
        "dlqr found no stabilising solution: q misses a mode on the unit circle, or is not "
        "positive semidefinite");
  }

 private:
  static double largest(const auto& matrix) { return (fg::max)(fg::abs(matrix)); }
  static auto symmetric(const auto& matrix) { return (matrix + transpose(matrix)) / 2; }

  Gain best_gain(const Square& cost_to_go) const {
    const Gain ahead = matmul(transpose(b_), cost_to_go);
    Gain gain;
    const bool convex = kit::succeeds([&] {
      const auto root = fg::cholesky(r_ + matmul(ahead, b_));
      gain = fg::solve_triangular_transposed(root, fg::solve_triangular(root, matmul(ahead, a_)));
      return true;
    });
    if (!convex)
      kit::fail(
          "dlqr's cost has no minimum: r must be positive definite, and q positive semidefinite");
    return gain;
  }

  // The regulator for unit weights, by doubling the horizon (Anderson, 1978).
  Gain stabilising_gain() const {
    const Square unit = eye<N, double>();
    const auto sizes = fg::amax<0>(fg::abs(b_));
    const Mat<M, M, double> scales = diag(where(sizes > 0, 1 / sizes, 0));
    const Mat<N, M, double> b = matmul(b_, scales);
    Square a = a_, reach = matmul(b, transpose(b)), cost = unit;
    for (int doubling = 0; doubling < 64 && largest(a) > 1e-12; ++doubling) {
      const Square damped = fg::inverse(unit + matmul(reach, cost));
      const Square closed = matmul(damped, a);
      cost = symmetric(cost + matmul(transpose(a), matmul(cost, closed)));
      reach = symmetric(reach + matmul(matmul(a, damped), matmul(reach, transpose(a))));
      a = matmul(a, closed);
    }
    const Gain ahead = matmul(transpose(b), cost);
    return matmul(scales, fg::solve(eye<M, double>() + matmul(ahead, b), matmul(ahead, a_)));
  }

  // Sums the gain's cost, doubling the horizon. It fails unless the loop settles in 2^30 steps.
  bool evaluate(Regulator<N, M, double>& regulator) const {
    Square closed = a_ - matmul(b_, regulator.gain);
    Square& cost = regulator.cost_to_go =
        q_ + matmul(transpose(regulator.gain), matmul(r_, regulator.gain));
    for (int doubling = 0; doubling <= 30 && is_finite<Isa>(closed); ++doubling) {
      if (largest(closed) < 1e-16) return is_finite<Isa>(cost);
      cost = symmetric(cost + matmul(transpose(closed), matmul(cost, closed)));
      closed = matmul(closed, closed);
    }
    return false;
  }

  Square a_;
  Mat<N, M, double> b_;
  Square q_;
  Mat<M, M, double> r_;
};

constexpr int side_of_square(int elements) {
  int side = 1;
  while (side * side < elements) ++side;
  return side;
}

}  // namespace detail::control

/// For x' = a x + b u, the feedback that makes the sum of xᵀ q x + uᵀ r u least. With one control,
/// b may be a vector and r a number.
template <class A, class B, class Q, class R, class Isa = kit::ThisIsa>
auto dlqr(const A& a, const B& b, const Q& q, const R& r) {
  using namespace detail::control;
  using T = kit::ElementOf<decltype(fg::eval([](auto x) { return 1.0 * x; }, a))>;
  constexpr int n = side_of_square(kit::width_of<decltype(as_vec<double, Isa>(a))>);
  constexpr int m = side_of_square(kit::width_of<decltype(as_vec<double, Isa>(r))>);
  static_assert(kit::rows_of<B> == 0 || kit::rows_of<B> == n,
                "fg: dlqr's b has a row for each state, but this one has another shape");
  const Riccati<n, m, Isa> riccati(
      reshape<n, n>(as_vec<double, Isa>(a)), reshape<n, m>(as_vec<double, Isa>(b)),
      reshape<n, n>(as_vec<double, Isa>(q)), reshape<m, m>(as_vec<double, Isa>(r)));
  const auto [gain, cost_to_go] = riccati.solve();
  return Regulator<n, m, T>{cast<T>(gain), cast<T>(cost_to_go)};
}

}  // namespace fg
