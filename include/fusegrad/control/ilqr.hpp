// Model-predictive control by the iterative linear-quadratic regulator, with limits on the controls
// (Tassa, Mansard and Todorov, 2014).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

#include "fusegrad/control/quadratic.hpp"

namespace fg {

struct IlqrOptions {
  int max_iter = 100;
  /// It has converged when an iteration would gain less than this share of the cost.
  double tolerance = 1e-10;
  int max_trials = 8;  ///< rollouts in an iteration's line search
};

namespace detail::control {

// u = controls + share * corrections + gains (x - states), at each step.
template <int N, int M, int H, class T>
struct Policy {
  Mat<H, M, T> controls, corrections;
  Mat<H + 1, N, T> states;
  Mat<H, M * N, T> gains;
  Vec<M, T> lower, upper;
};

// The functions that are traced. A point is a state and then a control.
template <int N, int M, int H, class Step, class StageCost, class FinalCost, class Isa>
struct OptimalControl {
  // The cost, and for each step its control and the state after it.
  struct Rollout {
    constexpr auto operator()(auto start, const auto& policy, auto share,
                              const auto&... arguments) const {
      const auto body = [&](const auto& now, auto t) {
        const auto& [last, x, cost] = now;
        const auto feedback = matmul(reshape<M, N>(policy.gains.at(t)), x - policy.states.at(t));
        const auto u =
            fg::clamp(policy.controls.at(t) + share * policy.corrections.at(t) + feedback,
                      policy.lower, policy.upper);
        return std::tuple(u, Step{}(x, u, arguments...), cost + StageCost{}(x, u, t, arguments...));
      };
      const auto rows =
          fg::trajectory<H>(std::tuple(fg::lift(start, policy.lower), start, 0), body);
      const auto end = rows.at(H - 1);
      return std::pair(end[M + N] + FinalCost{}(slice<M, N>(end), arguments...), rows);
    }
  };

  // The step's Jacobian, the cost's gradient and Hessian, and the next state.
  struct Expansion {
    constexpr auto operator()(auto point, auto t, const auto&... arguments) const {
      const auto step = [&](auto z) {
        return Step{}(slice<0, N>(z), slice<N, M>(z), arguments...);
      };
      const auto cost = [&](auto z) {
        return StageCost{}(slice<0, N>(z), slice<N, M>(z), t, arguments...);
      };
      const auto [slope, curvature] =
          fg::value_and_jacobian([&](auto z) { return fg::grad(cost, z); }, point);
      const auto [next, slopes] = fg::value_and_jacobian(step, point);
      return concat(slopes, slope, curvature, next);
    }
  };

  struct FinalSlope {
    constexpr auto operator()(auto x, const auto&... arguments) const {
      return fg::grad(FinalCost{}, x, arguments...);
    }
  };
};

}  // namespace detail::control

template <int States, int Controls, int Horizon, class T = float>
class Ilqr : public detail::control::Planner<States, Controls, Horizon, T> {
 public:
  using Options = IlqrOptions;

  Options options;

  Ilqr() = default;
  Ilqr(const Options& initial, WorkingMemory memory = WorkingMemory())
      : options(initial), memory_(std::move(memory)) {}

  /// Improves the plan for this state, with step(x, u, arguments...), stage_cost(x, u, t,
  /// arguments...) and final_cost(x, arguments...). If it throws, the last plan stays.
  template <class Step, class StageCost, class FinalCost, class State, class... A,
            class Isa = kit::ThisIsa>
  SolveReport solve(Step /*step*/, StageCost /*stage_cost*/, FinalCost /*final_cost*/,
                    const State& state, const A&... arguments) {
    using Problem =
        detail::control::OptimalControl<States, Controls, Horizon, Step, StageCost, FinalCost, Isa>;
    if (options.max_iter < 0 || options.max_trials < 1 || !(options.tolerance >= 0))
      kit::fail("Ilqr needs a positive max_trials, and no negative max_iter or tolerance");
    const Vec<States, T> x = this->template checked_start<Isa>(state);
    const auto roll_out = [&](T share) {
      return fg::eval(typename Problem::Rollout{}, x, policy_, share, arguments...);
    };
    const auto expand = [&] {
      fg::map(typename Problem::Expansion{}, fg::rows<expansion_width>(expansions_),
              fg::rows<width>(points_), fg::rows<1>(steps_), arguments...);
      return fg::value_and_jacobian(typename Problem::FinalSlope{}, policy_.states.at(Horizon),
                                    arguments...);
    };
    const SolveReport report = memory_.lend([&] { return iterate<Isa>(x, roll_out, expand); });
    this->controls = solved_controls_ = policy_.controls;
    this->states = solved_states_ = policy_.states;
    gains_ = policy_.gains;
    has_solved_ = true;
    return report;
  }

