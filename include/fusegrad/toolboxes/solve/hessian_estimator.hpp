// Measures the curvature of a loss, by differences of its gradient.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>
#include <vector>

#include "fusegrad/base/random.hpp"
#include "fusegrad/toolboxes/solve/descent.hpp"

namespace fg::toolbox {

// Each parameter is moved by a width of its own, which is found from the answer of its slope. So
// nothing here depends on a unit or an origin.
template <class Function>
class FG_PER_ISA HessianEstimator {
  using Point = typename Descent<Function>::Point;
  using Pair = CurvatureHistory::Pair;

 public:
  static constexpr std::size_t few = 32;  // so many parameters are probed one by one

  // By what share of itself a probe changes a slope: on the way, and where slopes may be noise.
  static constexpr double ahead = 1.0 / 16, above_noise = 256;

  struct Step {
    Vector direction;
    double gain = 0;
  };

  HessianEstimator(Descent<Function>& descent, double epsilon)
      : descent_(descent), now_(descent.now), epsilon_(epsilon), widths_(now_.at) {
    for (double& width : widths_) width = 1e-3 * (width == 0 ? 1 : std::fabs(width));
  }

  // The reciprocal of each parameter's curvature, over the width that changes its slope by `share`
  // of itself. It is 0 for one without an effect.
  Vector scales(double share) {
    Vector scales = zeros();
    const Indices chosen = not_fixed(descent_.bounds);
    if (chosen.size() > few) {
      measure_together(chosen, share, scales);
    } else {
      for (const std::size_t i : chosen) scales[i] = measure(i, share);
    }
    return scales;
  }

  // Newton's step, by conjugate gradients that the history preconditions (Nocedal and Wright,
  // section 7.1). The history then learns what they have measured.
  Step newton_step(std::size_t history_size) {
    Step step{zeros()};
    Vector slopes = descent_.free_part(now_.gradient);
    std::vector<Pair> pairs;
    double first = 0;
    for (std::size_t left = (std::min)(few, not_fixed(descent_.bounds).size()); left > 0; --left) {
      Vector direction = descent_.free_part(descent_.history.descent(slopes));
      const double size = -slopes.dot(direction);
      if (pairs.empty()) first = size;
      if (!(size > 1e-14 * first)) break;
      for (const Pair& pair : pairs)
        direction.add(-pair.change.dot(direction) / pair.product, pair.step);
      Pair pair = probe_along(direction, slopes);
      const double fall = pair.step.empty() ? 0 : -slopes.dot(pair.step);
      if (!(fall > 0)) break;
      const bool curves = pair.product > fall;
      const double length = curves ? fall / pair.product : 1;
      step.direction.add(length, pair.step);
      step.gain += length * fall / 2;
      if (!curves) break;
      slopes.add(length, pair.change);
      pairs.push_back(std::move(pair));
    }
    for (Pair& pair : pairs) descent_.history.add(std::move(pair), history_size);
    return step;
  }

  // What is gained by moving each parameter through its own rounding.
  double rounding_gain() const {
    const Vector free = descent_.free_part(now_.at);
    double gain = 0;
    for (std::size_t i = 0; i < scales_.size(); ++i) {
      if (scales_[i] > 0) gain += epsilon_ * free[i] / scales_[i] * epsilon_ * free[i];
    }
    return gain;
  }

  bool lacks_scale() const {
    for (std::size_t i = 0; i < scales_.size(); ++i) {
      if (scales_[i] == 0 && now_.gradient[i] != 0) return true;
    }
    return false;
  }

  // As if each parameter were alone.
  Step diagonal_step() const {
    Step step{descent_.free_part(now_.gradient)};
    for (std::size_t i = 0; i < scales_.size(); ++i) step.direction[i] *= -scales_[i];
    step.gain = lacks_scale() ? (std::numeric_limits<double>::max)()
                              : -now_.gradient.dot(step.direction) / 2;
    return step;
  }

  // How far each slope moves when the parameters move by their rounding.
  Vector rounding_of_slopes() {
    Vector ulps = now_.at;
    ulps.scale(2 * epsilon_);
    return responses(not_fixed(descent_.bounds), ulps, 4);
  }

