// Runs L-BFGS until it can show that the point is a minimum, whatever its units and origins.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "fusegrad/toolboxes/solve/hessian_estimator.hpp"
#include "fusegrad/toolboxes/solve/lbfgs.hpp"
#include "fusegrad/toolboxes/solve/rounding.hpp"

namespace fg::toolbox {

// The descent is preconditioned by each parameter's measured curvature. Where it stalls, the
// curvature is measured anew, and Newton's step must be lost in rounding or noise. It has
// converged when that holds of each parameter on its own.
//
// A Problem has `epsilon` of its numbers, `start()`, `move_to(x)`, which rounds x as the
// model does, and for the point that it was moved to `evaluate(gradient)`.
template <class Problem>
class FG_PER_ISA Minimizer {
  static constexpr double epsilon = Problem::epsilon;

  // After the start, an error only means that a point is too far.
  struct Loss {
    Problem& problem;
    bool has_started = false;

    double operator()(Vector& at, Vector& gradient) {
      problem.move_to(at);
      if (!std::exchange(has_started, true)) return problem.evaluate(gradient);
      double loss = std::numeric_limits<double>::infinity();
      if (kit::all_finite(at.data(), at.size()))
        kit::succeeds([&] { return loss = problem.evaluate(gradient), true; });
      return loss;
    }
  };

  using Point = typename Descent<Loss>::Point;
  using Step = typename HessianEstimator<Loss>::Step;

 public:
  Minimizer(Problem& problem, const LBFGSOptions& options, std::vector<Bounds> bounds,
            const std::function<bool(const SolveReport&)>& on_iteration)
      : problem_(problem),
        options_(options),
        on_iteration_(on_iteration),
        descent_(
            Loss{problem}, problem.start(), std::move(bounds),
            options.max_eval > 0 ? options.max_eval : (std::numeric_limits<std::int64_t>::max)()) {
    if (!descent_.evaluate(now_) || !kit::all_finite(now_.at.data(), now_.at.size()))
      kit::fail(
          "the loss or its gradient is not finite at the start, so nothing was minimised; check "
          "the data and the first values");
  }

  // A round takes an iteration or is idle, and both are counted.
  SolveReport run() {
    // A small max_eval is better spent on steps.
    const std::size_t probed = (std::min)(now_.at.size(), HessianEstimator<Loss>::few);
    if (descent_.evaluations_left > 10 * static_cast<std::int64_t>(probed)) rescale(hessian_.ahead);
    while (!has_ended_) {
      descend();
      if (!has_ended_) examine();
    }
    problem_.move_to(now_.at);
    report_.cost = now_.loss;
    return report_;
  }

 private:
  static constexpr int most_trials = 40, most_idle_rounds = 5;
  static constexpr double huge = (std::numeric_limits<double>::max)();

  void end(bool converged, const char* reason) {
    if (std::exchange(has_ended_, true)) return;
    report_.converged = converged, report_.reason = reason;
  }

  bool is_spent() {
    if (descent_.evaluations_left == 0) end(false, "max_eval was reached");
    return has_ended_;
  }

  // The next time is late enough that probes stay a small part of the work.
  void rescale(double share) {
    const std::int64_t before = descent_.evaluations_left;
    scales_ = hessian_.scales(share);
    next_rescale_ =
        2 * std::int64_t{report_.iterations} + 20 + 2 * (before - descent_.evaluations_left);
  }

  double loss_noise() const { return (std::max)(noise_, 8 * epsilon * std::fabs(now_.loss)); }

  // The search cannot see what a step does to a parameter that counts for far less than the others,
  // and might throw it anywhere. So each waits until it first has a share in a step.
  Vector visible_part(Vector direction) {
    const auto weight = [&](std::size_t i) {
      return scales_[i] > 0 ? direction[i] / scales_[i] * direction[i] : 0;
    };
    double most = 0;
    for (std::size_t i = 0; i < scales_.size(); ++i) most = (std::max)(most, weight(i));
    for (std::size_t i = 0; i < scales_.size(); ++i) {
      if (weight(i) >= 1e-3 * most) has_joined_[i] = true;
      if (!has_joined_[i]) direction[i] = 0;
    }
    return direction;
  }

