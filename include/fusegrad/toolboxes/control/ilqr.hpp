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

#include "fusegrad/toolboxes/control/backward_pass.hpp"
#include "fusegrad/toolboxes/control/planner.hpp"

namespace fg {

struct IlqrOptions {
  int max_iter = 100;
  /// It has converged when each control's slope would gain less than this share of what its terms
  /// would if they did not cancel.
  double tolerance = 1e-10;
  int max_trials = 8;  ///< rollouts in an iteration's line search
};

namespace toolbox::control {

// The functions that are traced. A point is a state and then a control.
template <int N, int M, int H, class Step, class StageCost, class FinalCost>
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
    static constexpr int least_samples = H;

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

}  // namespace toolbox::control

template <int States, int Controls, int Horizon, class T = float>
class Ilqr : public toolbox::control::Planner<States, Controls, Horizon, T> {
 public:
  using Options = IlqrOptions;

  Options options;

  Ilqr() = default;
  Ilqr(const Options& initial, WorkingMemory memory = WorkingMemory())
      : options(initial), memory_(std::move(memory)) {}

  /// Improves the plan for this state, with step(x, u, arguments...), stage_cost(x, u, t,
  /// arguments...) and final_cost(x, arguments...). If it throws, the last plan stays.
  template <class Step, class StageCost, class FinalCost, class State, class... A>
  FG_PER_ISA SolveReport solve(Step /*step*/, StageCost /*stage_cost*/, FinalCost /*final_cost*/,
                               const State& state, const A&... arguments) {
    using Problem =
        toolbox::control::OptimalControl<States, Controls, Horizon, Step, StageCost, FinalCost>;
    if (options.max_iter < 0 || options.max_trials < 1 || !(options.tolerance >= 0))
      kit::fail("Ilqr needs a positive max_trials, and no negative max_iter or tolerance");
    const Vec<States, T> x = this->checked_start(state);
    const auto roll_out = [&](T share) {
      return fg::eval(typename Problem::Rollout{}, x, policy_, share, arguments...);
    };
    const auto expand = [&] {
      fg::map(typename Problem::Expansion{},
              fg::rows<Backward::expansion_width>(backward_.expansions), fg::rows<width>(points_),
              fg::rows<1>(steps_), arguments...);
      std::tie(backward_.final_slope, backward_.final_curvature) = fg::value_and_jacobian(
          typename Problem::FinalSlope{}, policy_.states.at(Horizon), arguments...);
    };
    const SolveReport report = memory_.lend([&] { return iterate(x, roll_out, expand); });
    this->controls = solved_controls_ = policy_.controls;
    this->states = solved_states_ = policy_.states;
    gains_ = policy_.gains;
    has_solved_ = true;
    return report;
  }

  /// Moves the plan on by a step, for the next solve.
  void shift() {
    for (auto* rows : {&this->controls, &solved_controls_}) toolbox::control::shift_rows(*rows);
    for (auto* rows : {&this->states, &solved_states_}) toolbox::control::shift_rows(*rows);
    toolbox::control::shift_rows(gains_);
  }

  /// The feedback around the plan: u = controls.at(t) - gain(t) * (x - states.at(t)).
  FG_PER_ISA Mat<Controls, States, T> gain(int t) const {
    return -reshape<Controls, States>(gains_.at(t));
  }

 private:
  static constexpr int width = States + Controls;
  static constexpr T epsilon = toolbox::control::epsilon<T>;
  static constexpr int patience = 8;  // idle iterations

  using Backward = toolbox::control::BackwardPass<States, Controls, Horizon, T>;
  using Model = toolbox::control::QuadraticModel<Controls, T>;
  using Pass = toolbox::control::Pass;

  // What the steps so far tell. Where rounding hides a step's gain, the slopes at its two ends
  // judge it in place of the cost, as in Hager and Zhang's line search.
  struct Progress {
    T share = 0, slope = 0;  // of the last step, at its start
    int idle = 0;            // iterations in a row that achieved nothing
    Vec<Controls, T> least_decrement =
        toolbox::control::filled<Controls>((std::numeric_limits<T>::max)());

