// The Lagrangian of a plan with limits: its linear-quadratic model, and how stationary it is.
#pragma once

#include <cmath>
#include <vector>

#include "fusegrad/toolboxes/control/backward_pass.hpp"
#include "fusegrad/toolboxes/control/scales.hpp"

namespace fg::toolbox::control {

// Each is a cost, and none changes with the units or with a constant in the cost.
template <int M>
struct Slopes {
  // For each control: what its slope above rounding would gain (Newton's decrement), and what the
  // slope's terms would if they did not cancel.
  Vector<M> decrement, scale;
  double size = 0;    // the same for the terms of the cost alone
  double extent = 0;  // rounding the plan changes its cost by epsilon times this
};

template <int N, int M, int H, int L, class T>
class FG_PER_ISA Lagrangian {
 public:
  using Problem = LinearQuadratic<N, M, H, L>;
  using Rows = typename Problem::Rows;
  static constexpr int width = Problem::width, wide = Problem::wide;

  Problem problem;
  Scales<N, M, H, L> scales;
  Rows noise;  // the rounding of each row

  // `limit_slopes` are by each step's control and next state, and `values` are the rows.
  void linearise(const Policy<N, M, H, T>& plan, const BackwardPass<N, M, H, T>& derivatives,
                 const T* limit_slopes, const Rows& values) {
    constexpr double rounding = 4 * epsilon<T>;
    for (int t = 0; t < H; ++t) {
      Stage& stage = problem.stages[t];
      Secant& secant = secants_[t];
      const Point point = widened<wide>(concat(plan.states.at(t), plan.controls.at(t)));
      secant.move = point - secant.point, secant.point = point;
      for (int i = 0; i < N; ++i)
        replace(stage.dynamics, i, read(derivatives.row(t, i)), secant.dynamics);
      transpose_into(stage.dynamics_t, stage.dynamics);
      stage.slope = read(derivatives.row(t, N));
      take_curvature<width>(stage, derivatives.row(t, N + 1));

      set_row(noise, t, rounding * fg::abs(values.at(t)));
      if (stage.limited) {
        for (int i = 0; i < L; ++i) {
          const Point by_outcome = read(limit_slopes + (t * L + i) * width);
          const Point direct = widened<wide>(concat(Vector<N>{}, slice<0, M>(by_outcome)));
          replace(stage.limits, i, combine(by_outcome.data() + M, stage.dynamics, direct),
                  secant.limits);
          noise(t, i) += rounding * dot(fg::abs(point), fg::abs(stage.limits.at(i)));
        }
        transpose_into(stage.limits_t, stage.limits);
      }
    }
    problem.stages[H].slope = widened<wide>(derivatives.final_slope);
    take_curvature<N>(problem.stages[H], derivatives.final_curvature.data());
  }

  // Goes back along the plan under its last feedback, which keeps the costates of an unstable plant
  // finite. With `learns`, it updates the curvature from the last step.
  Slopes<M> slopes(const Rows& multipliers, bool learns) {
    const auto size_at = [&](int t) {
      return square(problem.stages[t].slope) * read_padded<wide, wide>(&scales.variances(t, L));
    };
    Point v = problem.stages[H].slope, size = size_at(H), decrement, scale, extent;
    for (int t = H; t-- > 0;) {
      const Stage& stage = problem.stages[t];
      Secant& secant = secants_[t];
      const double* const y = &multipliers(t, 0);
      const Point q = combine(v.data(), stage.dynamics, stage.pulled(y)),
                  sizes = fg::abs(secant.point);
      Point terms = fg::abs(stage.slope), rounding;
      for (int i = 0; i < N; ++i) terms = terms + fg::abs(v.values[i] * stage.dynamics.at(i));
      for (int i = 0; i < width; ++i)
        rounding = rounding + fg::abs(sizes.values[i] * stage.convex.at(i));
      decrement = decrement + square(fg::relu(fg::abs(q) - epsilon<T> * (4 * terms + rounding)));
      scale = scale + square(terms), size = size + size_at(t), extent = extent + terms * sizes;
      if (learns)
        secant.learn(combine(v.data(), secant.dynamics,
                             stage.limited ? combine(y, secant.limits) : Point{}));
      v = combine(q.data() + N, stage.gain, q);
    }
    return {slice<N, M>(decrement) / scales.curvature, slice<N, M>(scale) / scales.curvature,
            sum(size), sum(extent)};
  }

  void add_learned_curvature() {
    for (int t = 0; t < H; ++t) {
      Square& remainder = problem.stages[t].remainder;
      for (int i = 0; i < width; ++i)
        set_row(remainder, i, remainder.at(i) + secants_[t].curvature.at(i));
    }
  }

  void scale_learned_curvature(double factor) {
    for (Secant& secant : secants_)
      secant.curvature = factor > 0 ? factor * secant.curvature : Square{};
  }

  void shift() {
    for (int t = 0; t + 1 < H; ++t) secants_[t].curvature = secants_[t + 1].curvature;
  }

 private:
  using Stage = typename Problem::Stage;
  using Point = typename Problem::Point;
  using Square = typename Problem::Square;

  // The curvature that the step and the limits add, by symmetric rank-one updates for each step
  // (Griewank and Toint, 1982). So neither needs a second derivative.
  struct alignas(64) Secant {
    Point point, move;
    Matrix<N, wide> dynamics;  // how the move changed the Jacobians
    Matrix<L, wide> limits;
    Square curvature;

    FG_INLINE void learn(const Point& change) {
      const Point error = change - combine(move.data(), curvature), terms = error * move;
      const double along = sum(terms);
      // Terms that cancel would give a huge update, and a move within rounding a random one.
      if (!(std::fabs(along) > 0.1 * sum(fg::abs(terms)))) return;
      if (!((fg::max)(fg::abs(move) - 1000 * epsilon<T> * fg::abs(point)) > 0)) return;
      const Point scaled = error * (1 / along);
      for (int i = 0; i < width; ++i)
        set_row(curvature, i, fg::fma(error.values[i], scaled, curvature.at(i)));
    }
  };

  FG_INLINE static Point read(const T* first) { return read_padded<wide, width>(first); }

  FG_INLINE static void replace(auto& jacobian, int i, const Point& row, auto& change) {
    set_row(change, i, row - jacobian.at(i));
    set_row(jacobian, i, row);
  }

  template <int Size>
  FG_INLINE static void take_curvature(Stage& stage, const T* hessian) {
    for (int i = 0; i < width; ++i) set_row(stage.remainder, i, Point{});
    static constexpr Matrix<wide, wide> unit = eye<wide, double>();
    Point rest;  // It stays 0 if nothing is coupled or bends down, as is usual.
    for (int i = 0; i < Size; ++i) {
      const Point row = read_padded<wide, Size>(hessian + i * Size);
      set_row(stage.convex, i, row);
      rest = rest + (fg::abs(row) - unit.at(i) * row);
    }
    if (sum(rest) == 0) return;
    Matrix<Size, Size> convex;
    mirror_into(convex, stage.convex);
    if (!make_convex(convex, {})) return;
    for (int i = 0; i < Size; ++i)
      replace(stage.convex, i, widened<wide>(convex.at(i)), stage.remainder);
    stage.remainder = -stage.remainder;
  }

  std::vector<Secant> secants_{H};
};

}  // namespace fg::toolbox::control
