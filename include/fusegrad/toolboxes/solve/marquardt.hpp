// The Levenberg-Marquardt iteration, within bounds, on a vector of parameters.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/robust_loss.hpp"
#include "fusegrad/toolboxes/solve/constraints.hpp"
#include "fusegrad/toolboxes/solve/equilibration.hpp"
#include "fusegrad/toolboxes/solve/normal_equations.hpp"
#include "fusegrad/toolboxes/solve/rounding.hpp"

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

namespace detail {

// Steps are scaled by the columns' norms, as in MINPACK. It has converged when the Gauss-Newton
// step is within the tolerance, the rounding or the noise of the residuals, and each parameter's
// slope within those of the residuals that it acts on. If only some are, they are held and the rest
// go on.
//
// A Problem has `Vector`, `epsilon` of its numbers, `move_to(x)`, which rounds x as the model does,
// and for the point that it was moved to `cost(weighting)` and `linearise(equations, weighting)`.
template <class Problem>
class Marquardt {
  using Vector = typename Problem::Vector;
  using T = typename Vector::value_type;
  using Equations = NormalEquations<T>;
  using Indices = std::vector<std::size_t>;

 public:
  static constexpr T least_damping = least_damping_for(Problem::epsilon);

  Marquardt(Problem& problem, const LevenbergMarquardtOptions& options, std::vector<Limits> limits,
            Vector start)
      : problem_(problem),
        options_(options),
        limits_(std::move(limits)),
        x_(std::move(start)),
        now_{x_.size()},
        trial_{x_.size()},
        largest_norms_(x_.size()),
        holds_(x_.size()) {
    for (std::size_t i = 0; i < x_.size(); ++i) x_[i] = limits_[i].nearest(x_[i]);
    problem_.move_to(x_);
    start_ = x_;
    cost_ = problem_.cost(weighting_);
    if (!all_finite(&cost_, 1))
      fail(
          "a residual or its square is not finite at the start, so nothing was fitted; check the "
          "data and the first values");
    if (!linearise())
      fail(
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
      Vector next = step(scales(), damping_);
      const T gain = now_.gain(x_, next), rounded = rounding() * rounding();
      const T enough = (std::max)(tolerance_ * tolerance_ * size(), rounded);
      if (gain <= enough && full_step().gain <= enough) {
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

  // For standard errors, in which a wild outlier must count little more than it does in the fit.
  Equations&& equations() && {
    if (options_.loss == RobustLoss::linear) return std::move(now_);
    // Under the arctan loss, each residual beyond the scale costs about its square.
    const auto clipped = [&](T scale) { return problem_.cost({RobustLoss::arctan, scale}); };
    T typical = options_.f_scale;
    while (typical < 1e100 && clipped(typical) > now_.residuals() * typical * typical / 4)
      typical *= 4;
    now_.limit_squares(8 * clipped(options_.f_scale) * typical / options_.f_scale);
    return std::move(now_);
  }

  Indices free_parameters() const {
    Indices chosen;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      if (!limits_[i].holds(x_[i], now_.slope(i))) chosen.push_back(i);
    }
    return chosen;
  }

 private:
  static constexpr int most_idle = 10, most_stalls = 20;
  static constexpr T most_damping = 1e30;
  // Pivots of the scaled normal equations that cost a fit some of its digits, and all of them.
  static constexpr T weak_pivot = (std::max)(1e-8, 1000 * Problem::epsilon);
  static constexpr T lost_pivot = 10 * least_damping;
  static constexpr T huge = (std::numeric_limits<T>::max)();

  struct Step {
    Vector change;
    T gain = 0;
  };

  Indices moving_parameters() const {
    Indices chosen = free_parameters();
    std::erase_if(chosen, [&](std::size_t i) { return holds_.is_held(i); });
    return chosen;
  }

  bool linearise() {
    problem_.linearise(trial_, weighting_);
    return trial_.is_finite(limits_);
  }

  bool linearise_at(Vector& x) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = limits_[i].nearest(x[i]);
    return succeeds([&] {
      problem_.move_to(x);
      return linearise() && all_finite(trial_.sums.data(), 1);
    });
  }

  // Once the damping can fall no further, a column's former norm gives way instead.
  void take_trial() {
    std::swap(now_, trial_);
    const T memory = damping_ > least_damping ? 1 : 0.25;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      if (!limits_[i].is_fixed())
        largest_norms_[i] = (std::max)(memory * largest_norms_[i], now_.column_norm(i));
    }
  }

