// Improves a plan with limits by stabilised sequential quadratic programming. Each iteration
// linearises, takes a few interior-point steps on that model, and searches along the result for a
// lower cost with penalties (penalty_barrier.hpp). The barrier follows the size of the steps down.
// Its factors were measured on swing-ups, obstacles and a chain; none is sharp within threefold.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "fusegrad/toolboxes/control/bound_set.hpp"
#include "fusegrad/toolboxes/control/interior_point.hpp"
#include "fusegrad/toolboxes/control/lagrangian.hpp"
#include "fusegrad/toolboxes/control/planner.hpp"
#include "fusegrad/toolboxes/control/stiffening.hpp"

namespace fg::toolbox::control {

// The user's functions, as they run on the plan.
template <class RollOut, class Adopt, class Expand, class Evaluate, class Differentiate>
struct PlanCalls {
  RollOut roll_out;  // gives the cost and the path for a share of the corrections
  Adopt adopt;       // makes those the plan
  Expand expand;     // finds the derivatives of the step and the costs
  Evaluate evaluate_limits;
  Differentiate differentiate_limits;
};

template <class... Call>
PlanCalls(Call...) -> PlanCalls<Call...>;

template <int N, int M, int H, int L, class T>
class FG_PER_ISA Sqp {
  static constexpr int width = N + M;
  using Plan = Policy<N, M, H, T>;
  using Problem = LinearQuadratic<N, M, H, L>;
  using Rows = typename Problem::Rows;
  using Lanes = typename Problem::Lanes;
  using Bounds = BoundBlock<Lanes>;

 public:
  // For each step: its control and its next state, and the limits' values and Jacobian there.
  Mat<H, width, T> outcomes;
  Mat<H, L, T> values;
  BasicTable<T> slopes{H, L* width};

  Rows multipliers;
  // The feedback without limits. A binding limit's is too stiff to start from after a disturbance.
  Mat<H, M * N, T> free_gains;

  void shift() {
    shift_rows(multipliers), shift_rows(free_gains);
    lagrangian_.shift();
  }

  SolveReport solve(Plan& plan, T cost, const BackwardPass<N, M, H, T>& derivatives,
                    const PlanLimits<H, L, T>& limits, const auto& options, bool warm,
                    const auto& calls) {
    begin(plan, cost, limits, warm, calls);
    SolveReport report{false, 0, 0, "max_iter was reached"};
    for (int& iteration = report.iterations; iteration < options.max_iter; ++iteration) {
      if (!run_.unsolved) {
        const bool moved = iteration == 0 || run_.share > 0;
        if (moved) linearise(plan, derivatives, calls);
        if (!assess(plan, options, iteration, moved)) {
          report.reason = "a derivative or the cost to go is not finite";
          break;
        }
        if (is_finished(options, report)) break;
        if (moved) lagrangian_.add_learned_curvature();
        if (moved && iteration == 1) break_symmetry();
        pose_model(iteration, least_gap(options));
      }
      run_.unsolved = !solve_model(least_gap(options), iteration + 1 == options.max_iter);
      if (run_.unsolved) continue;
      search_line(plan, options.max_trials, calls);
      adapt(iteration);
    }
    finish(plan, report);
    return report;
  }

 private:
  static constexpr int most_passes = 10;  // of the Riccati recursion, in an iteration
  static constexpr int patience = 8;      // idle iterations

  // What one solve keeps from iteration to iteration.
  struct Run {
    bool warm = false;
    bool unsolved = false;  // The model needs more passes, which the next iteration takes.
    T cost = 0;
    double size = 1;      // of the costs that are at stake
    double rounding = 0;  // of the cost with penalties
    double damping = 0;   // as a share of the controls' curvature
    // Of the last step: the share that was taken, the model's gain, and the true one.
    double share = 0, promised = 0, gained = 0;
    double penalty = 0;  // before that step
    double next_gap = 0, least_error = 0;
    int idle = 0, refusals = 0, scaled_at = 0;
  };

  void begin(const Plan& plan, T cost, const PlanLimits<H, L, T>& limits, bool warm,
             const auto& calls) {
    run_ = {.warm = warm, .cost = cost, .share = warm ? 1.0 : 0.0};
    if (!std::exchange(resumes_, false) || !warm) {
      multipliers = {};
      lagrangian_.scale_learned_curvature(0);
    }
    stiffening_.begin(warm);
    model().remainder_share = warm ? 1 : 0;
    bounds_.list(limits, plan.lower, plan.upper);
    for (int t = 0; t < H; ++t) {
      model().stages[t].limited = bounds_.limited[t];
      set_row(outcomes, t, concat(plan.controls.at(t), plan.states.at(t + 1)));
    }
    evaluate(calls);
    bounds_.take_values(rows_);
    bounds_.check_finite();
    bounds_.take_multipliers(multipliers);
    bounds_.give_multipliers(multipliers);
  }

  void evaluate(const auto& calls) {
    calls.evaluate_limits();
    for (int t = 0; t < H; ++t) {
      std::copy_n(&values(t, 0), L, &rows_(t, 0));
      std::copy_n(&outcomes(t, 0), M, &rows_(t, Problem::first_control));
    }
  }

