// All the bounds of a plan: listing them, giving them units, and judging whether they hold.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "fusegrad/toolboxes/control/limits.hpp"
#include "fusegrad/toolboxes/control/linear_quadratic.hpp"
#include "fusegrad/toolboxes/control/penalty_barrier.hpp"
#include "fusegrad/toolboxes/solve/report.hpp"

namespace fg::toolbox::control {

// What the bounds and their multipliers lack of an optimum. The numbers are costs.
struct Complementarity {
  bool feasible = true;
  double gap = 0;       // the slacks times the multipliers
  double mismatch = 0;  // what it would take to make the two agree
  double rounding = 0;  // of the penalty
};

// The bounds are on the rows of a LinearQuadratic.
template <int N, int M, int H, int L>
class FG_PER_ISA BoundSet {
 public:
  using Problem = LinearQuadratic<N, M, H, L>;
  using Rows = typename Problem::Rows;
  using Lanes = typename Problem::Lanes;
  using Bounds = BoundBlock<Lanes>;
  static constexpr int rows = Problem::rows;

  std::span<Bounds> all() { return {blocks_.data(), used_}; }
  std::span<const Bounds> all() const { return {blocks_.data(), used_}; }

  template <class T>
  void list(const PlanLimits<H, L, T>& limits, const Vec<M, T>& lower, const Vec<M, T>& upper) {
    used_ = 0;
    std::array<Bounds*, 3> open{};
    const auto add = [&](int t, int i, double sign, double value, bool equality) {
      const bool soft = i < L && is_bound(limits.price[i]);
      const double price = soft ? limits.price[i] : 0;
      if (!is_bound(static_cast<T>(value)) || (soft && price == 0)) return;
      const BoundKind kind = soft       ? BoundKind::soft
                             : equality ? BoundKind::equality
                                        : BoundKind::inequality;
      Bounds*& bounds = open[static_cast<int>(kind)];
      if (bounds == nullptr || bounds->count == Lanes::width) {
        bounds = &blocks_[used_++];
        bounds->kind = kind, bounds->count = 0, bounds->used = {};
      }
      const int first = bounds->count++;
      for (int lane = first; lane < (first == 0 ? Lanes::width : first + 1); ++lane) {
        bounds->at[lane] = t * rows + (i < L ? i : i + N);
        bounds->sign[lane] = sign, bounds->value[lane] = value;
        bounds->of_limit[lane] = i < L, bounds->two_sided[lane] = equality;
        bounds->violation.price[lane] = price, bounds->slack.price[lane] = equality ? price : 0;
      }
      bounds->used[first] = 1;
      if (i < L) limited[t] = true;
    };
    limited = {};
    for (int t = 0; t < H; ++t) {
      for (int i = 0; i < L + M; ++i) {
        const T least = i < L ? limits.lower(t, i) : lower[i - L],
                most = i < L ? limits.upper(t, i) : upper[i - L];
        add(t, i, 1, most, least == most);
        if (least != most) add(t, i, -1, least, false);
      }
    }
  }

  std::array<bool, H> limited{};  // whether a step has a bound on any limit

  void take_values(const Rows& values) {
    for (Bounds& bounds : all()) bounds.excess = bounds.excess_of(values.data());
  }

  void check_finite() const {
    const double sums = total([](const Bounds& own) { return own.excess; });
    if (kit::all_finite(&sums, 1)) return;
    for_each_bound([](const Bounds& bounds, int lane, int row) {
      if (!kit::all_finite(&bounds.excess[lane], 1))
        kit::fail("limit ", row, " is not finite at step ", bounds.at[lane] / rows,
                  " of the first plan, so the last plan stays");
    });
  }

  // A row's multiplier is positive at its upper bound, and negative at its lower one.
  void take_multipliers(const Rows& multipliers) {
    for (Bounds& bounds : all())
      bounds.estimate = bounds.multiplier =
          bounds.allowed(bounds.sign * bounds.gather(multipliers.data()));
  }

  void give_multipliers(Rows& multipliers) const {
    multipliers = {};
    for (const Bounds& bounds : all())
      bounds.add_to(multipliers.data(), bounds.sign * bounds.multiplier);
  }

