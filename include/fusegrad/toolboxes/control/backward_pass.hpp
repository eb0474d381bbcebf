// The backward pass of iLQR: from the derivatives along a plan to its corrections and its feedback.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include "fusegrad/base/table.hpp"
#include "fusegrad/toolboxes/control/quadratic.hpp"

namespace fg::toolbox::control {

// u = controls + share * corrections + gains (x - states), at each step.
template <int N, int M, int H, class T>
struct Policy {
  Mat<H, M, T> controls, corrections;
  Mat<H + 1, N, T> states;
  Mat<H, M * N, T> gains;
  Vec<M, T> lower, upper;
};

// What the quadratic model says of a plan. Each number is a cost, and none changes with the units
// of the states or the controls, or with a constant in the cost.
template <int M, class T>
struct FG_PER_ISA QuadraticModel {
  T linear = 0, quadratic = 0;  // of the cost, in the share of the corrections
  T last_linear = 0;            // of the corrections that led here
  T extent = 0;                 // rounding the plan changes its cost by epsilon times this
  // For each control: what its slope above rounding would gain (Newton's decrement), and what the
  // slope's terms would if they did not cancel.
  Vec<M, T> decrement, scale;
  bool convexified = false;

  T gain(T share) const { return -share * (linear + share * quadratic); }
  T rounding(T cost) const { return epsilon<T> * (16 * std::fabs(cost) + extent); }

  // 1 for each control that is not stationary. The others' scale counts a little, as a control that
  // rests has none.
  Vec<M, T> unmet(T tolerance) const {
    return decrement > tolerance * (scale + tolerance * sum(scale));
  }

  bool is_stationary(T tolerance) const { return sum(unmet(tolerance)) == 0; }
};

enum class Pass : std::uint8_t {
  improving,
  standing_still,  // The plan does not obey the step, and its feedback must not stop at the limits.
  seeking_saddle   // The cost is not made convex, and the pass ends where it bends down.
};

template <int N, int M, int H, class T>
class BackwardPass {
  static constexpr int width = N + M;
  using Plan = Policy<N, M, H, T>;

 public:
  // For each step: its Jacobian, the cost's gradient and Hessian, and the next state.
  static constexpr int expansion_width = (N + 1 + width) * width + N;
  BasicTable<T> expansions{H, expansion_width};
  Vec<N, T> final_slope;
  Mat<N, N, T> final_curvature;

  // Row i of step t: N rows of the Jacobian, the gradient, and then the Hessian's.
  const T* row(int t, int i) const { return expansions.data() + t * expansion_width + i * width; }