  // Until neither the loss nor the promised gain falls any more.
  void descend() {
    const std::size_t patience = 6 + (std::min<std::size_t>)(now_.at.size(), 100) / 2;
    double loss = now_.loss, least_gain = huge;
    for (std::size_t idle = 0; idle < patience && !is_spent(); ++idle) {
      const double steepest = descent_.free_part(now_.gradient).largest();
      if (options_.tolerance_grad.is_set() && steepest <= options_.tolerance_grad) {
        if (!review_holds()) end(true, "the gradient is within tolerance_grad");
        return;
      }
      if (steepest == 0) return;
      // Curvatures change on the way, and a parameter may gain an effect, as beside a factor of 0.
      if (report_.iterations >= next_rescale_ || (report_.iterations < 4 && hessian_.lacks_scale()))
        rescale(hessian_.ahead);
      Vector direction = visible_part(descent_.direction());
      if (scales_.empty() && history_.pairs.empty()) direction.scale(1 / direction.largest());
      const double gain = -now_.gradient.dot(direction) / 2;
      if (gain <= hessian_.rounding_gain() / 16) return;
      const Point before = now_;
      const double length = history_.pairs.empty() ? 1 / std::sqrt(now_.at.size()) : 1;
      const std::int64_t evaluations = descent_.evaluations_left;
      if (search(direction, length) == 0) return;
      const bool was_hard = evaluations - descent_.evaluations_left > 4;
      finish_iteration(before);
      const double fall = before.loss - now_.loss;
      if (options_.tolerance_change.is_set() && fall < options_.tolerance_change) return;
      if (fall > 100 * noise_) noise_ = 0;
      // A long search for a fall near the rounding shows that the loss has lost some digits.
      const double rounding = epsilon * std::fabs(now_.loss);
      if (was_hard && fall < 100 * rounding) noise_ = (std::max)(noise_, 100 * rounding);
      if (now_.loss < loss - loss_noise() || gain < least_gain / 4)
        loss = now_.loss, least_gain = gain, idle = 0;
    }
  }

  // Returns the length of the step that it took, or 0.
  double search(const Vector& direction, double length) {
    const double slope = now_.gradient.dot(direction);
    if (!kit::all_finite(&slope, 1) || slope >= 0) return 0;
    double width = huge;  // of a step that moves no parameter
    double known = huge;  // the length at which a parameter goes far beyond its steps so far
    for (std::size_t i = 0; i < direction.size(); ++i) {
      if (direction[i] == 0) continue;
      width = (std::min)(width, epsilon / 2 * std::fabs(now_.at[i] / direction[i]));
      if (longest_[i] > 0) known = (std::min)(known, 4 * longest_[i] / std::fabs(direction[i]));
    }
    // The slopes alone would not show a leap over a hill.
    if (-slope * length < 1000 * loss_noise()) length = (std::min)(length, known);
    const Vector before = now_.at;
    const SearchResult found =
        descent_.search(direction, length, {most_trials, width, -slope * width}, loss_noise());
    return now_.at != before ? found.step : 0;
  }

  void finish_iteration(const Point& before) {
    if (report_.iterations == options_.max_iter.value_or(10000)) {
      now_ = before;
      return end(false, "max_iter was reached");
    }
    learn(before);
    try_zeros();
    report_ = {false, report_.iterations + 1, now_.loss, "it is still running"};
    problem_.move_to(now_.at);
    if (on_iteration_ && !on_iteration_(report_)) end(false, "on_iteration stopped it");
  }

