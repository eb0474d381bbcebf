// Model-predictive control by the iterative linear-quadratic regulator, with limits on the controls
// (Tassa, Mansard and Todorov, 2014). With limits on the states too, sqp.hpp does the iterations.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "fusegrad/toolboxes/control/backward_pass.hpp"
#include "fusegrad/toolboxes/control/optimal_control.hpp"
#include "fusegrad/toolboxes/control/planner.hpp"
#include "fusegrad/toolboxes/control/sqp.hpp"

namespace fg {

struct IlqrOptions {
  int max_iter = 100;
  /// It has converged when each control's slope would gain less than this share of what its terms
  /// would if they did not cancel.
  double tolerance = 1e-10;
  int max_trials = 8;           ///< rollouts in an iteration's line search
  double max_violation = 1e-6;  ///< of a hard limit, in a plan that has converged
};

namespace toolbox::control {

// What an Ilqr has only if it has limits.
template <int N, int M, int H, int L, class T>
class WithLimits {
 public:
  PlanLimits<H, L, T> limits;

  /// By how much the plan violates a hard limit at the most.
  T violation() const { return violation_; }

  /// What the cost would gain for each unit by which limit i of step t were relaxed. It is positive
  /// at an upper bound, negative at a lower one, and about 0 where the limit does not bind.
  T multiplier(int t, int i) const {
    return static_cast<T>(slice<0, L>(sqp_.multipliers.at(t))[i]);
  }