  std::vector<T> scales() const {
    if (options_.scaled) return largest_norms_;
    return std::vector(x_.size(), *std::max_element(largest_norms_.begin(), largest_norms_.end()));
  }

  // A parameter that the step would take past a bound stays there, and the others are solved again.
  Vector step(const std::vector<T>& scales, T damping) const {
    Vector next = x_;
    Indices chosen = moving_parameters(), stopped;
    while (!chosen.empty()) {
      std::vector<T> change;
      for (const std::size_t i : chosen) {
        change.push_back(-now_.slope(i));
        for (const std::size_t j : stopped)
          change.back() -= now_.curvature(i, j) * (next[j] - x_[j]);
      }
      DampedSystem<T>(now_, chosen, scales, damping).solve(change);
      const std::size_t count = chosen.size();
      std::size_t kept = 0;
      for (std::size_t k = 0; k < count; ++k) {
        const std::size_t i = chosen[k];
        next[i] = limits_[i].nearest(x_[i] + change[k]);
        if (next[i] == x_[i] + change[k])
          chosen[kept++] = i;
        else
          stopped.push_back(i);
      }
      chosen.resize(kept == count ? 0 : kept);
    }
    return next;
  }

  // An undamped one. A damped one is also short where the way is still long.
  Step full_step() const {
    const Indices chosen = moving_parameters();
    std::vector<T> change;
    for (const std::size_t i : chosen) change.push_back(-now_.slope(i));
    DampedSystem<T>(now_, chosen, now_.column_norms(), least_damping).solve(change);
    Step full{{std::vector<T>(x_.size())}};
    for (std::size_t k = 0; k < chosen.size(); ++k) {
      full.change[chosen[k]] = change[k];
      full.gain -= change[k] * now_.slope(chosen[k]) / 2;
    }
    return full;
  }

  // The cost of the residuals that pull on the moving parameters. Under a robust loss, none pulls
  // harder than one of f_scale does.
  T size() const {
    const T most = now_.residuals() * options_.f_scale * options_.f_scale / 2;
    return (std::min)({cost_, own_size_, options_.loss == RobustLoss::linear ? huge : most});
  }

  // How far the residuals move when the parameters are rounded.
  T rounding() const {
    T squares = 0;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      if (!holds_.is_held(i) && !limits_[i].holds(x_[i], now_.slope(i)))
        squares += now_.curvature(i, i) * x_[i] * x_[i];
    }
    return Problem::epsilon * std::sqrt(squares);
  }

  bool residuals_vanish() const { return std::sqrt(size()) <= 4 * rounding(); }

  // The rounding of a cost of this size.
  T noise(T cost) const {
    return (std::max)(noise_, 8 * rounding() * std::sqrt(size() / now_.residuals()) +
                                  (1e-14 + 2 * Problem::epsilon) * cost);
  }