  void learn(const Point& before) {
    CurvatureHistory::Pair pair{now_.at, now_.gradient};
    pair.step.add(-1, before.at);
    pair.change.add(-1, before.gradient);
    double terms = 0;
    for (std::size_t i = 0; i < pair.step.size(); ++i) {
      if (pair.step[i] == 0 && descent_.bounds[i].is_active(now_.at[i], now_.gradient[i]))
        pair.change[i] = 0;
      longest_[i] = (std::max)(longest_[i], std::fabs(pair.step[i]));
      terms += std::fabs(pair.step[i] * pair.change[i]);
    }
    pair.product = pair.change.dot(pair.step);
    if (pair.product > 1e-12 * terms) history_.add(std::move(pair), options_.history_size);
  }

  void try_zeros() {
    Point trial;
    Vector zeroed = zero_snapping_.zeroed(now_.at, [&](const Vector& beside) {
      trial.at = beside;
      return descent_.evaluate(trial) ? trial.gradient : Vector{};
    });
    trial.at = std::move(zeroed);
    if (!trial.at.empty() && descent_.evaluate(trial) && trial.loss <= now_.loss) now_ = trial;
  }

  // Tests the point at which the descent has stalled, and takes Newton's step if it fails.
  void examine() {
    rescale(hessian_.above_noise);
    if (leaves_plateau()) return;
    if (now_.at.size() <= HessianEstimator<Loss>::few) history_.pairs.clear();
    Step newton = hessian_.newton_step(options_.history_size);
    newton.direction = visible_part(descent_.feasible(std::move(newton.direction)));
    if (is_spent()) return;
    if (newton.gain > 0 && newton.gain < options_.tolerance_change.value_or(0))
      return end(true, "a full step would lower the loss by less than tolerance_change");

    const Point stalled = now_;
    const double length = search(newton.direction, 1);
    const bool has_moved = length > 0;
    Point reached = std::exchange(now_, stalled);
    const bool has_fallen = reached.loss < examined_loss_ - loss_noise();
    if (has_moved && (has_fallen || newton.gain < least_gain_ / 4))
      examined_loss_ = reached.loss, least_gain_ = newton.gain, idle_rounds_ = 0;
    ++idle_rounds_;
    // A step that went far beyond Newton's shows that the curvature was overrated.
    if (idle_rounds_ > 2 ||
        (length < 8 && reached.loss >= now_.loss - loss_noise() - hessian_.rounding_gain())) {
      const Step diagonal = hessian_.diagonal_step();
      if ((std::max)(newton.gain, diagonal.gain) <= 4 * hessian_.rounding_gain())
        return hold_settled();
      const double known = loss_noise();
      const NoiseEstimate noise = noise_of(newton);
      if (noise.hides(newton.gain, known)) return hold_settled();
      // Smooth slopes lead on, though the loss cannot show it.
      if (has_moved && !noise.hides_slope && newton.gain < known) idle_rounds_ = 0;
      // Redundant parameters make Newton's step meaningless.
      if (idle_rounds_ > 2 && (diagonal.gain <= 16 * hessian_.rounding_gain() ||
                               noise_of(diagonal).hides(diagonal.gain, known)))
        return hold_settled();
      if (!noise.hides_slope) rescale(hessian_.ahead);  // The wide probes may have left the valley.
    }
    if (is_spent()) return;
    if (has_moved) {
      now_ = std::move(reached);
      finish_iteration(stalled);
    } else {
      history_.pairs.clear();
    }
    if (idle_rounds_ > most_idle_rounds)
      end(false, "no step lowers the loss, as at a kink or where it has no minimum");
  }

  // A parameter may have leapt to where it has no effect, as in an exponential that has died out.
  // This goes back towards its start, and stays there if the slope leads further back.
  bool leaves_plateau() {
    const Vector& start = problem_.start();
    std::vector<std::size_t> lost;
    for (std::size_t i = 0; i < scales_.size(); ++i) {
      if (scales_[i] == 0 && now_.at[i] != start[i] && !descent_.bounds[i].is_fixed())
        lost.push_back(i);
    }
    Point trial = now_;
    double outward = 0;
    for (int tries = 0; tries < most_trials && outward == 0 && !lost.empty(); ++tries) {
      for (const std::size_t i : lost) trial.at[i] = start[i] + (trial.at[i] - start[i]) / 4;
      if (!descent_.evaluate(trial)) return false;
      for (const std::size_t i : lost) outward += trial.gradient[i] * (now_.at[i] - trial.at[i]);
    }
    if (outward <= 0 || trial.loss > now_.loss + loss_noise()) return false;
    finish_iteration(std::exchange(now_, std::move(trial)));
    history_.pairs.clear();
    rescale(hessian_.ahead);
    return true;
  }

