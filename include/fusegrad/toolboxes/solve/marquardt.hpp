// The Levenberg-Marquardt iteration, within bounds, on a vector of parameters.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "fusegrad/toolboxes/solve/bounds.hpp"
#include "fusegrad/toolboxes/solve/equilibration.hpp"
#include "fusegrad/toolboxes/solve/subproblem.hpp"

namespace fg {

struct LevenbergMarquardtOptions {
  int max_iter = 1000;
  /// It has converged when a full step would change the residuals by less than this share of them.
  double tolerance = 1e-8;
  RobustLoss loss = RobustLoss::linear;
  double f_scale = 1;     ///< the residual from which a robust loss sets in
  bool scaled = true;     ///< whether each parameter is damped in proportion to its effect
  double damping = 1e-3;  ///< the first, as a share of the curvature; less suits a good start
};

namespace toolbox {

// Steps are scaled by the columns' norms, as in MINPACK. It has converged when the Gauss-Newton
// step is within the tolerance, the rounding or the noise of the residuals, and each parameter's
// slope within those of the residuals that it acts on. If only some are, they are held and the rest
// go on.
//
// A Problem has `epsilon` of its numbers, `move_to(x)`, which rounds x as the model does,
// and for the point that it was moved to `cost(weighting)` and `linearise(equations, weighting)`.
template <class Problem>
class FG_PER_ISA Marquardt {
 public:
  static constexpr double least_damping = least_damping_for(Problem::epsilon);

  Marquardt(Problem& problem, const LevenbergMarquardtOptions& options, std::vector<Bounds> bounds,
            Vector start)
      : problem_(problem),
        options_(options),
        here_{std::move(start), std::move(bounds), Problem::epsilon} {
    for (std::size_t i = 0; i < x_.size(); ++i) x_[i] = bounds_[i].nearest(x_[i]);
    problem_.move_to(x_);
    start_ = x_;
    cost_ = problem_.cost(weighting_);
    if (!kit::all_finite(&cost_, 1))
      kit::fail(
          "a residual or its square is not finite at the start, so nothing was fitted; check the "
          "data and the first values");
    if (!linearise())
      kit::fail(
          "a residual's slope is not finite at the start, so nothing was fitted; start from other "
          "values");
    take_trial();
  }

  SolveReport run(const auto& on_iteration) {
    SolveReport report{false, 0, cost_};
    const auto end = [&](bool converged, const char* reason) {
      problem_.move_to(x_);
      return SolveReport{converged, report.iterations, cost_, reason};
    };
    const auto conclude = [&](bool converged, const char* reason) {
      if (report.iterations < options_.max_iter && solves_equilibrated())
        return end(true, "the residuals vanish");
      const char* const doubt = objection();
      return doubt != nullptr ? end(false, doubt) : end(converged, reason);
    };
    // A pass takes a step, raises the damping, or holds a parameter, and each has its limit.
    for (std::int64_t next_look = 64;;) {
      if (cost_ == 0) return end(true, "the residuals vanish");
      Vector next = here_.step(scales(), damping_);
      const double gain = now_.gain(x_, next), rounded = here_.rounding() * here_.rounding();
      const double enough = (std::max)(tolerance_ * tolerance_ * size(), rounded);
      if (gain <= enough && here_.full_step().gain <= enough) {
        if (enough == rounded && report.iterations < options_.max_iter && polishes()) continue;
        const bool vanish = residuals_vanish();
        if (hold_settled(enough == rounded)) continue;
        return conclude(
            true, vanish ? "the residuals vanish"
                         : "a full step would change the residuals by less than the tolerance");
      }
      if (idle_ >= most_idle || damping_ > most_damping) {
        if (is_noise()) {
          if (hold_settled(true)) continue;
          return conclude(true, "the cost is least to within its rounding");
        }
        if (damping_ > most_damping || ++stalls_ > most_stalls)
          return conclude(
              false, "no step lowers the cost, as at a kink or where parameters are redundant");
        idle_ = 0;
      }
      if (report.iterations == options_.max_iter) return end(false, "max_iter was reached");
      if (report.iterations == next_look) {  // Unlike residuals make the way narrow and long.
        if (solves_equilibrated()) return end(true, "the residuals vanish");
        next_look *= 4;
      }
      if (!try_step(next, gain) && !try_each_alone()) continue;
      try_zeros();
      report = {false, report.iterations + 1, cost_, "it is still running"};
      if (on_iteration && !on_iteration(report)) return end(false, "on_iteration stopped it");
    }
  }

  const Subproblem& subproblem() const { return here_; }