  // Whether the slopes jump here. They then differ as much across a narrow gap as across a wide
  // one, and unlike in noise, the loss rises by what they say.
  bool is_at_kink() {
    Vector way = descent_.free_part(now_.at);
    for (double& element : way) element *= 64 * epsilon_ * rng_.uniform(-1, 1);
    Point trial;
    const auto at = [&](double step) { return descent_.along(now_.at, way, step, trial); };
    const double narrow = at(1).slope - at(-1).slope;
    const LinePoint left = at(-100), right = at(100);
    const double wide = right.slope - left.slope, rise = left.value + right.value - 2 * now_.loss;
    return left.finite && right.finite && narrow > wide / 10 &&
           std::fabs(rise - 100 * wide) < 50 * wide;
  }

 private:
  static constexpr int most_tries = 12;

  // A search for a width, whose factors shrink each time that it turns round.
  struct Stride {
    double most = 1e6;
    bool grew = false, has_moved = false;

    double limited(double factor) {
      if (std::exchange(has_moved, true) && grew != (factor > 1)) most = std::sqrt(most);
      grew = factor > 1;
      return std::clamp(factor, 1 / most, most);
    }
  };

  Vector zeros() const { return {std::vector<double>(now_.at.size())}; }
  double least_width(std::size_t i) const { return 32 * epsilon_ * std::fabs(now_.at[i]); }

  // By the move, or against it if the bounds leave more room there.
  double moved(std::size_t i, double move) const {
    const double at = now_.at[i];
    const double ahead = descent_.bounds[i].nearest(at + move);
    const double back = descent_.bounds[i].nearest(at - move);
    return ahead == at + move || std::fabs(ahead - at) >= std::fabs(back - at) ? ahead : back;
  }

  // The change of a slope. Beyond a hill it may be small again, but the loss shows that.
  double response_of(std::size_t i, const Point& trial) const {
    const double change = std::fabs(trial.gradient[i] - now_.gradient[i]);
    const double rise = trial.loss - now_.loss - 100 * epsilon_ * std::fabs(now_.loss);
    const double move = std::fabs(trial.at[i] - now_.at[i]);
    return move > 0 && rise > 100 * move * (change + std::fabs(now_.gradient[i])) ? rise / move
                                                                                  : change;
  }

  double measure(std::size_t i, double share) {
    const double slope = now_.gradient[i], wanted = share * std::fabs(slope);
    if (!scales_.empty() && scales_[i] * wanted > 0)
      widths_[i] = (std::min)(scales_[i] * wanted, 1000 * widths_[i]);
    double scale = 0, last_response = 0, width = (std::max)(widths_[i], least_width(i));
    Stride stride;
    Point trial;
    for (int tries = 0; tries < most_tries; ++tries) {
      (trial.at = now_.at)[i] = moved(i, slope > 0 ? -width : width);
      double factor = 0;
      if (descent_.evaluate(trial)) {
        const double move = std::fabs(trial.at[i] - now_.at[i]);
        const double response = response_of(i, trial);
        // A slope that has levelled off, as on a plateau, says nothing of this point.
        if (move > 4 * widths_[i] && response > 0 && response < 2 * last_response) {
          if (share > ahead) return measure(i, ahead);
          break;
        }
        last_response = response;
        if (move > 0) widths_[i] = move;
        if (response > 0 || slope != 0) scale = move / (response > 0 ? response : wanted);
        factor = response > 0 ? wanted / response : stride.most;
        const bool is_cramped = move > 0 && move < width / 2;
        if (slope == 0 || (factor > 1.0 / 8 && factor < 8) || (factor > 1 && is_cramped)) break;
      }
      if (factor < 1 && width <= least_width(i)) break;
      width = (std::max)(width * stride.limited(factor), least_width(i));
    }
    return scale;
  }