 protected:
  Sqp<N, M, H, L, T> sqp_;
  T violation_ = 0;
};

template <int N, int M, int H, class T>
class WithLimits<N, M, H, 0, T> {};

}  // namespace toolbox::control

template <int States, int Controls, int Horizon, class T = float, int Limits = 0>
class Ilqr : public toolbox::control::Planner<States, Controls, Horizon, T>,
             public toolbox::control::WithLimits<States, Controls, Horizon, Limits, T> {
 public:
  using Options = IlqrOptions;

  Options options;

  Ilqr() = default;
  Ilqr(const Options& initial, WorkingMemory memory = WorkingMemory())
      : options(initial), memory_(std::move(memory)) {}

  /// Improves the plan for this state, with step(x, u, arguments...), stage_cost(x, u, t,
  /// arguments...) and final_cost(x, arguments...). If it throws, the last plan stays.
  template <class Step, class StageCost, class FinalCost, class State, class... A>
    requires(!std::is_empty_v<State>)
  FG_PER_ISA SolveReport solve(Step /*step*/, StageCost /*stage_cost*/, FinalCost /*final_cost*/,
                               const State& state, const A&... arguments) {
    static_assert(Limits == 0,
                  "fg: an Ilqr with limits needs their function, which captures nothing, before "
                  "the state: solve(step, stage_cost, final_cost, limited, x)");
    return with_calls<Step, StageCost, FinalCost>(
        state,
        [&](const auto& x, const auto& roll_out, const auto& expand) {
          return iterate(x, roll_out, expand);
        },
        arguments...);
  }

  /// The same within `limits` on limited(next, u, t, arguments...), whose values are of step t's
  /// control and of the state that it reaches.
  template <class Step, class StageCost, class FinalCost, class Limited, class State, class... A>
    requires std::is_empty_v<Limited>
  FG_PER_ISA SolveReport solve(Step /*step*/, StageCost /*stage_cost*/, FinalCost /*final_cost*/,
                               Limited /*limited*/, const State& state, const A&... arguments) {
    static_assert(Limits > 0,
                  "fg: this Ilqr has no limits; give their number as its last template argument, "
                  "as in Ilqr<4, 2, 40, double, 6>");
    if constexpr (Limits > 0)
      return solve_within_limits<Step, StageCost, FinalCost, Limited>(state, arguments...);
    return {};
  }

  /// Moves the plan on by a step, for the next solve.
  void shift() {
    for (auto* rows : {&this->controls, &solved_controls_}) toolbox::control::shift_rows(*rows);
    for (auto* rows : {&this->states, &solved_states_}) toolbox::control::shift_rows(*rows);
    toolbox::control::shift_rows(gains_);
    if constexpr (Limits > 0) this->sqp_.shift();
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

  template <class Step, class StageCost, class FinalCost, class Limited>
  FG_PER_ISA SolveReport solve_within_limits(const auto& state, const auto&... arguments) {
    using Functions = toolbox::control::LimitFunctions<States, Controls, Horizon, Limits, Limited>;
    toolbox::control::check_limits(this->limits);
    auto& sqp = this->sqp_;
    const auto on_outcomes = [&](auto function, auto results) {
      fg::map(function, results, fg::rows<width>(sqp.outcomes), fg::rows<1>(steps_), arguments...);
    };
    const auto improve = [&](const auto& x, const auto& roll_out, const auto& expand) {
      const toolbox::control::PlanCalls calls{
          roll_out, [&](T cost, const auto& rows) { return adopt(x, cost, rows); }, expand,
          [&] { on_outcomes(typename Functions::Values{}, fg::rows<Limits>(sqp.values)); },
          [&] { on_outcomes(typename Functions::Slopes{}, fg::rows<Limits * width>(sqp.slopes)); }};
      const T cost = start(x, roll_out, expand, sqp.free_gains);
      return sqp.solve(policy_, cost, backward_, this->limits, options, is_warm(), calls);
    };
    const SolveReport report = with_calls<Step, StageCost, FinalCost>(state, improve, arguments...);
    this->violation_ = static_cast<T>(report.violation);
    return report;
  }

  // Calls improve(x, roll_out, expand), and then makes its plan the user's.
  template <class Step, class StageCost, class FinalCost>
  FG_PER_ISA SolveReport with_calls(const auto& state, const auto& improve,
                                    const auto&... arguments) {
    using Problem =
        toolbox::control::OptimalControl<States, Controls, Horizon, Step, StageCost, FinalCost>;
    if (options.max_iter < 0 || options.max_trials < 1 || !(options.tolerance >= 0) ||
        !(options.max_violation >= 0))
      kit::fail(
          "Ilqr needs a positive max_trials, and no negative max_iter, max_violation or tolerance");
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
    const SolveReport report = memory_.lend([&] { return improve(x, roll_out, expand); });
    this->controls = solved_controls_ = policy_.controls;
    this->states = solved_states_ = policy_.states;
    gains_ = policy_.gains;
    has_solved_ = true;
    return report;
  }

  FG_PER_ISA SolveReport iterate(const Vec<States, T>& x, const auto& roll_out,
                                 const auto& expand) {
    T cost = start(x, roll_out, expand, gains_);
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

  bool is_warm() const {
    return has_solved_ && std::ranges::equal(solved_controls_.values, this->controls.values);
  }

  // An unstable plant needs feedback to stay near its first plan. That is the last solve's, or for
  // new controls that of a plan which stands still, if it is cheaper than none.
  FG_PER_ISA T start(const Vec<States, T>& x, const auto& roll_out, const auto& expand,
                     const Mat<Horizon, Controls * States, T>& last_gains) {
    policy_ = {this->controls, {}, solved_states_, last_gains, this->lower, this->upper};
    T cost = 0;
    const auto follow = [&](T share) {
      const auto [total, rows] = roll_out(share);
      return adopt(x, cost = total, rows);
    };
    if (is_warm() && kit::succeeds([&] { return follow(0); })) return cost;

    constexpr T unusable = (std::numeric_limits<T>::max)();
    policy_.gains = {};
    const T open_loop = kit::succeeds([&] { return follow(0); }) ? cost : unusable;
    const bool guessed = open_loop < unusable && (fg::max)(fg::abs(this->controls)) > 0;
    const Mat<Horizon, Controls, T> given = policy_.controls;
    // A guess that varies picks a way between the limits, of which the cost knows nothing.
    if (Limits > 0 && guessed &&
        !std::equal(given.values + Controls, std::end(given.values), given.values))
      return cost;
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