  // For standard errors, in which a wild outlier must count little more than it does in the fit.
  GaussNewtonModel&& equations() && {
    if (options_.loss == RobustLoss::linear) return std::move(now_);
    // Under the arctan loss, each residual beyond the scale costs about its square.
    const auto clipped = [&](double scale) { return problem_.cost({RobustLoss::arctan, scale}); };
    double typical = options_.f_scale;
    while (typical < 1e100 && clipped(typical) > now_.residuals() * typical * typical / 4)
      typical *= 4;
    now_.limit_squares(8 * clipped(options_.f_scale) * typical / options_.f_scale);
    return std::move(now_);
  }

 private:
  static constexpr int most_idle = 10, most_stalls = 20;
  static constexpr double most_damping = 1e30;
  // Pivots of the scaled normal equations that cost a fit some of its digits, and all of them.
  static constexpr double weak_pivot = (std::max)(1e-8, 1000 * Problem::epsilon);
  static constexpr double lost_pivot = 10 * least_damping;
  static constexpr double huge = (std::numeric_limits<double>::max)();

  bool linearise() {
    problem_.linearise(trial_, weighting_);
    return trial_.is_finite(bounds_);
  }

  bool linearise_at(Vector& x) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = bounds_[i].nearest(x[i]);
    return kit::succeeds([&] {
      problem_.move_to(x);
      return linearise() && kit::all_finite(trial_.sums.data(), 1);
    });
  }

  // Once the damping can fall no further, a column's former norm gives way instead.
  void take_trial() {
    std::swap(now_, trial_);
    const double memory = damping_ > least_damping ? 1 : 0.25;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      if (!bounds_[i].is_fixed())
        largest_norms_[i] = (std::max)(memory * largest_norms_[i], now_.column_norm(i));
    }
  }

  std::vector<double> scales() const {
    if (options_.scaled) return largest_norms_;
    return std::vector(x_.size(), *std::max_element(largest_norms_.begin(), largest_norms_.end()));
  }

  // The cost of the residuals that pull on the moving parameters. Under a robust loss, none pulls
  // harder than one of f_scale does.
  double size() const {
    const double most = now_.residuals() * options_.f_scale * options_.f_scale / 2;
    return (std::min)({cost_, own_size_, options_.loss == RobustLoss::linear ? huge : most});
  }

  bool residuals_vanish() const { return std::sqrt(size()) <= 4 * here_.rounding(); }

  // The rounding of a cost of this size.
  double noise(double cost) const {
    return (std::max)(noise_, 8 * here_.rounding() * std::sqrt(size() / now_.residuals()) +
                                  (1e-14 + 2 * Problem::epsilon) * cost);
  }

  // Whether the full step is lost in noise, as where the residuals cancel large constants. Where
  // the Jacobian is singular at the minimum, that step means nothing, and the slopes decide.
  bool is_noise() {
    const Subproblem::Step full = here_.full_step();
    const Indices chosen = here_.moving_parameters();
    const auto is_flat = [&](std::size_t i) {
      return std::fabs(now_.gradient(i)) <= here_.slope_rounding(i);
    };
    if (full.gain <= 1e-12 * size() + 16 * here_.rounding() * here_.rounding()) return true;
    const auto has_stalled = [&](int times) { return stalls_ >= times || damping_ > most_damping; };
    if (has_stalled(1) && full.gain <= 1000 * noise(size()) && here_.is_singular(lost_pivot))
      return true;
    if (has_stalled(3) && std::all_of(chosen.begin(), chosen.end(), is_flat)) return true;
    const NoiseEstimate found = noise_along(2 * full.gain, [&](double share) -> LinePoint {
      Vector at = x_;
      at.add(share, full.change);
      if (!linearise_at(at)) return {share, 0, 0, false};
      return {share, trial_.cost(), trial_.slope_along(full.change)};
    });
    const bool hides = found.hides(full.gain, noise(cost_));
    if (found.of_value < full.gain || hides) return hides;
    if (found.of_value > noise(cost_)) noise_ = 4 * found.of_value;
    return false;
  }

  // For each parameter, the size() of residuals like those that it acts on. Cauchy's loss takes
  // from each row's curvature in proportion to the square of its residual, which measures them.
  std::vector<double> own_sizes() {
    std::vector<double> sizes(x_.size());
    const bool is_robust = options_.loss != RobustLoss::linear;
    const double usual = std::sqrt(size() / now_.residuals() / 2);
    if (usual * usual == 0) return sizes;
    problem_.move_to(x_);
    problem_.linearise(trial_, {is_robust ? options_.loss : RobustLoss::cauchy, usual});
    for (const std::size_t i : here_.moving_parameters()) {
      const double kept = now_.hessian(i, i) > 0 ? trial_.hessian(i, i) / now_.hessian(i, i) : 0;
      sizes[i] = size() * (std::max)(1 - kept - 1e-12, 0.0);
    }
    return sizes;
  }

