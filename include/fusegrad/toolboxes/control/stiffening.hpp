// The outer loop of the method of multipliers: when the estimates move, and how stiff limits are.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "fusegrad/toolboxes/control/plain_values.hpp"

namespace fg::toolbox::control {

// At a stiffness of 1, a violated limit curves the cost as much as the cost itself does. Soft
// limits let a plan find its way, and stiff ones make the multipliers converge in one step.
template <class T>
class FG_PER_ISA Stiffening {
 public:
  void begin(bool warm) {
    stiffness_ = warm ? std::clamp(stiffness_, 100.0, tracking) : 0.1;
    violations_ = 0, stuck_ = false;
  }

  // The limits must be stiff by the end of the budget.
  double with_iterations_left(int left) {
    return stiffness_ = (std::max)(stiffness_, tracking * std::pow(0.1, left - 1));
  }

  // No stiffness lowers the violation any more.
  bool is_stuck() const { return stuck_; }

  struct Outcome {
    bool updated = false;
    double coming = 0;  // the penalty of a violation that resists, at the new stiffness
  };

  // The estimates take the multipliers once the model's error is no longer large beside that
  // change. The smaller the error, the more the limits then stiffen.
  Outcome update(auto& bounds, double promised, double model_error) {
    const auto moved = [](const auto& own) {
      return own.used * own.of_limit * own.give * square(own.multiplier - own.estimate);
    };
    const double change = bounds.total(moved);
    const double soft_change =
        bounds.total([&](const auto& own) { return moved(own) * double(own.is_soft()); });
    const double violations = bounds.total([](const auto& own) {
      return own.used * square(own.violated(own.excess)) / own.variance * double(!own.is_soft());
    });
    if (violations < 0.9 * violations_) stuck_ = false;
    Outcome outcome{!stuck_ && model_error <= 10 * change};
    if (outcome.updated) {
      // A soft limit's multiplier may have a long way to its price.
      const bool climbing = soft_change > 0.01 * change;
      stuck_ = stiffness_ >= most && !climbing && violations > 0.99 * violations_ &&
               promised < 1e-3 * change;
      const double growth =
          100 * model_error > change ? (std::max)(change / model_error, 1.0) : 100;
      if (!stuck_) stiffness_ = (std::min)(growth * stiffness_, climbing ? 1000 * most : most);
      if (!stuck_ && violations > 0.25 * violations_) outcome.coming = stiffness_ * violations;
      outcome.updated = !stuck_, violations_ = violations;
    }
    for (auto& own : bounds.all())
      own.estimate =
          outcome.updated ? own.multiplier : where(own.of_limit, own.estimate, own.multiplier);
    return outcome;
  }

 private:
  static constexpr double tracking = 1e4;  // More would make a disturbance hard to follow.
  // More would leave the cost no digits, or magnify the rounding of floats.
  static constexpr double most = std::is_same_v<T, float> ? 1e7 : 1e9;

  double stiffness_ = 1;
  double violations_ = 0;  // their squares, at the last update
  bool stuck_ = false;
};

}  // namespace fg::toolbox::control
