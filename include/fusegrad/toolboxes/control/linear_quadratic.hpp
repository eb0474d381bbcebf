// A linear-quadratic problem along a plan, solved by the Riccati recursion. It is always in double,
// as the weights of binding limits exceed the cost's curvature by more digits than a float has.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "fusegrad/toolboxes/control/padded.hpp"
#include "fusegrad/toolboxes/control/quadratic.hpp"

namespace fg::toolbox::control {

// The unknowns are the changes of each step's point: its state and then its control. A step also
// has rows, which are linear in those: its L limits, and then the point itself.
template <int N, int M, int H, int L>
class FG_PER_ISA LinearQuadratic {
 public:
  static constexpr int width = N + M, wide = padded(width), rows = L + wide, first_control = L + N;
  using Point = Vector<wide>;
  using Square = Matrix<width, wide>;
  using Rows = Matrix<H, rows>;
  using Lanes = Vector<8>;  // for the rows' bounds

  // The last stage has only a cost.
  struct alignas(64) Stage {
    Point slope, solution, step;
    Square convex;     // the cost's Hessian, made convex
    Square remainder;  // what the Lagrangian's Hessian has beyond that
    Matrix<N, wide> dynamics;
    Matrix<L, wide> limits;
    Matrix<M, wide> gain;  // Only the states' columns count.

    Matrix<width, N> dynamics_t;  // transposes
    Matrix<width, L> limits_t;
    Matrix<N, M> gain_t;
    Factors<M, double> factors;
    Vector<M> correction;
    bool limited = false;  // whether any limit has a bound here

    // The slope with those of the rows, each times its pull.
    FG_INLINE Point pulled(const double* pulls) const {
      const Point own = slope + read_padded<wide, wide>(pulls + L);
      return limited ? combine(pulls, limits, own) : own;
    }
  };

  std::vector<Stage> stages{H + 1};
  double remainder_share = 0;
  Vector<M> damping;
  double linear = 0;  // the slopes times the last solution

  // Each row adds half its weight times its square. It fails unless the whole is positive definite.
  bool factor(const Rows& weights) {
    Matrix<N, N> vv;
    Square qq;
    for (int i = 0; i < N; ++i) set_row(qq, i, curvature(stages[H], i));
    mirror_into(vv, qq);
    for (int t = H; t-- > 0;) {
      Stage& stage = stages[t];
      const double* const weight = &weights(t, 0);
      qq = matmul(stage.dynamics_t, matmul(vv, stage.dynamics));
      if (stage.limited) {
        Matrix<L, wide> weighted;
        for (int i = 0; i < L; ++i) set_row(weighted, i, weight[i] * stage.limits.at(i));
        for (int i = 0; i < width; ++i)
          set_row(qq, i, qq.at(i) + combine(&stage.limits_t(i, 0), weighted, curvature(stage, i)));
      } else {
        for (int i = 0; i < width; ++i) set_row(qq, i, qq.at(i) + curvature(stage, i));
      }
      if (!eliminate(stage, qq, damping + read_padded<M, M>(weight + first_control), vv))
        return false;
    }
    return true;
  }

  // Each row also adds its pull times itself. `changes` gets the rows at the solution.
  void solve(const Rows& pulls, Rows& changes) {
    Point v = stages[H].slope;
    for (int t = H; t-- > 0;) {
      Stage& stage = stages[t];
      const Point q = combine(v.data(), stage.dynamics, stage.pulled(&pulls(t, 0)));
      v = combine(q.data() + N, stage.gain, q);
      stage.correction = stage.factors.descent(slice<N, M>(q));
    }
    Vector<N> x;
    Point slopes;
    for (int t = 0; t < H; ++t) {
      Stage& stage = stages[t];
      const Vector<width> z = concat(x, stage.correction + matmul(x, stage.gain_t));
      x = matmul(z, stage.dynamics_t);
      const Point point = stage.solution = widened<wide>(z);
      slopes = slopes + stage.slope * point;
      set_row(changes, t, concat(stage.limited ? matmul(z, stage.limits_t) : Vector<L>{}, point));
    }
    stages[H].solution = widened<wide>(x);
    linear = sum(slopes + stages[H].slope * stages[H].solution);
  }

  void forget_step() {
    for (Stage& stage : stages) stage.step = {};
  }

  // Moves the step by a share of its way to the last solution.
  void advance(double share) {
    for (Stage& stage : stages) stage.step = stage.step + share * (stage.solution - stage.step);
  }

  double cost_of_step() const {
    Point total;
    for (const Stage& stage : stages) {
      Point bent;
      for (int i = 0; i < width; ++i)
        bent = fg::fma(stage.step.values[i], curvature(stage, i), bent);
      total = total + stage.step * (stage.slope + 0.5 * bent);
    }
    return sum(total);
  }

  // One step of the recursion, from the curvature qq by the point to vv by the state.
  FG_INLINE static bool eliminate(Stage& stage, Square& qq, const Vector<M>& added,
                                  Matrix<N, N>& vv) {
    Matrix<M, M> q_uu;
    mirror_into(q_uu, qq, N);
    for (int i = 0; i < M; ++i) q_uu(i, i) += added[i];
    if (stage.factors.decompose(q_uu, {}) < M) return false;
    std::array<Point, M> gain;
    for (int i = 0; i < M; ++i) gain[i] = qq.at(N + i);
    stage.factors.descend(gain.data());
    for (int i = 0; i < M; ++i) set_row(stage.gain, i, gain[i]);
    for (int i = 0; i < N; ++i) {
      Point row = qq.at(i);
      for (int k = 0; k < M; ++k) row = fg::fma(qq(N + k, i), gain[k], row);
      set_row(qq, i, row);
    }
    mirror_into(vv, qq);
    transpose_into(stage.gain_t, stage.gain);
    return true;
  }

 private:
  FG_INLINE Point curvature(const Stage& stage, int row) const {
    return fg::fma(remainder_share, stage.remainder.at(row), stage.convex.at(row));
  }
};

}  // namespace fg::toolbox::control