  // The step as a whole is negligible. This holds each parameter whose own is, and returns whether
  // any is left. Failing that, a step that was noise holds those that make up most of it, unless
  // their residuals are far smaller than it was judged by.
  bool hold_settled(bool was_noise) {
    constexpr double slack = 1e4;  // so that residuals of about one size pass as a whole
    const Indices chosen = here_.moving_parameters();
    const std::vector<double> sizes = own_sizes();
    const double whole = size();
    const bool vanish = residuals_vanish();
    std::vector<double> negligible(x_.size());
    double most_gain = 0, most_size = 0;
    bool is_any_settled = false;
    for (const std::size_t i : chosen) {
      const double tolerated = tolerance_ * now_.column_norm(i) * std::sqrt(2 * slack * sizes[i]);
      negligible[i] = (std::max)(tolerated, here_.slope_rounding(i));
      is_any_settled = is_any_settled || std::fabs(now_.gradient(i)) <= negligible[i];
      most_gain = (std::max)(most_gain, here_.own_gain(i));
    }
    for (const std::size_t i : chosen) {
      if (is_any_settled
              ? std::fabs(now_.gradient(i)) <= negligible[i]
              : was_noise && slack * sizes[i] >= whole && here_.own_gain(i) >= most_gain / 100) {
        here_.settled.hold(i, now_.gradient(i), negligible[i]);
        has_lost_effect_[i] = !vanish && is_without_effect(i, sizes[i]);
      } else {
        most_size = (std::max)(most_size, slack * sizes[i]);
      }
    }
    own_size_ = std::clamp(most_size, whole * 1e-8, whole / (is_any_settled ? 1 : 2));
    for (const std::size_t i : here_.free_parameters()) {
      if (here_.settled.review(i, now_.gradient(i))) own_size_ = huge;
    }
    damping_ = (std::min)(damping_, 1e-3), growth_ = 2;
    idle_ = stalls_ = polished_ = 0, least_gain_ = huge, noise_ = 0;
    return !here_.moving_parameters().empty();
  }

  // The rounding of large residuals hides the gain in small ones, but not the way to it.
  bool polishes() {
    if (polished_++ >= 3 || !here_.is_singular(weak_pivot)) return false;
    return moves_if_no_worse(here_.step(now_.column_norms(), least_damping));
  }

  bool moves_if_no_worse(Vector next) {
    if (!linearise_at(next)) return false;
    double rounded = 0;  // what rounding the parameters adds to the cost
    for (std::size_t i = 0; i < x_.size(); ++i) {
      const double ulps = 4 * Problem::epsilon * next[i];
      if (!bounds_[i].is_fixed()) rounded += ulps * trial_.hessian(i, i) * ulps;
    }
    if (trial_.cost() > cost_ + noise(cost_) + rounded) return false;
    x_ = std::move(next), cost_ = trial_.cost();
    take_trial();
    return true;
  }

  // Whether it has moved to where all residuals vanish, though the large ones hid the small.
  bool solves_equilibrated() {
    if (!here_.is_singular(weak_pivot)) return false;
    Equilibration<Problem> rows(problem_, bounds_, x_, start_, trial_);
    Vector zero = rows.reveals_more(weak_pivot, 1e-9) ? rows.common_zero() : Vector{};
    return !zero.empty() && moves_if_no_worse(zero);
  }

  // Why a point at which no step is left may still be no minimum.
  const char* objection() {
    if (std::find(has_lost_effect_.begin(), has_lost_effect_.end(), true) != has_lost_effect_.end())
      return "a parameter has lost its effect on the residuals; start nearer, or bound it";
    if (here_.is_singular(lost_pivot) &&
        Equilibration<Problem>(problem_, bounds_, x_, start_, trial_)
            .reveals_more(lost_pivot, 1e4 * lost_pivot))
      return "some residuals are lost in the rounding of far larger ones; give them like sizes";
    return nullptr;
  }

  // As when an exponential has died out: the cost is then flat, but need not be least.
  bool is_without_effect(std::size_t i, double own_size) const {
    const double reach = (std::max)(std::fabs(x_[i]), std::fabs(start_[i]));
    return x_[i] != start_[i] && now_.column_norm(i) * reach < 1e-9 * std::sqrt(own_size);
  }

  // A long step that all but switches a parameter off could not be taken back.
  bool leaps_to_plateau(const Vector& next) const {
    for (std::size_t i = 0; i < x_.size(); ++i) {
      if (std::fabs(next[i] - x_[i]) > std::fabs(x_[i]) &&
          trial_.column_norm(i) < now_.column_norm(i) / 100)
        return true;
    }
    return false;
  }