  // The root mean square change of the slopes under moves of random sign, or nothing.
  Vector responses(const Indices& chosen, const Vector& moves, int count) {
    Vector total = zeros();
    Point trial;
    for (int k = 0; k < count; ++k) {
      trial.at = now_.at;
      for (const std::size_t i : chosen)
        trial.at[i] = moved(i, rng_.below(2) == 0 ? moves[i] : -moves[i]);
      if (!descent_.evaluate(trial)) return {};
      for (const std::size_t i : chosen)
        total[i] = std::hypot(total[i], (trial.gradient[i] - now_.gradient[i]) / std::sqrt(count));
    }
    return total;
  }

  static double median(std::vector<double> values) {
    std::erase(values, 0.0);
    if (values.empty()) return 0;
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::nth_element(values.begin(), middle, values.end());
    return *middle;
  }

  // Equilibrates the Hessian from its products with random signs, as Bradley and Murray do: the
  // widths move until each changes the loss alike.
  void measure_together(const Indices& chosen, double share, Vector& scales) {
    std::vector<Stride> strides(widths_.size());
    bool is_level = false;
    for (int tries = 1; tries <= most_tries; ++tries) {
      for (const std::size_t i : chosen) {
        const Bounds& bounds = descent_.bounds[i];
        const double room = bounds.upper / 2 - bounds.lower / 2;
        widths_[i] = (std::min)((std::max)(widths_[i], least_width(i)), room);
      }
      const bool is_last = is_level || tries == most_tries;
      const Vector response = responses(chosen, widths_, is_last ? 8 : 2);
      if (response.empty()) {
        widths_.scale(1e-3);
        continue;
      }
      Vector gains = zeros();
      for (const std::size_t i : chosen) {
        const double slope = std::fabs(now_.gradient[i]);
        const double change = response[i] > 0 ? response[i] : slope;
        scales[i] = change > 0 ? widths_[i] / change : 0;
        gains[i] = slope * scales[i] * slope;
      }
      if (is_last) break;
      const double level = share * share * median(descent_.free_part(gains));
      is_level = true;
      for (const std::size_t i : chosen) {
        const double slope = std::fabs(now_.gradient[i]);
        if (scales[i] == 0 || level == 0) continue;
        double factor = strides[i].most;
        if (response[i] > 0) factor = std::sqrt(level / widths_[i] / response[i]);
        // One that counts for far less than the others stays near its own minimum.
        if (response[i] > 0 && slope > 0 && factor > 1)
          factor = std::clamp(100 * share * slope / response[i], 1.0, factor);
        if (factor < 1 && widths_[i] <= least_width(i)) continue;
        is_level = is_level && factor > 1.0 / 8 && factor < 8;
        widths_[i] *= strides[i].limited(factor);
      }
    }
    pool(scales);
  }

  // Where most parameters have about one scale, they share a unit, and its estimates' scatter would
  // only slow the descent.
  static void pool(Vector& scales) {
    const double usual = median(scales);
    const auto is_usual = [&](double scale) { return scale > usual / 30 && scale < usual * 30; };
    if (2 * std::count_if(scales.begin(), scales.end(), is_usual) > std::ssize(scales))
      std::replace_if(scales.begin(), scales.end(), is_usual, usual);
  }

  // At least over the widths, and on until the slope along the direction has turned round.
  Pair probe_along(const Vector& direction, const Vector& slopes) {
    double reach = 0;
    for (std::size_t i = 0; i < direction.size(); ++i) {
      if (direction[i] != 0) reach = (std::max)(reach, std::fabs(direction[i]) / widths_[i]);
    }
    Pair pair;
    Point trial;
    for (int tries = 0; tries < 5 && reach > 0; ++tries, reach /= 16) {
      if (!descent_.along(now_.at, direction, 1 / reach, trial).finite) break;
      pair = {trial.at, trial.gradient};
      pair.step.add(-1, now_.at);
      pair.change.add(-1, now_.gradient);
      pair.change = descent_.free_part(std::move(pair.change));
      pair.product = pair.step.dot(pair.change);
      if (pair.product > -2 * slopes.dot(pair.step)) break;
    }
    return pair;
  }

  Descent<Function>& descent_;
  const Point& now_;
  const Vector& scales_ = descent_.history.scales;
  double epsilon_;
  Vector widths_;
  Rng rng_{1};
};

}  // namespace fg::toolbox