  /// Moves the plan on by a step, for the next solve.
  void shift() {
    for (auto* rows : {&this->controls, &solved_controls_}) detail::control::shift_rows(*rows);
    for (auto* rows : {&this->states, &solved_states_}) detail::control::shift_rows(*rows);
    detail::control::shift_rows(gains_);
  }

  /// The feedback around the plan: u = controls.at(t) - gain(t) * (x - states.at(t)).
  template <class Isa = kit::ThisIsa>
  Mat<Controls, States, T> gain(int t) const {
    return -reshape<Controls, States>(gains_.at(t));
  }

 private:
  static constexpr int width = States + Controls;
  static constexpr int expansion_width = (States + 1 + width) * width + States;
  static constexpr T epsilon = detail::control::epsilon<T>;

  // What the quadratic model expects of a share of the corrections.
  struct Gain {
    T linear = 0, quadratic = 0;

    T at(T share) const { return -share * (linear + share * quadratic); }
  };

  template <class Isa>
  SolveReport iterate(const Vec<States, T>& x, const auto& roll_out, const auto& expand) {
    SolveReport report{false, 0, start<Isa>(x, roll_out, expand)};
    const auto end = [&](bool converged, const char* reason) {
      return SolveReport{converged, report.iterations, report.cost, reason};
    };
    T damping = 0;
    T least_gain = 0;  // expected at this plan, with the least damping
    decltype(expand()) at_end;
    for (bool moved = true; report.iterations < options.max_iter; ++report.iterations) {
      if (moved) at_end = expand();
      Gain gain;
      if (!find_corrections<Isa>(at_end.first, at_end.second, damping, gain))
        return end(false, "a derivative is not finite");
      const double size = std::fabs(report.cost);
      if (moved) least_gain = gain.at(1) * (1 + damping);
      if (least_gain <= (options.tolerance + 4 * epsilon) * size)
        return end(true, "an iteration would gain less than the tolerance");
      moved = search_line<Isa>(x, roll_out, gain, report.cost);
      if (!moved && least_gain <= 1000 * epsilon * size)
        return end(true, "the cost is least to within its rounding");
      if (!moved && damping > 1e6) return end(false, "no step lowers the cost, as at a kink");
      damping = moved ? (damping > 1e-4 ? damping / 10 : 0) : (std::max)(100 * damping, T(0.1));
    }
    return end(false, "max_iter was reached");
  }

  // An unstable plant needs feedback to stay near its first plan. That is the last solve's, or for
  // new controls that of a plan which stands still, if it is cheaper than none.
  template <class Isa>
  T start(const Vec<States, T>& x, const auto& roll_out, const auto& expand) {
    const bool warm = has_solved_ && std::equal(solved_controls_.data(),
                                                solved_controls_.data() + Horizon * Controls,
                                                this->controls.data());
    policy_ = {this->controls, {}, solved_states_, gains_, this->lower, this->upper};
    T cost = 0;
    const auto follow = [&](T share) {
      const auto [total, rows] = roll_out(share);
      return adopt<Isa>(x, cost = total, rows);
    };
    if (warm && kit::succeeds([&] { return follow(0); })) return cost;

    constexpr T unusable = (std::numeric_limits<T>::max)();
    policy_.gains = {};
    const T open_loop = kit::succeeds([&] { return follow(0); }) ? cost : unusable;
    // A guess may be there to leave a saddle, so a small saving does not replace it.
    const bool guessed = open_loop < unusable && (fg::max)(fg::abs(this->controls)) > 0;
    const T to_beat = guessed ? open_loop - std::fabs(open_loop) / 2 : open_loop;
    const Mat<Horizon, Controls, T> given = policy_.controls;
    policy_.states = as_rows<Horizon + 1>(x);
    for (int t = 0; t < Horizon; ++t) points_[t] = concat(x, given.at(t));
    const auto closes_loop = [&] {
      const auto [slope, curvature] = expand();
      Gain gain;
      return find_corrections<Isa>(slope, curvature, 0, gain, true) && follow(1);
    };
    if (kit::succeeds(closes_loop) && cost < to_beat) return cost;
    policy_.controls = given, policy_.corrections = {}, policy_.gains = {};
    if (!follow(0))
      kit::fail("the cost or a state of the first plan is not finite, so the last plan stays");
    return cost;
  }

