// The linear-quadratic regulator in discrete time.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "fusegrad/toolboxes/control/plain_values.hpp"

namespace fg {

/// u = -gain * x, and the cost from x on is dot(x, cost_to_go * x).
template <int States, int Controls, class T = float>
struct Regulator {
  Mat<Controls, States, T> gain;
  Mat<States, States, T> cost_to_go;
};

namespace toolbox::control {

// The discrete algebraic Riccati equation. It is balanced first, as SLICOT and SciPy do, so that
// nothing depends on the units of the states, the controls or the cost.
template <int N, int M>
class FG_PER_ISA Riccati {
  using Square = Mat<N, N, double>;
  using Gain = Mat<M, N, double>;
  using Weight = Mat<M, M, double>;
  using Solution = Regulator<N, M, double>;

 public:
  Riccati(const Square& a, const Mat<N, M, double>& b, const Square& q, const Weight& r)
      : a_(a), b_(b), q_(symmetric(q)), r_(symmetric(r)) {
    if (!is_finite(concat(a, b, q, r))) kit::fail("dlqr got a matrix that is not finite");
    balance();
  }

  Solution solve() const {
    const Solution balanced = refined(first_solution());
    return {mul(balanced.gain, outer(control_sizes_, 1 / state_sizes_)),
            balanced.cost_to_go / outer(state_sizes_, state_sizes_)};
  }

 private:
  static constexpr int most_rounds = 200;    // Far from the solution, a round only halves the gain.
  static constexpr int most_doublings = 44;  // A slower loop's cost would have few digits.
  static constexpr int sure_doublings = 33;  // Beyond, a loop may be on its way to the unit circle.
  static constexpr double vanished = 1e-150;  // Its square still is a normal number.

  static double largest(const auto& matrix) { return (fg::max)(fg::abs(matrix)); }
  static auto symmetric(const auto& matrix) { return (matrix + transpose(matrix)) / 2; }

  // Scaling by these rounds nothing.
  template <int Count>
  static Vec<Count, double> powers_of_two(Vec<Count, double> sizes) {
    for (double& size : sizes)
      size = size > 0 ? std::ldexp(1.0, std::clamp(std::ilogb(size), -400, 400)) : 1;
    return sizes;
  }

  // The size of a control is that which costs 1, and of a state how far such controls move it. Each
  // is taken along the shortest way through a, as longer ones would only add the plant's growth.
  void balance() {
    const Square links = fg::abs(a_);
    Vec<N, double> prices = fg::sqrt(fg::abs(diagonal(q_)));
    for (int k = 1; k < N; ++k) prices = where(prices > 0, prices, matmul(prices, links));
    const Vec<M, double> own = fg::sqrt(fg::abs(diagonal(r_)));
    control_sizes_ = 1 / powers_of_two<M>(where(own > 0, own, matmul(prices, fg::abs(b_))));

    Vec<N, double> reach = matmul(fg::abs(b_), control_sizes_);
    for (int k = 1; k < N; ++k) reach = where(reach > 0, reach, matmul(links, reach));
    // A state beyond their reach is measured by what it does to the others, or else by its cost.
    Vec<N, double> effect = where(reach > 0, 1 / reach, 0);
    for (int k = 1; k < N; ++k) effect = where(effect > 0, effect, matmul(effect, links));
    state_sizes_ = 1 / powers_of_two<N>(where(effect > 0, effect, prices));

    a_ = mul(a_, outer(1 / state_sizes_, state_sizes_));
    b_ = mul(b_, outer(1 / state_sizes_, control_sizes_));
    q_ = mul(q_, outer(state_sizes_, state_sizes_));
    r_ = mul(r_, outer(control_sizes_, control_sizes_));
  }

  // Any stabilising gain, with its cost. Even weights give one unless rounding spoils them, so
  // several are tried. The given ones come last, as they fail if q misses an unstable mode or r is
  // singular.
  Solution first_solution() const {
    Solution first;
    const auto stabilises = [&](const Square& q, const Weight& r) {
      return kit::succeeds([&] { return evaluate(first = {doubled_gain(q, r), {}}).has_value(); });
    };
    const Weight even = diag(square(powers_of_two<M>(fg::amax<0>(fg::abs(b_)))));
    for (const double weight : {1e-6, 1.0, 1e-12, 1e6}) {
      if (stabilises(weight * eye<N, double>(), even)) return first;
    }
    if (stabilises(q_, r_)) return first;
    kit::fail(
        "dlqr found no stabilising solution: the controls cannot reach a mode that is not stable");
  }

  // The regulator for these weights, by doubling the horizon (Anderson, 1978).
  Gain doubled_gain(const Square& q, const Weight& r) const {
    const Gain steering = solved(r, transpose(b_));
    Square a = a_, reach = matmul(b_, steering), cost = q;
    for (int doubling = 0; doubling < most_doublings && largest(a) > vanished; ++doubling) {
      const Square damped = fg::inverse(eye<N, double>() + matmul(reach, cost));
      const Square closed = matmul(damped, a);
      cost = symmetric(cost + matmul(transpose(a), matmul(cost, closed)));
      reach = symmetric(reach + matmul(matmul(a, damped), matmul(reach, transpose(a))));
      a = matmul(a, closed);
    }
    return best_gain(cost, r);
  }

  static Gain solved(const Weight& positive, const Gain& sides) {
    const auto root = fg::cholesky(positive);
    return fg::solve_triangular_transposed(root, fg::solve_triangular(root, sides));
  }