  void linearise(const Plan& plan, const BackwardPass<N, M, H, T>& derivatives, const auto& calls) {
    calls.expand(), calls.differentiate_limits();
    // At the tip of a cone, such as the centre of a round obstacle, 0 is a slope.
    const auto is_undefined = [](T slope) { return !kit::all_finite(&slope, 1); };
    if (!is_finite(slopes))
      std::replace_if(slopes.data(), slopes.data() + slopes.size(), is_undefined, T(0));
    lagrangian_.linearise(plan, derivatives, slopes.data(), rows_);
  }

  bool find_scales(const Plan& plan) {
    Vector<M> spans;
    for (int i = 0; i < M; ++i) {
      if (is_bound(plan.lower[i]) && is_bound(plan.upper[i]))
        spans[i] = double{plan.upper[i]} - plan.lower[i];
    }
    if (!lagrangian_.scales.find(model(), spans)) return false;
    copy_gains(free_gains);
    return true;
  }

  void copy_gains(Mat<H, M * N, T>& gains) {
    for (int t = 0; t < H; ++t)
      set_row(gains, t, flatten(cast<T>(block<0, 0, M, N>(model().stages[t].gain))));
  }

  // Measures how far the plan is from an optimum. It fails if a number is not finite.
  bool assess(const Plan& plan, const auto& options, int iteration, bool moved) {
    // The first plan may be far from the last, or singular, so the units are checked now and then.
    const bool rescales = iteration == 0 || iteration >= 4 * (std::max)(run_.scaled_at, 1);
    if (rescales && !find_scales(plan)) return false;
    slopes_ = lagrangian_.slopes(multipliers, moved && iteration > 0);
    if (rescales) {
      bounds_.take_variances(lagrangian_.scales.variances.data(), slopes_.size,
                             iteration == 0 ? 0 : 100);
      run_.scaled_at = iteration;
    }
    const double size = slopes_.size + bounds_.cost_of_violation();
    run_.size = size > 0 ? size : 1;
    bounds_.stiffen(stiffening_.with_iterations_left(options.max_iter - iteration));
    fit_ = bounds_.judge(lagrangian_.noise, options.max_violation, run_.size);
    run_.rounding = epsilon<T> * (16 * std::fabs(run_.cost) + slopes_.extent) + fit_.rounding;
    return is_finite(concat(slopes_.decrement, slopes_.scale, size, fit_.mismatch));
  }

  double error() const { return sum(slopes_.decrement) + fit_.mismatch; }
  double least_gap(const auto& options) const {
    return (0.01 * options.tolerance + 1e-30) * run_.size;
  }

  bool is_finished(const auto& options, SolveReport& report) const {
    const auto ends = [&](const char* reason) { return report.reason = reason, true; };
    // The others' scale counts a little, as a control that rests has none.
    const Vector<M> scale = slopes_.scale + 1e-6 * sum(slopes_.scale);
    const bool stationary =
        sum(slopes_.decrement > (options.tolerance + 4 * epsilon<T>)*scale) == 0 &&
        fit_.gap <= (100 * options.tolerance + 4 * epsilon<T>)*run_.size;
    const bool nothing_at_stake = slopes_.size == 0 && bounds_.cost_of_violation() == 0;
    report.converged = fit_.feasible && (stationary || nothing_at_stake);
    if (report.converged) return ends("the limits hold, and each control is stationary");
    // Among the plans that violate least, it still looks for the cheapest.
    const bool settled =
        run_.idle > 2 || interior_.gap + sum(slopes_.decrement) <= 1e-6 * run_.size;
    if (!fit_.feasible && stiffening_.is_stuck() && settled)
      return ends("no plan nearby keeps the limits");
    if (run_.idle > patience || run_.damping > 1e8)
      return ends("no step lowers the cost, as at a kink or in noise");
    return false;
  }

  // A plan that aims at the very centre of an obstacle is on a saddle, and would stay there.
  void break_symmetry() {
    const Vector<M> nudge = 1e-3 * fg::sqrt(run_.promised * lagrangian_.scales.curvature) / H;
    for (int i = 0; i < M; ++i) {
      const double own = nudge[i] * std::cos(2.0 * i);  // So no two are alike.
      for (int t = 0; t < H; ++t) model().stages[t].slope[N + i] += own;
    }
  }

  // A barrier that is too low for the coming step would block it.
  void pose_model(int iteration, double least_gap) {
    const double first = run_.warm ? 0.01 * error() : run_.size;
    const double later = (std::max)(run_.next_gap, (std::min)(0.1 * error(), 0.01 * run_.promised));
    interior_.start(model(), bounds_.all(), (iteration == 0 ? first : later) + least_gap);
    double& share = model().remainder_share;
    share = run_.share >= 0.25 ? (std::min)(share + 0.25, 1.0) : 0;
    model().damping = (run_.damping + 1e-12) * lagrangian_.scales.curvature;
  }