  // The Riccati recursion. v and vv are the slope and the curvature of the cost to go, by the
  // state; q and qq the same by the state and the control. `damping` is a share of the curvature.
  // It gives nothing if a number is not finite.
  FG_PER_ISA std::optional<QuadraticModel<M, T>> run(Plan& plan, Pass pass, T damping,
                                                     T cost) const {
    const Vec<M, T> wide = filled<M>((std::numeric_limits<T>::max)() / 2);
    const Vec<M, T> least = pass == Pass::standing_still ? -wide : plan.lower,
                    most = pass == Pass::standing_still ? wide : plan.upper;
    const bool convexifies = pass != Pass::seeking_saddle;
    QuadraticModel<M, T> model;
    Vec<N, T> v = final_slope;
    Mat<N, N, T> vv = final_curvature;
    model.convexified = convexifies && make_convex(vv, {});
    model.extent = dot(fg::abs(v), fg::abs(plan.states.at(H)));
    for (int t = H; t-- > 0;) {
      const auto f = part<0, Mat<N, width, T>>(t);
      const auto slope = part<N * width, Vec<width, T>>(t);
      auto qq = part<(N + 1) * width, Mat<width, width, T>>(t);
      const Mat<width, width, T> ahead = matmul(transpose(f), matmul(vv, f));
      if (convexifies && make_convex(qq, ahead)) model.convexified = true;
      qq = qq + ahead;
      if (pass == Pass::standing_still)
        v = v + matmul(vv, part<expansion_width - N, Vec<N, T>>(t) - plan.states.at(t + 1));
      const auto q = slope + matmul(v, f);
      const auto q_u = slice<N, M>(q);
      const auto q_uu = block<N, N, M, M>(qq);
      const auto q_ux = block<N, 0, M, N>(qq);

      const Vec<M, T> u = plan.controls.at(t);
      const Vec<width, T> sizes = fg::abs(concat(plan.states.at(t), u));
      model.extent += dot(fg::abs(q), sizes);
      model.last_linear += dot(plan.corrections.at(t), q_u);

      Mat<M, M, T> curvature = q_uu;
      Vec<M, T> units;
      for (int i = 0; i < M; ++i) {
        units[i] = std::fabs(q_uu(i, i));
        const T size = std::fabs(cost) + model.extent;
        if (!(units[i] * size > epsilon<T> * q_u[i] * q_u[i])) [[unlikely]] {
          const T added = stand_in(q_u[i], most[i] / 2 - least[i] / 2, size);
          if (units[i] <= epsilon<T> * added) curvature(i, i) = units[i] = added;
        }
      }
      BoxProblem<M, T> box;
      for (T own = damping; !box.solve(curvature + diag(own * units), q_u, least - u, most - u);
           box = {}) {
        if (!convexifies && turns_down(plan, t, box.flat_direction(), q_uu, model)) return model;
        if (own > 1 / epsilon<T>) return plan.gains = {}, std::nullopt;
        own = (std::max)(10 * own, std::sqrt(epsilon<T>));
      }
      const Mat<M, N, T> feedback = box.descent(q_ux);
      set_row(plan.corrections, t, box.x);
      set_row(plan.gains, t, flatten(feedback));

      const auto terms = slice<N, M>(fg::abs(slope) + matmul(fg::abs(v), fg::abs(f)));
      const auto rounding = epsilon<T> * matmul(fg::abs(block<N, 0, M, width>(qq)), sizes);
      for (int i = 0; i < M; ++i) {
        const T above = (std::max)(std::fabs(q_u[i]) - rounding[i], T(0));
        model.decrement[i] += (1 + damping) * std::fabs(box.x[i]) * above;
        if (!box.holds(i)) model.scale[i] += terms[i] * (terms[i] / units[i]);
      }

      const auto bent = matmul(q_uu, box.x);
      model.linear += dot(box.x, q_u), model.quadratic += dot(box.x, bent) / 2;
      v = slice<0, N>(q) + matmul(q_u + bent, feedback) + matmul(box.x, q_ux);
      vv = block<0, 0, N, N>(qq) + matmul(transpose(feedback), matmul(q_uu, feedback) + 2 * q_ux);
      vv = (vv + transpose(vv)) / 2;
    }
    if (!is_finite(concat(model.decrement, model.scale, model.gain(1), model.extent)) ||
        !is_finite(plan.gains))
      return plan.gains = {}, std::nullopt;
    return model;
  }

  // Whether a state's error grows fourfold by itself along the plan, which no unit affects.
  FG_PER_ISA bool is_unstable() const {
    Mat<N, N, T> growth = eye<N, T>();
    for (int t = 0; t < H; ++t) {
      growth = matmul(block<0, 0, N, N>(part<0, Mat<N, width, T>>(t)), growth);
      if ((fg::max)(fg::abs(diagonal(growth))) > 4) return true;
    }
    return false;
  }

  // What it costs, by the curvature alone, to move each state and control by the size of its terms.
  FG_PER_ISA T cost_of_sizes(const Plan& plan) const {
    Vec<N, T> terms;
    T total = 0;
    for (int t = 0; t < H; ++t) {
      const auto own = diagonal(part<(N + 1) * width, Mat<width, width, T>>(t));
      const Vec<width, T> sizes = fg::abs(concat(plan.states.at(t), plan.controls.at(t)));
      total += dot(fg::abs(own), square(sizes + concat(terms, Vec<M, T>{})));
      terms = matmul(fg::abs(part<0, Mat<N, width, T>>(t)), sizes);
    }
    return total + dot(fg::abs(diagonal(final_curvature)), square(terms));
  }

 private:
  template <int From, class Part>
  Part part(int t) const {
    Part values;
    std::copy_n(expansions.data() + t * expansion_width + From, Part::width, values.data());
    return values;
  }

  // For a control without curvature: one whose step crosses the limits, or else gains `size`.
  static T stand_in(T slope, T half_range, T size) {
    const bool limited = half_range < (std::numeric_limits<T>::max)() / 8;
    const T curvature = limited ? std::fabs(slope) / (4 * half_range) : slope * (slope / size);
    return curvature > 0 && curvature < (std::numeric_limits<T>::max)() ? curvature : 1;
  }

  // If the cost bends down along this change of control t, that becomes the only correction.
  FG_PER_ISA static bool turns_down(Plan& plan, int t, const Vec<M, T>& direction,
                                    const Mat<M, M, T>& q_uu, QuadraticModel<M, T>& model) {
    const T bend = dot(direction, matmul(q_uu, direction));
    const T terms = dot(fg::abs(direction), matmul(fg::abs(q_uu), fg::abs(direction)));
    if (!(bend < -std::sqrt(epsilon<T>) * terms)) return false;
    plan.corrections = {};
    set_row(plan.corrections, t, direction / std::sqrt(-bend / 2));
    model.linear = 0, model.quadratic = -1;
    return true;
  }
};

}  // namespace fg::toolbox::control