  Gain best_gain(const Square& cost_to_go, const Weight& r) const {
    const Gain ahead = matmul(transpose(b_), cost_to_go);
    return solved(r + matmul(ahead, b_), matmul(ahead, a_));
  }

  // Newton's method (Hewer, 1971) keeps a stabilising gain so. It goes on until only rounding
  // changes the cost, and its result must then pass the test of the equation.
  Solution refined(Solution now) const {
    double last_change = 1;
    int last_doublings = 0, steady_rounds = 0;
    for (int round = 0; round < most_rounds; ++round) {
      Solution next = improved(now.cost_to_go);
      const std::optional<int> doublings = evaluate(next);
      if (!doublings) {
        kit::fail(
            "dlqr found no stabilising solution: q misses a mode on the unit circle, or is not "
            "positive semidefinite, or the closed loop would need over 10^10 steps to decay");
      }
      const double change = relative(next.cost_to_go - now.cost_to_go, diagonal(next.cost_to_go));
      steady_rounds = *doublings == last_doublings ? steady_rounds + 1 : 0;
      const bool settled = change <= 1e-13 || (change <= 1e-4 && change >= last_change);
      if (settled && steady_rounds >= (*doublings > sure_doublings ? 4 : 1)) {
        const Solution result = improved(next.cost_to_go);
        Solution tried = result;
        if (solves_equation(result) && evaluate(tried)) return result;
      }
      now = next, last_change = change, last_doublings = *doublings;
    }
    kit::fail(
        "dlqr cannot solve the Riccati equation in double: the controls hardly reach a mode that "
        "is not stable, or q hardly sees one on the unit circle");
  }

  Solution improved(const Square& cost_to_go) const {
    Solution next{{}, cost_to_go};
    if (!kit::succeeds([&] { return next.gain = best_gain(cost_to_go, r_), true; })) {
      kit::fail(
          "dlqr's cost has no minimum: r must be positive definite, and q positive semidefinite");
    }
    return next;
  }

  // The largest element of a symmetric matrix, each measured by the sizes of its row and column.
  static double relative(const Square& matrix, const Vec<N, double>& diagonal_sizes) {
    const Vec<N, double> sizes = fg::sqrt(fg::abs(diagonal_sizes) + vanished);
    return largest(matrix / outer(sizes, sizes));
  }

  bool solves_equation(const Solution& solution) const {
    const auto& [gain, cost] = solution;
    const auto form = [](const auto& weight, const auto& x) {
      return matmul(transpose(x), matmul(weight, x));
    };
    const Square closed = a_ - matmul(b_, gain);
    const Square residual = q_ + form(r_, gain) + form(cost, closed) - cost;
    const Square terms =
        fg::abs(q_) + form(fg::abs(r_), fg::abs(gain)) + form(fg::abs(cost), fg::abs(closed));
    return relative(residual, diagonal(terms)) <= 1e-10;
  }

  // Sums the gain's cost, and counts the doublings of the horizon until the loop's power vanishes.
  // That proves it stable, in any units.
  std::optional<int> evaluate(Solution& solution) const {
    Square closed = a_ - matmul(b_, solution.gain);
    Square& cost = solution.cost_to_go =
        q_ + matmul(transpose(solution.gain), matmul(r_, solution.gain));
    for (int doubling = 0; doubling <= most_doublings; ++doubling) {
      if (!is_finite(closed) || !is_finite(cost)) break;
      if (largest(closed) < vanished) return doubling;
      cost = symmetric(cost + matmul(transpose(closed), matmul(cost, closed)));
      closed = matmul(closed, closed);
    }
    return std::nullopt;
  }

  Square a_;
  Mat<N, M, double> b_;
  Square q_;
  Weight r_;
  Vec<N, double> state_sizes_;
  Vec<M, double> control_sizes_;
};

constexpr int side_of_square(int elements) {
  int side = 1;
  while (side * side < elements) ++side;
  return side;
}

}  // namespace toolbox::control

/// For x' = a x + b u, the feedback that makes the sum of xᵀ q x + uᵀ r u least. With one control,
/// b may be a vector and r a number.
template <class A, class B, class Q, class R>
FG_PER_ISA auto dlqr(const A& a, const B& b, const Q& q, const R& r) {
  using namespace toolbox::control;
  using T = kit::ElementOf<decltype(fg::eval([](auto x) { return 1.0 * x; }, a))>;
  constexpr int n = side_of_square(kit::width_of<decltype(as_vec<double>(a))>);
  constexpr int m = side_of_square(kit::width_of<decltype(as_vec<double>(r))>);
  static_assert(kit::rows_of<B> == 0 || kit::rows_of<B> == n,
                "fg: dlqr's b has a row for each state, but this one has another shape");
  const Riccati<n, m> riccati(reshape<n, n>(as_vec<double>(a)), reshape<n, m>(as_vec<double>(b)),
                              reshape<n, n>(as_vec<double>(q)), reshape<m, m>(as_vec<double>(r)));
  const auto [gain, cost_to_go] = riccati.solve();
  const Regulator<n, m, T> regulator{cast<T>(gain), cast<T>(cost_to_go)};
  if (!is_finite(regulator.gain) || !is_finite(regulator.cost_to_go))
    kit::fail("dlqr's result is too large for the type of a; scale the weights down");
  return regulator;
}

}  // namespace fg