  // Where the cost cannot show a gain, the slopes along the step measure it. Beside a huge outlier
  // such a step may be long, and then the midpoint rule must agree with the trapezoid rule.
  bool try_step(Vector& next, double gain) {
    const bool shows = gain > noise(cost_), matters = gain > noise(size());
    double cost = 0, fall = 0;
    const auto is_better = [&] {
      problem_.move_to(next);
      if (shows) {
        cost = problem_.cost(weighting_), fall = cost_ - cost;
        return kit::all_finite(&cost, 1) && fall >= gain / 1000 && linearise();
      }
      Vector change = next, middle = x_;
      change.add(-1, x_);
      middle.add(0.5, change);
      if (matters && !linearise_at(middle)) return false;
      const double by_middle = matters ? -trial_.slope_along(change) : 0;
      if (!linearise_at(next)) return false;
      cost = trial_.cost(), fall = -(now_.slope_along(change) + trial_.slope_along(change)) / 2;
      if (matters && !(std::fabs(by_middle - fall) <= fall / 2)) return false;
      if (gain <= here_.rounding() * here_.rounding()) fall = gain;
      return cost <= cost_ + noise(cost_) && fall > 0;
    };
    const bool taken = gain > 0 && kit::succeeds(is_better) && !leaps_to_plateau(next);
    if (!shows) ++idle_;
    if (!taken) {
      damping_ *= std::exchange(growth_, 2 * growth_);
      return false;
    }
    const double ratio = !matters && fall > gain / 2 ? 1 : 2 * fall / gain - 1;  // Nielsen's rule
    damping_ = (std::max)(
        least_damping, damping_ * (std::max)(matters ? 1 / 3.0 : 0.1, 1 - ratio * ratio * ratio));
    growth_ = 2;
    if (fall > 100 * noise_) noise_ = 0;
    // Heavily damped steps that the cost cannot confirm may only creep along a stair of noise.
    if (shows || (matters && damping_ < 1) || gain < least_gain_ / 4) idle_ = 0, least_gain_ = gain;
    x_ = next, cost_ = cost;
    take_trial();
    return true;
  }

  // A parameter whose effect is yet to come, as beside a factor near 0, has too small a scale, and
  // spoils every step until the damping stops the others too. They then move one by one.
  bool try_each_alone() {
    if (damping_ < 1e4 || idle_ > 0 || x_.size() > 32 || sweeps_left_ == 0) return false;
    --sweeps_left_;
    const double damping = damping_, growth = growth_;
    bool has_moved = false;
    for (const std::size_t i : here_.moving_parameters()) {
      if (here_.own_gain(i) == 0) continue;
      Vector next = x_;
      next[i] = bounds_[i].nearest(x_[i] - now_.gradient(i) / now_.hessian(i, i));
      has_moved |= try_step(next, now_.gain(x_, next));
    }
    damping_ = has_moved ? 1e-3 : damping, growth_ = has_moved ? 2 : growth, idle_ = 0;
    return has_moved;
  }

  void try_zeros() {
    Vector zeroed = zero_snapping_.zeroed(x_, [&](Vector beside) {
      Vector slopes;
      if (!linearise_at(beside)) return slopes;
      for (std::size_t i = 0; i < x_.size(); ++i) slopes.push_back(trial_.gradient(i));
      return slopes;
    });
    if (!zeroed.empty() && linearise_at(zeroed) && trial_.cost() <= cost_) {
      x_ = zeroed, cost_ = trial_.cost();
      take_trial();
    }
    problem_.move_to(x_);
  }

  Problem& problem_;
  const LevenbergMarquardtOptions& options_;
  Subproblem here_;
  Vector& x_ = here_.x;
  const std::vector<Bounds>& bounds_ = here_.bounds;
  GaussNewtonModel& now_ = here_.model;
  GaussNewtonModel trial_ = now_;
  Vector start_;
  std::vector<double> largest_norms_ = std::vector<double>(x_.size());  // of each column, so far
  double cost_ = 0;
  ZeroSnapping zero_snapping_;
  kit::Weighting weighting_{options_.loss, options_.f_scale};
  double tolerance_ = (std::max)(options_.tolerance, Problem::epsilon);
  double own_size_ = huge;  // the moving parameters', where it is known to be less than the cost
  double noise_ = 0;        // of the cost, as measured
  double damping_ = (std::max)(options_.damping, least_damping);
  double growth_ = 2;
  double least_gain_ = huge;
  int idle_ = 0;  // steps since the cost or the gain has fallen
  int stalls_ = 0, polished_ = 0, sweeps_left_ = 3;
  std::vector<bool> has_lost_effect_ = std::vector<bool>(x_.size());
};

}  // namespace toolbox
}  // namespace fg