  // Gives each row its largest variance among the steps that bound it, if that has changed by more
  // than a factor. A row that nothing moves,
  // such as the lane of a car at rest, is measured by its distance from the bound.
  void take_variances(const double* variances, double cost, double least_change) {
    Vector<rows> largest, distance;
    for_each_bound([&](const Bounds& bounds, int lane, int row) {
      largest[row] = (std::max)(largest[row], variances[bounds.at[lane]]);
      const double own = std::fabs(bounds.excess[lane]);
      if (own > 0 && (distance[row] == 0 || own < distance[row])) distance[row] = own;
    });
    const Vector<rows> found = where(
        largest > 0, largest, where(distance > 0, square(distance) / (cost > 0 ? cost : 1), 1));
    const auto differs = found > least_change * variances_ || variances_ > least_change * found;
    variances_ = where(differs, found, variances_);
    for (Bounds& bounds : all()) {
      for (int lane = 0; lane < Lanes::width; ++lane)
        bounds.variance[lane] = variances_[bounds.at[lane] % rows];
    }
  }

  // The limits give way by their variance over this. The controls' bounds hardly do.
  void stiffen(double stiffness) {
    for (Bounds& bounds : all())
      bounds.give = bounds.variance * where(bounds.of_limit, 1 / stiffness,
                                            1e-10 / (std::max)(1e-4 * stiffness, 1.0));
  }

  // What removing the worst violation would cost, if it did not cost more to leave it.
  double cost_of_violation() const {
    Lanes worst;
    for (const Bounds& bounds : all()) {
      const Lanes by = bounds.violated(bounds.excess), cost = by * by / bounds.variance;
      worst =
          (fg::max)(worst, bounds.is_soft() ? (fg::min)(cost, by * bounds.violation.price) : cost);
    }
    return (fg::max)(worst);
  }

  // A limit holds within the tolerance both in the user's unit and in its own, which is how far
  // a cost of `size` moves it.
  Complementarity judge(const Rows& noise, double tolerance, double size) {
    Lanes outside, gap, mismatch, rounding;
    for (Bounds& bounds : all()) {
      const Lanes g = bounds.excess, y = bounds.multiplier, own_noise = bounds.gather(noise.data());
      const Lanes pushed = bounds.allowed(y + bounds.beyond_give() / bounds.variance);
      mismatch = mismatch + bounds.used * square(y - pushed) * bounds.variance;
      rounding = rounding + bounds.used * own_noise *
                                (fg::abs(y) + where(bounds.of_limit && g > -own_noise,
                                                    own_noise / bounds.give, 0));
      const Lanes beyond = bounds.used * fg::relu(fg::abs(g) - own_noise);
      if (bounds.is_soft()) {
        // A huge price would magnify the least excess, so its multiplier's own size counts too.
        const Lanes room = where(g > 0, bounds.violation.price - y, y + bounds.slack.price);
        gap = gap +
              beyond * (fg::min)(fg::abs(room),
                                 (fg::max)(fg::abs(y), fg::abs(g) / bounds.variance / tolerance));
        continue;
      }
      const Lanes unit = (fg::min)(fg::sqrt(size * bounds.variance), 1.0);
      outside = (fg::max)(outside, bounds.violated(g) - (fg::max)(tolerance * unit, own_noise));
      if (bounds.has_slack()) gap = gap + where(g < 0, beyond * fg::abs(y), 0);
    }
    return {!((fg::max)(outside) > 0), sum(gap), sum(mismatch), sum(rounding)};
  }

  double total(const auto& each) const {
    Lanes sums;
    for (const Bounds& bounds : all()) sums = sums + each(bounds);
    return sum(sums);
  }

  // Adds the soft limits' prices to the cost, and names the hard limit that is violated most.
  void describe(SolveReport& report) const {
    for_each_bound([&](const Bounds& bounds, int lane, int row) {
      const double g = bounds.excess[lane], by = (std::max)(g, -g * bounds.two_sided[lane]);
      if (bounds.is_soft()) {
        report.cost += by * bounds.violation.price[lane];
      } else if (row < L && by > report.violation) {
        report.violation = by, report.limit = row, report.step = bounds.at[lane] / rows;
      }
    });
  }

 private:
  void for_each_bound(const auto& visit) const {
    for (const Bounds& bounds : all()) {
      for (int lane = 0; lane < bounds.count; ++lane) visit(bounds, lane, bounds.at[lane] % rows);
    }
  }

  std::vector<Bounds> blocks_{2 * H * (L + M) / Lanes::width + 3};
  std::size_t used_ = 0;
  Vector<rows> variances_;
};

}  // namespace fg::toolbox::control
