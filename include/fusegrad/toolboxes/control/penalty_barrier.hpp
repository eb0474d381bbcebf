// The bounds of a plan's rows, and what they add to its cost: an augmented Lagrangian around a
// logarithmic barrier. It is smooth, and finite outside the bounds too.
#pragma once

#include <array>
#include <cstdint>

#include "fusegrad/toolboxes/control/plain_values.hpp"

namespace fg::toolbox::control {

// A bound's slack or its violation, with the dual that says how far the multiplier is from making
// that worth its price. At a solution, one of the two is 0.
template <class Lanes>
struct FG_PER_ISA Complementary {
  Lanes price;  // of a unit of the amount
  Lanes amount, dual;
  Lanes residual;  // price - multiplier - dual
  Lanes inverse_dual, amount_step, dual_step;

  // Takes the pair with this product that keeps dual - amount / variance as it is.
  void centre(const Lanes& distance, const Lanes& multiplier, const Lanes& variance,
              double product) {
    const Lanes lead = (price - multiplier) * variance - distance;
    const Lanes larger = 0.5 * (fg::abs(lead) + fg::sqrt(lead * lead + 4 * product * variance));
    amount = where(lead > 0, product * variance / larger, larger);
    dual = product / amount;
    residual = price - multiplier - dual;
  }

  // The amount's response to the multiplier.
  Lanes compliance() {
    inverse_dual = 1 / dual;
    return amount * inverse_dual;
  }

  // The amount after Newton's step to `product`, if the multiplier stayed. A corrector trusts the
  // last step's term of second order.
  Lanes aim(double product, double trust) {
    const Lanes target = product - trust * amount_step * dual_step;
    amount_step = (target - amount * (dual + residual)) * inverse_dual;
    return amount + amount_step;
  }

  // Completes the step. Returns 1 over the share of it that takes the amount or the dual to 0.
  Lanes follow(const Lanes& multiplier_step) {
    amount_step = amount_step + amount * inverse_dual * multiplier_step;
    dual_step = residual - multiplier_step;
    return (fg::max)(-amount_step / amount, -dual_step * inverse_dual);
  }

  Lanes advance(double share) {
    amount = amount + share * amount_step, dual = dual + share * dual_step;
    residual = (1 - share) * residual;
    return amount * dual;
  }
};

enum class BoundKind : std::uint8_t { inequality, equality, soft };

// Bounds of one kind, side by side. The lanes beyond `count` repeat the first.
template <class Lanes>
struct alignas(64) FG_PER_ISA BoundBlock {
  using Pair = Complementary<Lanes>;

  Lanes sign, value;
  Lanes used, of_limit, two_sided;  // 0 or 1

  Lanes excess;     // of the plan: sign * (row - value)
  Lanes predicted;  // the same after the step, if all were linear
  Lanes multiplier;
  Lanes variance;  // about how far a unit of the multiplier moves the excess
  // The bound gives way by give * (multiplier - estimate), so there is always a solution.
  Lanes estimate, give;

  Pair slack, violation;
  Lanes weight, offset, change, multiplier_step;  // of the interior-point method's step

  std::array<int, Lanes::width> at{};  // among the rows of all steps
  int count = 0;
  BoundKind kind = BoundKind::inequality;

  bool has_slack() const { return kind != BoundKind::equality; }
  bool is_soft() const { return kind == BoundKind::soft; }

  Lanes gather(const double* rows) const {
    Lanes own;
    for (int lane = 0; lane < Lanes::width; ++lane) own.values[lane] = rows[at[lane]];
    return own;
  }

  void add_to(double* rows, const Lanes& own) const {
    for (int lane = 0; lane < count; ++lane) rows[at[lane]] += own.values[lane];
  }

  Lanes excess_of(const double* rows) const { return sign * (gather(rows) - value); }
  Lanes violated(const Lanes& by) const { return (fg::max)(by, -by * two_sided); }
  Lanes beyond_give() const { return excess - give * (multiplier - estimate); }

  // The nearest multipliers that the prices allow.
  Lanes allowed(const Lanes& wanted) const {
    const Lanes raised = has_slack() ? (fg::max)(wanted, -slack.price) : wanted;
    return is_soft() ? (fg::min)(raised, violation.price) : raised;
  }

  // What the bounds add to the cost at the excess g, under a barrier of this height. It is the
  // largest, over the multipliers y, of g y - give (y - estimate)² / 2 + height * log(duals).
  Lanes penalty(const Lanes& g, double height) const {
    const auto at_multiplier = [&](const Lanes& y) {
      return g * y - 0.5 * give * square(y - estimate);
    };
    if (!has_slack()) return used * at_multiplier(estimate + g / give);
    if (!is_soft()) {
      const Lanes y = dual_for(g + give * estimate, height);
      return used * (at_multiplier(y) + height * fg::log(y));
    }
    // The nearer end of the multiplier's range has a closed form, and Newton's method adds the
    // other.
    const Lanes span = slack.price + violation.price;
    const Lanes from_below = g + give * (estimate + slack.price),
                from_above = give * span - from_below;
    const Lanes lead = (fg::min)(from_below, from_above);
    Lanes dual = (fg::min)(dual_for(lead, height), span / 2);
    for (int i = 0; i < 3; ++i) {
      const Lanes own = 1 / dual, other = 1 / (span - dual);
      dual = dual + (lead - give * dual + height * (own - other)) /
                        (give + height * (own * own + other * other));
    }
    const Lanes y = where(from_below < from_above, dual - slack.price, violation.price - dual);
    return used * (at_multiplier(y) + height * fg::log(dual * (span - dual)));
  }

 private:
  // The positive root of give * dual² - lead * dual - height.
  Lanes dual_for(const Lanes& lead, double height) const {
    const Lanes larger = 0.5 * (fg::abs(lead) + fg::sqrt(lead * lead + 4 * height * give));
    return where(lead > 0, larger, height) / where(lead > 0, give, larger);
  }
};

}  // namespace fg::toolbox::control