    T slope_left(const Model& model) const { return slope < 0 ? model.last_linear / slope : 1; }

    // The share that would have been best for the last step (Barzilai and Borwein, 1988). It makes
    // up for the curvature that the model lacks.
    T next_share(const Model& model, T cost) const {
      if (!(slope_left(model) < 1)) return 1;
      const T most = model.gain(1) > model.rounding(cost) ? 4 : 1;
      return (std::min)((std::max)(share / (1 - slope_left(model)), share / 8), most);
    }

    FG_PER_ISA void record(const Model& model, T tolerance, T taken, bool gained) {
      const auto nearer = model.decrement < least_decrement && model.unmet(tolerance);
      const bool descending = share >= 1 && slope_left(model) > 0.5;
      idle = sum(nearer) > 0 || descending ? 0 : idle + 1;
      least_decrement = (fg::min)(least_decrement, model.decrement);
      if (gained) *this = {};
      share = taken, slope = taken > 0 ? model.linear : 0;
    }
  };

  FG_PER_ISA SolveReport iterate(const Vec<States, T>& x, const auto& roll_out,
                                 const auto& expand) {
    T cost = start(x, roll_out, expand);
    int iterations = 0;
    const auto end = [&](bool converged, const char* reason) {
      return SolveReport{converged, iterations, cost, reason};
    };
    const T tolerance = static_cast<T>(options.tolerance) + 256 * epsilon * epsilon;
    Progress progress;
    T damping = 0;
    for (bool moved = true; iterations < options.max_iter; ++iterations) {
      if (moved) expand();
      const auto model = backward_.run(policy_, Pass::improving, damping, cost);
      if (!model) return end(false, "a derivative or the cost to go is not finite");
      const T rounding = model->rounding(cost);
      const bool stationary = model->is_stationary(tolerance);
      const bool in_rounding = progress.idle > 1 && model->is_stationary(4 * epsilon);
      if (moved && (stationary || in_rounding)) {
        // Rounding excuses a slope only if the gain that it hides is small, or moves no state far.
        if (model->gain(1) > (tolerance + 1e-3) * sum(model->scale) &&
            model->gain(1) > epsilon * backward_.cost_of_sizes(policy_))
          return end(false, "the plant magnifies the rounding of the controls too much");
        const T least_gain = 100 * (rounding + tolerance * sum(model->scale));
        if (!model->convexified || !leaves_saddle(x, roll_out, least_gain, cost)) {
          return end(true, stationary ? "each control is stationary to within the tolerance"
                                      : "each control is stationary to within rounding");
        }
        damping = 0, progress = {};
        continue;
      }

      const T before = cost;
      const T share = search_line(x, roll_out, *model, progress.next_share(*model, cost), cost);
      progress.record(*model, tolerance, share, before - cost > rounding);
      moved = share > 0;
      if (progress.idle > patience || (!moved && damping > 1e6))
        return ++iterations, end(false, "no step lowers the cost, as at a kink or in noise");
      damping = moved ? (damping > 1e-4 ? damping / 10 : 0) : (std::max)(100 * damping, T(0.1));
    }
    return end(false, "max_iter was reached");
  }