  NoiseEstimate noise_of(const Step& step) {
    if (!(step.gain > 0)) return {};
    Point trial;
    const NoiseEstimate noise = noise_along(2 * step.gain, [&](double share) {
      return descent_.along(now_.at, step.direction, share, trial);
    });
    noise_ = (std::max)(noise_, 4 * noise.of_value);
    return noise;
  }

  // The step as a whole is negligible. This holds each parameter whose slope is within its own
  // rounding, or failing that, those that make up most of the step.
  void hold_settled() {
    if (now_.loss != 0 && now_.at.size() > 1 && hessian_.is_at_kink())
      return end(false, "the slopes jump here, as at a kink, so they cannot show a minimum");
    Vector negligible = hessian_.rounding_of_slopes();
    negligible.resize(now_.at.size());
    negligible.scale(4);
    const Vector slopes = descent_.free_part(now_.gradient);
    const auto hold = [&](auto is_settled) {
      bool is_any = false;
      for (std::size_t i = 0; i < slopes.size(); ++i) {
        if (descent_.bounds[i].is_fixed() || !is_settled(i)) continue;
        settled_.hold(i, slopes[i], negligible[i]);
        is_any = true;
      }
      return is_any;
    };
    if (!hold([&](auto i) { return std::fabs(slopes[i]) <= negligible[i]; })) {
      Vector gains = history_.scaled(slopes);
      for (std::size_t i = 0; i < gains.size(); ++i) gains[i] *= slopes[i];
      hold([&, most = gains.largest()](auto i) { return !(gains[i] < most / 100); });
    }
    if (is_spent()) return;
    review_holds();
    if (descent_.free_part(now_.gradient).largest() == 0)
      end(true, "every slope vanishes to within its rounding");
  }

  // The descent sees a held parameter as frozen, and so has not seen its slope. Returns whether
  // any is let go.
  bool review_holds() {
    bool was_any_held = false, is_any_released = false;
    for (std::size_t i = 0; i < now_.at.size(); ++i) {
      if (settled_.is_held(i) && std::exchange(descent_.bounds[i].frozen, false))
        was_any_held = true;
    }
    if (Point fresh = now_; was_any_held && descent_.evaluate(fresh)) now_ = std::move(fresh);
    const Vector slopes = descent_.free_part(now_.gradient);
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      is_any_released |= settled_.review(i, slopes[i]);
      if (settled_.is_held(i)) descent_.bounds[i].frozen = true, now_.gradient[i] = 0;
    }
    history_.pairs.clear();
    least_gain_ = huge, idle_rounds_ = 0, noise_ = 0;
    return is_any_released;
  }

  Problem& problem_;
  const LBFGSOptions options_;
  const std::function<bool(const SolveReport&)>& on_iteration_;
  Descent<Loss> descent_;
  Point& now_ = descent_.now;
  CurvatureHistory& history_ = descent_.history;
  Vector& scales_ = history_.scales;
  HessianEstimator<Loss> hessian_{descent_, epsilon};
  SettledParameters settled_{now_.at.size()};
  ZeroSnapping zero_snapping_;
  std::vector<bool> has_joined_ = std::vector<bool>(now_.at.size());
  std::vector<double> longest_ = std::vector<double>(now_.at.size());  // of each one's steps
  SolveReport report_;
  bool has_ended_ = false;
  std::int64_t next_rescale_ = 20;  // an iteration
  double noise_ = 0;                // of the loss, as measured
  double examined_loss_ = huge, least_gain_ = huge;
  int idle_rounds_ = 0;  // since either of those fell
};

}  // namespace fg::toolbox