  // Solves the model only as exactly as its step is short. A cold start keeps the barrier high,
  // which leaves the controls room for feedback. It fails if the step promises no gain yet.
  bool solve_model(double least_gap, bool last) {
    const double looseness = stiffening_.is_stuck() ? 1e-6 : last ? 0.01 : run_.warm ? 0.1 : 10;
    const auto wanted_gap = [&](double energy) {
      return (std::max)(looseness * energy, least_gap);
    };
    for (int pass = 1; pass <= most_passes; ++pass) {
      const bool improved = interior_.improve(model(), bounds_.all(), wanted_gap);
      if (!improved) make_convex();
      const bool solved = improved && interior_.residual <= (last ? 0.01 : 0.3) &&
                          interior_.gap <= wanted_gap(interior_.energy);
      if (!solved && pass < most_passes) continue;
      run_.penalty = penalty([](const Bounds& own) { return own.excess; });
      const double gain = run_.penalty - penalty([](const Bounds& own) { return own.predicted; }) -
                          model().cost_of_step();
      if (!(gain > -run_.rounding) && !(solved && interior_.gap <= least_gap)) continue;
      run_.promised = std::fabs(gain);
      if (model().remainder_share > 0) run_.refusals = 0;
      return true;
    }
    return false;
  }

  double penalty(const auto& excess) const {
    return bounds_.total(
        [&](const Bounds& own) { return own.penalty(excess(own), interior_.height()); });
  }

  // Takes less of the remainder, and forgets learned curvature of which no share has served lately.
  void make_convex() {
    double& share = model().remainder_share;
    if (share == 1) lagrangian_.scale_learned_curvature(0.5);
    if (share > 0 && share < 0.3 && ++run_.refusals % 5 == 0)
      lagrangian_.scale_learned_curvature(0);
    if (share == 0) model().damping = 100 * model().damping;
    share = share > 0.6 ? 0.3 * share : 0;
  }

  void search_line(Plan& plan, int max_trials, const auto& calls) {
    copy_gains(plan.gains);
    for (int t = 0; t < H; ++t) {
      const auto& stage = model().stages[t];
      set_row(plan.corrections, t,
              cast<T>(slice<N, M>(stage.step) - matmul(slice<0, N>(stage.step), stage.gain_t)));
    }
    double share = run_.share > 0 ? (std::min)(4 * run_.share, 1.0) : 1;
    const auto attempt = [&] {
      const auto [total, path] = calls.roll_out(static_cast<T>(share));
      if (!is_finite(total) || !is_finite(path)) return false;
      for (int t = 0; t < H; ++t) set_row(outcomes, t, slice<0, width>(path.at(t)));
      evaluate(calls);
      const double after = penalty([&](const Bounds& own) { return own.excess_of(rows_.data()); });
      const double gained = (run_.cost - double{total[0]}) + (run_.penalty - after);
      // The barrier's minimum is no goal, so a loss within its gap is harmless.
      const double needed = 0.1 * share * run_.promised - run_.rounding - interior_.gap;
      if (!kit::all_finite(&gained, 1) || gained < needed || !calls.adopt(total[0], path))
        return false;
      run_.cost = total, run_.gained = gained, run_.share = share;
      return true;
    };
    run_.share = run_.gained = 0;
    for (int trial = 0; trial < max_trials; ++trial, share /= 2) {
      if (kit::succeeds(attempt)) return bounds_.take_values(rows_);
    }
  }

  void adapt(int iteration) {
    double& damping = run_.damping;
    if (run_.share < 0.3)
      damping = run_.share > 0 ? (std::max)(4 * damping, 1e-4) : (std::max)(100 * damping, 0.1);
    if (run_.share == 1) damping = damping > 1e-5 ? damping / 3 : 0;

    bounds_.give_multipliers(multipliers);
    const double model_error =
        (std::max)(std::fabs(run_.promised - run_.gained) - run_.rounding, 0.0);
    const auto [updated, coming] = stiffening_.update(bounds_, run_.promised, model_error);
    run_.next_gap = (std::max)(3 * interior_.gap, iteration > 0 ? 0.01 * coming : 0);

    const bool progress = run_.gained > run_.rounding || error() < run_.least_error / 2 ||
                          (updated && !fit_.feasible);
    run_.idle = progress ? 0 : run_.idle + 1;
    if (progress) run_.least_error = error();
  }

  void finish(const Plan& plan, SolveReport& report) {
    report.cost = run_.cost;
    bounds_.describe(report);
    if (report.converged) report.limit = report.step = -1;
    if (report.iterations > run_.scaled_at + 8)
      find_scales(plan);  // for free gains along this plan
    // Without a solution the multipliers grow without bound, and are no start for the next solve.
    resumes_ = !stiffening_.is_stuck() && is_finite(multipliers);
  }

  Problem& model() { return lagrangian_.problem; }

  Lagrangian<N, M, H, L, T> lagrangian_;
  BoundSet<N, M, H, L> bounds_;
  InteriorPoint<Problem> interior_;
  Stiffening<T> stiffening_;
  Rows rows_;  // the limits and the controls of the last rollout
  Slopes<M> slopes_;
  Complementarity fit_;
  Run run_;
  bool resumes_ = false;
};

}  // namespace fg::toolbox::control
