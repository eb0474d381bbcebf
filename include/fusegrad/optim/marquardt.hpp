// The Levenberg-Marquardt iteration, within bounds, on a vector of parameters.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "fusegrad/core/robust_loss.hpp"
#include "fusegrad/optim/constraints.hpp"
#include "fusegrad/optim/normal_equations.hpp"
#include "fusegrad/simd/finite.hpp"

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

namespace detail::inline FG_ISA {

// A Problem has `Vector`, `epsilon` of its numbers, `move_to(x)`, which rounds x as the model does,
// and for the point that it was moved to `cost()` and `linearise(equations)`.
template <class Problem>
class Marquardt {
  using Vector = typename Problem::Vector;
  using T = typename Vector::value_type;
  using Equations = NormalEquations<T>;

 public:
  // The least damping that outweighs the rounding of the curvature.
  static constexpr T least_damping = (std::max)(2e-15, 16 * Problem::epsilon * Problem::epsilon);

  Marquardt(Problem& problem, const LevenbergMarquardtOptions& options, std::vector<Limits> limits,
            Vector start)
      : problem_(problem),
        options_(options),
        limits_(std::move(limits)),
        x_(std::move(start)),
        now_{x_.size()},
        trial_{x_.size()},
        largest_norms_(x_.size()) {
    for (std::size_t i = 0; i < x_.size(); ++i) x_[i] = limits_[i].nearest(x_[i]);
    problem_.move_to(x_);
    start_ = x_;
    cost_ = problem_.cost();
    if (!all_finite(&cost_, 1))
      fail(
          "a residual is not finite at the start, so nothing was fitted; check the data and the "
          "first values");
    if (!linearise())
      fail(
          "a residual's slope is not finite at the start, so nothing was fitted; start from other "
          "values");
    take_trial();
    first_rounding_ = rounding(start_);
  }

  SolveReport run(const auto& on_iteration) {
    SolveReport report{false, 0, cost_};
    const auto end = [&](bool converged, const char* reason) {
      problem_.move_to(x_);
      const bool lost = converged && has_lost_effect();
      report.converged = converged && !lost;
      report.reason =
          lost ? "a parameter has lost its effect on the residuals; start nearer, or bound it"
               : reason;
      return report;
    };
    while (true) {
      if (residuals_vanish()) return end(true, "the residuals vanish");
      Vector next = step(scales(), damping_);
      const T gain = gain_at(next);
      const T enough =
          (std::max)(options_.tolerance * options_.tolerance * cost_, rounding(x_) * rounding(x_));
      if (gain <= enough && full_gain() <= enough)
        return end(true, "a full step would change the residuals by less than the tolerance");
      if (idle_ == most_idle || damping_ > 1e30) {
        return full_gain() <= 1000 * noise() + 1e-12 * cost_
                   ? end(true, "the cost is least to within its rounding")
                   : end(false,
                         "no step lowers the cost, as at a kink or where parameters are redundant");
      }
      if (report.iterations == options_.max_iter) return end(false, "max_iter was reached");
      if (!try_step(next, gain)) continue;
      report = {false, report.iterations + 1, cost_, "it is still running"};
      if (on_iteration && !on_iteration(report)) return end(false, "on_iteration stopped it");
    }
  }

  Equations&& equations() && { return std::move(now_); }

  std::vector<std::size_t> free_parameters() const {
    std::vector<std::size_t> chosen;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      if (!limits_[i].holds(x_[i], now_.slope(i))) chosen.push_back(i);
    }
    return chosen;
  }

 private:
  static constexpr int most_idle = 20;

  // A frozen parameter's slopes may be anything.
  bool linearise() {
    problem_.linearise(trial_);
    for (std::size_t i = 0; i < x_.size(); ++i) {
      const T own[] = {trial_.curvature(i, i), trial_.slope(i)};
      if (!is_fixed(i) && !all_finite(own, 2)) return false;
    }
    return true;
  }

  bool is_fixed(std::size_t i) const {
    return limits_[i].frozen || limits_[i].lower == limits_[i].upper;
  }

  void take_trial() {
    std::swap(now_, trial_);
    for (std::size_t i = 0; i < x_.size(); ++i) {
      if (!is_fixed(i)) largest_norms_[i] = (std::max)(largest_norms_[i], now_.column_norm(i));
    }
  }