  // An unstable plant needs feedback to stay near its first plan. That is the last solve's, or for
  // new controls that of a plan which stands still, if it is cheaper than none.
  FG_PER_ISA T start(const Vec<States, T>& x, const auto& roll_out, const auto& expand) {
    const bool warm = has_solved_ && std::equal(solved_controls_.data(),
                                                solved_controls_.data() + Horizon * Controls,
                                                this->controls.data());
    policy_ = {this->controls, {}, solved_states_, gains_, this->lower, this->upper};
    T cost = 0;
    const auto follow = [&](T share) {
      const auto [total, rows] = roll_out(share);
      return adopt(x, cost = total, rows);
    };
    if (warm && kit::succeeds([&] { return follow(0); })) return cost;

    constexpr T unusable = (std::numeric_limits<T>::max)();
    policy_.gains = {};
    const T open_loop = kit::succeeds([&] { return follow(0); }) ? cost : unusable;
    const bool guessed = open_loop < unusable && (fg::max)(fg::abs(this->controls)) > 0;
    const Mat<Horizon, Controls, T> given = policy_.controls;
    policy_.states = as_rows<Horizon + 1>(x);
    for (int t = 0; t < Horizon; ++t) points_[t] = concat(x, given.at(t));
    const auto closes_loop = [&] {
      expand();
      // A guess may be there to leave a saddle, so it stays unless the plant needs the feedback.
      if (guessed && !backward_.is_unstable()) return false;
      return backward_.run(policy_, Pass::standing_still, 0, cost) && follow(1);
    };
    if (kit::succeeds(closes_loop) && cost < open_loop) return cost;
    policy_.controls = given, policy_.corrections = {}, policy_.gains = {};
    if (!follow(0))
      kit::fail("the cost or a state of the first plan is not finite, so the last plan stays");
    return cost;
  }

  FG_PER_ISA bool adopt(Vec<States, T> x, T cost, const Mat<Horizon, width + 1, T>& rows) {
    if (!kit::all_finite(&cost, 1) || !toolbox::control::is_finite(rows)) return false;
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

  // Returns the share of the corrections that it took, or 0.
  FG_PER_ISA T search_line(const Vec<States, T>& x, const auto& roll_out, const Model& model,
                           T share, T& cost) {
    const T rounding = model.rounding(cost);
    const auto attempt = [&] {
      const auto [total, rows] = roll_out(share);
      const T expected = model.gain((std::min)(share, T(1)));
      const T needed = expected > rounding ? expected / 10 : -rounding;
      if (!(cost - total[0] >= needed) || !adopt(x, total, rows)) return false;
      cost = total;
      return true;
    };
    for (int trial = 0; trial < options.max_trials; ++trial, share /= 2) {
      if (kit::succeeds(attempt)) return share;
    }
    return 0;
  }

  // A stationary plan may lie on a saddle of the cost, as that of a hanging pole does. This follows
  // the negative curvature, from a step that should gain `least_gain`, for as long as the cost
  // falls.
  FG_PER_ISA bool leaves_saddle(const Vec<States, T>& x, const auto& roll_out, T least_gain,
                                T& cost) {
    const auto saddle = backward_.run(policy_, Pass::seeking_saddle, 0, cost);
    T best_share = 0;
    if (saddle && saddle->linear == 0 && saddle->quadratic < 0) {
      least_gain = (std::max)(least_gain, std::sqrt((std::numeric_limits<T>::min)()));
      T best = cost - least_gain / 2;
      const auto falls = [&](T share) {
        const auto [total, rows] = roll_out(share);
        if (!(total[0] < best) || !toolbox::control::is_finite(concat(total, rows))) return false;
        best = total, best_share = share;
        return true;
      };
      for (const T sign : {T(1), T(-1)}) {
        T share = sign * std::sqrt(least_gain);
        for (int trial = 0; trial < 200 && kit::succeeds([&] { return falls(share); }); ++trial)
          share *= 4;
        if (best_share != 0) break;
      }
    }
    if (best_share == 0) {
      backward_.run(policy_, Pass::improving, 0, cost);  // It restores the feedback.
      return false;
    }
    const auto [total, rows] = roll_out(best_share);
    return adopt(x, cost = total, rows);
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

  toolbox::control::Policy<States, Controls, Horizon, T> policy_;
  std::array<Vec<width, T>, Horizon> points_;
  std::array<Index, Horizon> steps_ = number_steps();
  Backward backward_;
  WorkingMemory memory_;
};

}  // namespace fg
