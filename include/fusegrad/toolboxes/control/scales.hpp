// How far a plan's quantities move for a given cost, which gives each a unit of its own.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "fusegrad/toolboxes/control/linear_quadratic.hpp"

namespace fg::toolbox::control {

// The variances are those of plans that are drawn with a density of exp(-cost), without limits.
template <int N, int M, int H, int L>
class FG_PER_ISA Scales {
  using Problem = LinearQuadratic<N, M, H, L>;
  static constexpr int width = Problem::width, wide = Problem::wide;

 public:
  Vector<M> curvature;  // the largest, for each control
  Matrix<H + 1, Problem::rows> variances;

  // `spans` are the widths of the controls' ranges, or 0. It leaves the problem with the feedback
  // of no limits, and fails if a number is not finite.
  bool find(Problem& problem, const Vector<M>& spans) {
    if (!go_back(problem, spans, {})) return false;
    if (const auto runaway = spread(problem, 30)) {  // The cost alone does not hold the plant.
      if (!go_back(problem, spans, where(*runaway > 0, 1 / *runaway, 0))) return false;
      spread(problem, (std::numeric_limits<double>::max)());
    }
    curvature =
        where(curvature > 0, curvature, 1 / slice<Problem::first_control, M>(variances.at(0)));
    return true;
  }

 private:
  bool go_back(Problem& problem, const Vector<M>& spans, const Vector<N>& state_weights) {
    curvature = {};
    Matrix<N, N> vv;
    mirror_into(vv, problem.stages[H].convex);
    auto v = problem.stages[H].slope;
    for (int t = H; t-- > 0;) {
      auto& stage = problem.stages[t];
      for (int i = 0; i < N; ++i) vv(i, i) += state_weights[i];
      auto qq = stage.convex + matmul(stage.dynamics_t, matmul(vv, stage.dynamics));
      const auto q = combine(v.data(), stage.dynamics, stage.slope);
      Vector<M> added;
      for (int i = 0; i < M; ++i) {  // The cost may be linear in a control, or leave it free.
        const double own = std::fabs(qq(N + i, N + i));
        const double least = spans[i] > 0 ? std::fabs(q[N + i]) / (100 * spans[i]) : 0;
        curvature[i] = (std::max)({curvature[i], own, least});
        added[i] = (std::max)(least - own, 0.0) + 1e-6 * curvature[i];
        if (!(added[i] > 0)) added[i] = spans[i] > 0 ? 1 / (spans[i] * spans[i]) : 1;
      }
      if (!Problem::eliminate(stage, qq, added, vv)) return false;
      v = combine(q.data() + N, stage.gain, q);
    }
    return true;
  }

  // Carries the covariance forward, under the feedback and the controls' own noise. Where a state's
  // error has grown by itself beyond `most`, it stops, and returns the states' variances.
  std::optional<Vector<N>> spread(const Problem& problem, double most) {
    Matrix<N, N> xx, growth = eye<N, double>();
    for (int t = 0; t < H; ++t) {
      const auto& stage = problem.stages[t];
      const Matrix<M, N> gain = block<0, 0, M, N>(stage.gain), ux = matmul(gain, xx);
      const Matrix<M, M> uu = matmul(ux, stage.gain_t) - stage.factors.descent(eye<M, double>());
      Matrix<width, width> zz;
      for (int i = 0; i < N; ++i) set_row(zz, i, widened<width>(xx.at(i)));
      for (int i = 0; i < M; ++i) set_row(zz, N + i, concat(ux.at(i), uu.at(i)));
      mirror_into(zz, zz);
      const Vector<L> limits =
          stage.limited ? sum<0>(mul(matmul(zz, stage.limits_t), stage.limits_t)) : Vector<L>{};
      set_row(variances, t, concat(limits, widened<wide>(diagonal(zz))));
      const Matrix<N, width> dynamics = block<0, 0, N, width>(stage.dynamics);
      xx = matmul(dynamics, matmul(zz, stage.dynamics_t));
      growth = matmul(dynamics, reshape<width, N>(concat(growth, matmul(gain, growth))));
      if ((fg::max)(fg::abs(diagonal(growth))) > most) return diagonal(xx);
    }
    set_row(variances, H, concat(Vector<L>{}, widened<wide>(diagonal(xx))));
    return std::nullopt;
  }
};

}  // namespace fg::toolbox::control