  std::vector<T> scales() const {
    if (options_.scaled) return largest_norms_;
    return std::vector(x_.size(), *std::max_element(largest_norms_.begin(), largest_norms_.end()));
  }

  // A parameter that the step would take past a bound stays there, and the others are solved again.
  Vector step(const std::vector<T>& scales, T damping) const {
    Vector next = x_;
    std::vector<std::size_t> chosen = free_parameters(), stopped;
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

  // By how much the quadratic model falls.
  T gain_at(const Vector& next) const {
    T change = 0;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      const T move = next[i] - x_[i];
      if (move == 0) continue;
      T slope = now_.slope(i) + now_.curvature(i, i) * move / 2;
      for (std::size_t j = 0; j < i; ++j) {
        if (next[j] != x_[j]) slope += now_.curvature(i, j) * (next[j] - x_[j]);
      }
      change += slope * move;
    }
    return -change;
  }

  // That of an undamped step. A damped one is also short where the way is still long.
  T full_gain() const {
    const std::vector<std::size_t> chosen = free_parameters();
    std::vector<T> norms(x_.size()), change;
    for (const std::size_t i : chosen)
      norms[i] = now_.column_norm(i), change.push_back(now_.slope(i));
    DampedSystem<T>(now_, chosen, norms, least_damping).solve(change);
    T gain = 0;
    for (std::size_t k = 0; k < chosen.size(); ++k) gain += change[k] * now_.slope(chosen[k]) / 2;
    return gain;
  }

  // How far the residuals move when parameters of this size are rounded.
  T rounding(const Vector& sizes) const {
    T squares = 0;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      if (!is_fixed(i)) squares += now_.curvature(i, i) * sizes[i] * sizes[i];
    }
    return Problem::epsilon * std::sqrt(squares);
  }

  // Parameters that go to 0 lose no digits, so this counts from their size at the start.
  bool residuals_vanish() const {
    return std::sqrt(cost_) <= (std::min)(first_rounding_, rounding(start_));
  }

  // The rounding of the cost.
  T noise() const { return 8 * rounding(x_) * std::sqrt(cost_ / now_.residuals()) + 1e-14 * cost_; }

  // As when an exponential has died out: the cost is then flat, but need not be least.
  bool has_lost_effect() const {
    if (residuals_vanish()) return false;
    const std::vector<std::size_t> chosen = free_parameters();
    return std::any_of(chosen.begin(), chosen.end(), [&](std::size_t i) {
      return now_.column_norm(i) * (std::max)(std::fabs(x_[i]), std::fabs(start_[i])) <
                 1e-9 * std::sqrt(cost_) &&
             x_[i] != start_[i];
    });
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

  bool try_step(Vector& next, T gain) {
    // Where the cost cannot show a gain, the slopes still lead on.
    const bool shows = gain > noise();
    T cost = 0;
    const bool taken = gain > 0 && succeeds([&] {
                         problem_.move_to(next);
                         cost = problem_.cost();
                         return all_finite(&cost, 1) &&
                                cost <= cost_ + (shows ? -gain / 1000 : noise()) && linearise() &&
                                !leaps_to_plateau(next);
                       });
    if (!shows) ++idle_;
    if (!taken) {
      damping_ *= std::exchange(growth_, 2 * growth_);
      return false;
    }
    const T ratio = shows ? 2 * (cost_ - cost) / gain - 1 : 1;  // Nielsen's rule
    damping_ = (std::max)(least_damping,
                          damping_ * (std::max)(shows ? 1 / 3.0 : 0.1, 1 - ratio * ratio * ratio));
    growth_ = 2;
    if (shows) idle_ = 0;
    x_ = next, cost_ = cost;
    take_trial();
    return true;
  }

  Problem& problem_;
  const LevenbergMarquardtOptions& options_;
  std::vector<Limits> limits_;
  Vector x_, start_;
  Equations now_, trial_;
  std::vector<T> largest_norms_;  // of each parameter's column, so far
  T cost_ = 0;
  T first_rounding_ = 0;
  T damping_ = (std::max)(options_.damping, least_damping);
  T growth_ = 2;
  int idle_ = 0;  // steps since one that the cost could show
};

}  // namespace detail::inline FG_ISA
}  // namespace fg