  // Whether the full step is lost in noise, as where the residuals cancel large constants. Where
  // the Jacobian is singular at the minimum, that step means nothing, and the slopes decide.
  bool is_noise() {
    const Step full = full_step();
    const Indices chosen = moving_parameters();
    const auto is_flat = [&](std::size_t i) {
      return std::fabs(now_.slope(i)) <= slope_rounding(i);
    };
    if (full.gain <= 1e-12 * size() + 16 * rounding() * rounding()) return true;
    const auto has_stalled = [&](int times) { return stalls_ >= times || damping_ > most_damping; };
    if (has_stalled(1) && full.gain <= 1000 * noise(size()) && is_singular(lost_pivot)) return true;
    if (has_stalled(3) && std::all_of(chosen.begin(), chosen.end(), is_flat)) return true;
    const Noise found = noise_along(2 * full.gain, [&](T share) -> LinePoint {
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
  std::vector<T> own_sizes() {
    std::vector<T> sizes(x_.size());
    const bool is_robust = options_.loss != RobustLoss::linear;
    const T usual = std::sqrt(size() / now_.residuals() / 2);
    if (usual * usual == 0) return sizes;
    problem_.move_to(x_);
    problem_.linearise(trial_, {is_robust ? options_.loss : RobustLoss::cauchy, usual});
    for (const std::size_t i : moving_parameters()) {
      const T kept = now_.curvature(i, i) > 0 ? trial_.curvature(i, i) / now_.curvature(i, i) : 0;
      sizes[i] = size() * (std::max)(1 - kept - 1e-12, 0.0);
    }
    return sizes;
  }

  // How far rounding the parameters moves this one's slope.
  T slope_rounding(std::size_t i) const {
    T terms = 0;
    for (std::size_t j = 0; j < x_.size(); ++j) {
      if (!limits_[j].is_fixed()) terms += std::fabs(now_.curvature(i, j) * x_[j]);
    }
    return 4 * Problem::epsilon * terms;
  }

  // What moving this parameter alone would gain.
  T own_gain(std::size_t i) const {
    return now_.curvature(i, i) > 0 ? now_.slope(i) / now_.curvature(i, i) * now_.slope(i) / 2 : 0;
  }

  // The step as a whole is negligible. This holds each parameter whose own is, and returns whether
  // any is left. Failing that, a step that was noise holds those that make up most of it, unless
  // their residuals are far smaller than it was judged by.
  bool hold_settled(bool was_noise) {
    constexpr T slack = 1e4;  // so that residuals of about one size pass as a whole
    const Indices chosen = moving_parameters();
    const std::vector<T> sizes = own_sizes();
    const T whole = size();
    const bool vanish = residuals_vanish();
    std::vector<T> negligible(x_.size());
    T most_gain = 0, most_size = 0;
    bool is_any_settled = false;
    for (const std::size_t i : chosen) {
      const T tolerated = tolerance_ * now_.column_norm(i) * std::sqrt(2 * slack * sizes[i]);
      negligible[i] = (std::max)(tolerated, slope_rounding(i));
      is_any_settled = is_any_settled || std::fabs(now_.slope(i)) <= negligible[i];
      most_gain = (std::max)(most_gain, own_gain(i));
    }
    for (const std::size_t i : chosen) {
      if (is_any_settled
              ? std::fabs(now_.slope(i)) <= negligible[i]
              : was_noise && slack * sizes[i] >= whole && own_gain(i) >= most_gain / 100) {
        holds_.hold(i, now_.slope(i), negligible[i]);
        has_lost_effect_[i] = !vanish && is_without_effect(i, sizes[i]);
      } else {
        most_size = (std::max)(most_size, slack * sizes[i]);
      }
    }
    own_size_ = std::clamp(most_size, whole * 1e-8, whole / (is_any_settled ? 1 : 2));
    for (const std::size_t i : free_parameters()) {
      if (holds_.review(i, now_.slope(i))) own_size_ = huge;
    }
    damping_ = (std::min)(damping_, 1e-3), growth_ = 2;
    idle_ = stalls_ = polished_ = 0, least_gain_ = huge, noise_ = 0;
    return !moving_parameters().empty();
  }

  // With those at a bound, since rounding may be all that keeps them there.
  bool is_singular(T least_pivot) const {
    Indices chosen;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      if (!limits_[i].is_fixed() && now_.curvature(i, i) > 0) chosen.push_back(i);
    }
    return DampedSystem<T>(now_, chosen, now_.column_norms(), least_damping).rank(least_pivot) <
           chosen.size();
  }

  // The rounding of large residuals hides the gain in small ones, but not the way to it.
  bool polishes() {
    if (polished_++ >= 3 || !is_singular(weak_pivot)) return false;
    return moves_if_no_worse(step(now_.column_norms(), least_damping));
  }

  bool moves_if_no_worse(Vector next) {
    if (!linearise_at(next)) return false;
    T rounded = 0;  // what rounding the parameters adds to the cost
    for (std::size_t i = 0; i < x_.size(); ++i) {
      const T ulps = 4 * Problem::epsilon * next[i];
      if (!limits_[i].is_fixed()) rounded += ulps * trial_.curvature(i, i) * ulps;
    }
    if (trial_.cost() > cost_ + noise(cost_) + rounded) return false;
    x_ = std::move(next), cost_ = trial_.cost();
    take_trial();
    return true;
  }

  // Whether it has moved to where all residuals vanish, though the large ones hid the small.
  bool solves_equilibrated() {
    if (!is_singular(weak_pivot)) return false;
    Equilibration<Problem> rows(problem_, limits_, x_, start_, trial_);
    Vector zero = rows.reveals_more(weak_pivot, 1e-9) ? rows.common_zero() : Vector{};
    return !zero.empty() && moves_if_no_worse(zero);
  }

  // Why a point at which no step is left may still be no minimum.
  const char* objection() {
    if (std::find(has_lost_effect_.begin(), has_lost_effect_.end(), true) != has_lost_effect_.end())
      return "a parameter has lost its effect on the residuals; start nearer, or bound it";
    if (is_singular(lost_pivot) && Equilibration<Problem>(problem_, limits_, x_, start_, trial_)
                                       .reveals_more(lost_pivot, 1e4 * lost_pivot))
      return "some residuals are lost in the rounding of far larger ones; give them like sizes";
    return nullptr;
  }

  // As when an exponential has died out: the cost is then flat, but need not be least.
  bool is_without_effect(std::size_t i, T own_size) const {
    const T reach = (std::max)(std::fabs(x_[i]), std::fabs(start_[i]));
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
  bool try_step(Vector& next, T gain) {
    const bool shows = gain > noise(cost_), matters = gain > noise(size());
    T cost = 0, fall = 0;
    const auto is_better = [&] {
      problem_.move_to(next);
      if (shows) {
        cost = problem_.cost(weighting_), fall = cost_ - cost;
        return all_finite(&cost, 1) && fall >= gain / 1000 && linearise();
      }
      Vector change = next, middle = x_;
      change.add(-1, x_);
      middle.add(0.5, change);
      if (matters && !linearise_at(middle)) return false;
      const T by_middle = matters ? -trial_.slope_along(change) : 0;
      if (!linearise_at(next)) return false;
      cost = trial_.cost(), fall = -(now_.slope_along(change) + trial_.slope_along(change)) / 2;
      if (matters && !(std::fabs(by_middle - fall) <= fall / 2)) return false;
      if (gain <= rounding() * rounding()) fall = gain;
      return cost <= cost_ + noise(cost_) && fall > 0;
    };
    const bool taken = gain > 0 && succeeds(is_better) && !leaps_to_plateau(next);
    if (!shows) ++idle_;
    if (!taken) {
      damping_ *= std::exchange(growth_, 2 * growth_);
      return false;
    }
    const T ratio = !matters && fall > gain / 2 ? 1 : 2 * fall / gain - 1;  // Nielsen's rule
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
    const T damping = damping_, growth = growth_;
    bool has_moved = false;
    for (const std::size_t i : moving_parameters()) {
      if (own_gain(i) == 0) continue;
      Vector next = x_;
      next[i] = limits_[i].nearest(x_[i] - now_.slope(i) / now_.curvature(i, i));
      has_moved |= try_step(next, now_.gain(x_, next));
    }
    damping_ = has_moved ? 1e-3 : damping, growth_ = has_moved ? 2 : growth, idle_ = 0;
    return has_moved;
  }

  void try_zeros() {
    Vector zeroed = zero_trials_.zeroed(x_, [&](Vector beside) {
      Vector slopes;
      if (!linearise_at(beside)) return slopes;
      for (std::size_t i = 0; i < x_.size(); ++i) slopes.push_back(trial_.slope(i));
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
  std::vector<Limits> limits_;
  Vector x_, start_;
  Equations now_, trial_;
  std::vector<T> largest_norms_;  // of each parameter's column, so far
  T cost_ = 0;
  Holds holds_;
  ZeroTrials<Vector> zero_trials_;
  Weighting weighting_{options_.loss, options_.f_scale};
  T tolerance_ = (std::max)(options_.tolerance, Problem::epsilon);
  T own_size_ = huge;  // the moving parameters', where it is known to be less than the cost
  T noise_ = 0;        // of the cost, as measured
  T damping_ = (std::max)(options_.damping, least_damping);
  T growth_ = 2;
  T least_gain_ = huge;
  int idle_ = 0;  // steps since the cost or the gain has fallen
  int stalls_ = 0, polished_ = 0, sweeps_left_ = 3;
  std::vector<bool> has_lost_effect_ = std::vector<bool>(x_.size());
};

}  // namespace detail
}  // namespace fg
