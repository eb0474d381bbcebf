// L-BFGS within bounds. No test in it depends on the scale of the loss.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "fusegrad/optim/lbfgs.hpp"

namespace fg::detail::inline FG_ISA {

// A Problem has `Vector`, `epsilon` of its numbers, `start()`, `move_to(x)`, which rounds x as the
// model does, and for the point that it was moved to `evaluate(gradient)`.
template <class Problem>
class BoundedLbfgs {
  using Vector = typename Problem::Vector;

 public:
  BoundedLbfgs(Problem& problem, const LBFGSOptions& options, std::vector<Limits> limits)
      : problem_(problem), options_(options), limits_(std::move(limits)) {
    now_.at = problem.start();
    if (!evaluate(now_))
      fail(
          "the loss or its gradient is not finite at the start, so nothing was minimised; check "
          "the data and the first values");
    start_size_ = now_.at.largest();
  }

  SolveReport run(const auto& on_iteration) {
    SolveReport report{false, 0, now_.loss};
    const auto end = [&](bool converged, const char* reason) {
      problem_.move_to(now_.at);
      report.converged = converged, report.reason = reason;
      return report;
    };
    for (bool at_rounding = false;;) {
      const Vector slopes = free_part(now_.gradient);
      if (slopes.largest() <= options_.tolerance_grad)
        return end(true, "the gradient is within tolerance_grad");
      const Vector direction = descent(slopes);
      const double gain = -slopes.dot(direction);
      const bool learned = !history_.pairs.empty();
      if (learned) at_rounding = is_within_rounding(direction, gain, 1000);
      if (learned && is_within_rounding(direction, gain, 0.01)) return end(true, least);
      if (report.iterations == options_.max_iter) return end(false, "max_iter was reached");
      if (is_spent()) return end(false, "max_eval was reached");

      const Point before = now_;
      if (!search(direction, gain)) {
        history_.pairs.clear();  // The next try goes straight downhill.
        if (learned || is_spent()) continue;
        if (at_rounding || least_gain_ <= 1000 * Problem::epsilon * std::fabs(now_.loss))
          return end(true, least);
        return end(false,
                   "no step lowers the loss, as at a kink, in noise or where it has no minimum");
      }
      learn(before);
      report = {false, report.iterations + 1, now_.loss, "it is still running"};
      problem_.move_to(now_.at);
      if (on_iteration && !on_iteration(report)) return end(false, "on_iteration stopped it");
      if (before.loss - now_.loss < options_.tolerance_change)
        return end(true, "the loss changes by less than tolerance_change");
    }
  }

 private:
  static constexpr const char* least = "the loss is least to within its rounding";

  struct Point {
    Vector at, gradient;
    double loss = 0;
  };

  bool is_spent() const { return options_.max_eval > 0 && evaluations_ >= options_.max_eval; }

  bool evaluate(Point& point) {
    ++evaluations_;
    for (std::size_t i = 0; i < limits_.size(); ++i) point.at[i] = limits_[i].nearest(point.at[i]);
    problem_.move_to(point.at);
    point.loss = problem_.evaluate(point.gradient);
    for (std::size_t i = 0; i < limits_.size(); ++i) {
      if (limits_[i].frozen) point.gradient[i] = 0;
    }
    return all_finite(&point.loss, 1) && all_finite(point.gradient.data(), point.gradient.size()) &&
           all_finite(point.at.data(), point.at.size());
  }

  // Zeroes the parameters that cannot go downhill.
  Vector free_part(Vector vector) const {
    for (std::size_t i = 0; i < limits_.size(); ++i) {
      if (limits_[i].holds(now_.at[i], now_.gradient[i])) vector[i] = 0;
    }
    return vector;
  }

  // Without curvature, it has the length of the last step.
  Vector descent(const Vector& slopes) const {
    Vector direction = free_part(history_.descent(slopes));
    if (history_.pairs.empty()) {
      const double largest = direction.largest();
      for (double& element : direction) element = element / largest * last_length_;
    }
    for (std::size_t i = 0; i < limits_.size(); ++i) {
      if (limits_[i].holds(now_.at[i], -direction[i])) direction[i] = 0;
    }
    return direction;
  }

  bool is_within_rounding(const Vector& direction, double gain, double slack) const {
    const double share = slack * Problem::epsilon;
    return std::fabs(gain) <= share * std::fabs(now_.loss) ||
           direction.largest() <= share * (now_.at.largest() + Problem::epsilon * start_size_);
  }

  // Along the direction, and along the bounds that it meets.
  bool search(const Vector& direction, double gain) {
    const Point origin = now_;
    Point trial;
    least_gain_ = (std::numeric_limits<double>::max)();
    const auto try_step = [&](double step) -> LinePoint {
      (trial.at = origin.at).add(step, direction);
      if (!succeeds([&] { return evaluate(trial); })) return {step, 0, 0, false};
      double slope = 0;
      for (std::size_t i = 0; i < limits_.size(); ++i) {
        if (!limits_[i].holds(trial.at[i], -direction[i]))
          slope += trial.gradient[i] * direction[i];
      }
      if (slope > 0) least_gain_ = (std::min)(least_gain_, gain * step * gain / (gain + slope));
      return {step, trial.loss, slope};
    };
    const int trials = options_.max_eval > 0
                           ? (std::min)(most_trials, options_.max_eval - evaluations_)
                           : most_trials;
    const double width = Problem::epsilon * origin.at.largest() / direction.largest();
    return gain > 0 &&
           search_line(
               {0, origin.loss, -gain}, 1,
               {trials, width, Problem::epsilon * std::fabs(origin.loss) / 100}, try_step, [&] {
                 now_ = trial;
               }).step > 0;
  }

  void learn(const Point& before) {
    typename CurvatureHistory<Vector>::Pair pair{now_.at, now_.gradient};
    pair.step.add(-1, before.at);
    pair.change.add(-1, before.gradient);
    for (std::size_t i = 0; i < limits_.size(); ++i) {
      if (pair.step[i] == 0 && limits_[i].holds(now_.at[i], now_.gradient[i])) pair.change[i] = 0;
    }
    last_length_ = pair.step.largest();
    pair.product = pair.change.dot(pair.step);
    const double most =
        std::sqrt(pair.change.dot(pair.change)) * std::sqrt(pair.step.dot(pair.step));
    if (most > 0 && pair.product > 1e-12 * most)
      history_.add(std::move(pair), options_.history_size);
  }

  static constexpr int most_trials = 40;

  Problem& problem_;
  LBFGSOptions options_;
  std::vector<Limits> limits_;
  Point now_;
  CurvatureHistory<Vector> history_;
  double start_size_ = 0;
  double last_length_ = 1;
  double least_gain_ = 0;  // that the last search's slopes leave room for
  int evaluations_ = 0;
};

}  // namespace fg::detail::inline FG_ISA