  template <class Isa>
  bool adopt(Vec<States, T> x, T cost, const Mat<Horizon, width + 1, T>& rows) {
    if (!kit::all_finite(&cost, 1) || !detail::control::is_finite<Isa>(rows)) return false;
    for (int t = 0; t < Horizon; ++t) {
      const auto row = rows.at(t);
      set_row(policy_.states, t, x);
      set_row(policy_.controls, t, slice<0, Controls>(row));
      points_[t] = concat(x, slice<0, Controls>(row));
      x = slice<Controls, States>(row);
    }
    set_row(policy_.states, Horizon, x);
    return true;
  }

  template <class Isa>
  bool search_line(const Vec<States, T>& x, const auto& roll_out, const Gain& gain, double& cost) {
    T share = 1;
    const auto attempt = [&] {
      const auto [total, rows] = roll_out(share);
      if (!(cost - total[0] > gain.at(share) / 10) || !adopt<Isa>(x, total, rows)) return false;
      cost = total;
      return true;
    };
    for (int trial = 0; trial < options.max_trials; ++trial, share /= 2) {
      if (kit::succeeds(attempt)) return true;
    }
    return false;
  }

  // The Riccati recursion. v and vv are the slope and the curvature of the cost to go, by the
  // state; q and qq the same by the state and the control. `damping` is a share of the curvature.
  // A plan that stands still does not obey the step, and its feedback must not stop at the limits.
  template <class Isa>
  bool find_corrections(Vec<States, T> v, Mat<States, States, T> vv, T damping, Gain& gain,
                        bool stands_still = false) {
    using namespace detail::control;
    const Vec<Controls, T> wide = filled<Controls>((std::numeric_limits<T>::max)() / 2);
    const Vec<Controls, T> least = stands_still ? -wide : policy_.lower,
                           most = stands_still ? wide : policy_.upper;
    make_convex<Isa>(vv);
    for (int t = Horizon; t-- > 0;) {
      const auto f = reshape<States, width>(slice<0, States * width>(expansions_[t]));
      auto qq = reshape<width, width>(slice<(States + 1) * width, width * width>(expansions_[t]));
      make_convex<Isa>(qq);
      qq = qq + matmul(transpose(f), matmul(vv, f));
      if (stands_still)
        v = v + matmul(vv, slice<expansion_width - States, States>(expansions_[t]) -
                               policy_.states.at(t + 1));
      const auto q = slice<States * width, width>(expansions_[t]) + matmul(v, f);
      const auto q_u = slice<States, Controls>(q);
      const auto q_uu = block<States, States, Controls, Controls>(qq);
      const auto q_ux = block<States, 0, Controls, States>(qq);
      if (!is_finite<Isa>(q) || !is_finite<Isa>(qq)) return policy_.gains = {}, false;

      const Vec<Controls, T> u = policy_.controls.at(t), sizes = fg::abs(diagonal(q_uu));
      const auto unit = diag(where(sizes > 0, sizes, 1));
      BoxProblem<Controls, T, Isa> box;
      for (T own = damping; !box.solve(q_uu + own * unit, q_u, least - u, most - u); box = {})
        own = (std::max)(10 * own, std::sqrt(epsilon));
      const Mat<Controls, States, T> feedback = box.descent(q_ux);
      set_row(policy_.corrections, t, box.x);
      set_row(policy_.gains, t, flatten(feedback));

      const auto bent = matmul(q_uu, box.x);
      gain.linear += dot(box.x, q_u), gain.quadratic += dot(box.x, bent) / 2;
      v = slice<0, States>(q) + matmul(q_u + bent, feedback) + matmul(box.x, q_ux);
      vv = block<0, 0, States, States>(qq) +
           matmul(transpose(feedback), matmul(q_uu, feedback) + 2 * q_ux);
      vv = (vv + transpose(vv)) / 2;
    }
    return true;
  }

  static constexpr std::array<Index, Horizon> number_steps() {
    std::array<Index, Horizon> steps{};
    std::iota(steps.begin(), steps.end(), 0);
    return steps;
  }

  // What the last solve gave, which the user may have overwritten since.
  Mat<Horizon, Controls, T> solved_controls_;
  Mat<Horizon + 1, States, T> solved_states_;
  Mat<Horizon, Controls * States, T> gains_;
  bool has_solved_ = false;

  detail::control::Policy<States, Controls, Horizon, T> policy_;
  std::array<Vec<width, T>, Horizon> points_;
  std::array<Index, Horizon> steps_ = number_steps();
  std::vector<Vec<expansion_width, T>> expansions_ = std::vector<Vec<expansion_width, T>>(Horizon);
  WorkingMemory memory_;
};

}  // namespace fg
