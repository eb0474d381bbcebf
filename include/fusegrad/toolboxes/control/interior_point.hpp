// A primal-dual interior-point method with Mehrotra's corrector, for a linear-quadratic problem
// whose rows have bounds.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "fusegrad/toolboxes/control/penalty_barrier.hpp"

namespace fg::toolbox::control {

template <class Problem>
class FG_PER_ISA InteriorPoint {
  using Lanes = typename Problem::Lanes;
  using Bounds = BoundBlock<Lanes>;
  using Pair = typename Bounds::Pair;

 public:
  // The sum of the complementary products, and the share of the first residuals that is left.
  double gap = 0, residual = 1;
  double energy = 0;  // what Newton's last step would cost by the curvature alone, twice

  // The barrier's height.
  double height() const { return gap / (std::max)(pairs_, 1); }

  // Starts without a step, from the bounds' multipliers.
  void start(Problem& problem, std::span<Bounds> all, double first_gap) {
    pairs_ = 0;
    for (const Bounds& bounds : all)
      pairs_ += bounds.count * (int{bounds.has_slack()} + int{bounds.is_soft()});
    gap = first_gap, residual = 1;
    for (Bounds& bounds : all) {
      const Lanes excess = bounds.beyond_give();
      for_pairs(bounds, [&](Pair& pair, double side) {
        pair.centre(side * excess, side * bounds.multiplier, bounds.variance, height());
        pair.amount_step = pair.dual_step = Lanes{};
      });
      bounds.predicted = bounds.excess;
    }
    problem.forget_step();
  }

  // One Newton step, which takes the gap no lower than `floor(energy)`. It fails if the problem is
  // not convex.
  bool improve(Problem& problem, std::span<Bounds> all, const auto& floor) {
    weights_ = {};
    for (Bounds& bounds : all) {
      Lanes compliance = bounds.give;
      for_pairs(bounds, [&](Pair& pair, double) { compliance = compliance + pair.compliance(); });
      bounds.weight = 1 / compliance;
      bounds.add_to(weights_.data(), bounds.weight);
    }
    if (!problem.factor(weights_)) return false;

    double share = direct(problem, all, 0, 0);
    Lanes work, bend;
    for (Bounds& bounds : all) {
      work = work + bounds.used * (bounds.multiplier + bounds.multiplier_step) * bounds.change;
      for_pairs(bounds, [&](Pair& pair, double) {
        bend = bend + bounds.used * pair.amount_step * pair.dual_step;
      });
    }
    energy = std::fabs(problem.linear + sum(work));
    if (pairs_ > 0) {
      const double reached = (std::min)(share, 1.0);
      const double left =
          (std::min)(std::fabs(1 - reached + reached * reached * sum(bend) / gap), 1.0);
      const double target =
          std::clamp((std::max)(left * left * left * gap, 0.3 * floor(energy)), 1e-4 * gap, gap);
      // After a step that was blocked at once, the terms of second order are no guide.
      share = direct(problem, all, target / pairs_, (std::min)(1.0, reached / 0.1));
    }

    // It stops short of the boundary, and by more after a short step.
    share = (std::min)(share * (1 - (std::max)(0.1 * (1 - share), 1e-4)), 1.0);
    problem.advance(share);
    Lanes products;
    for (Bounds& bounds : all) {
      bounds.multiplier = bounds.multiplier + share * bounds.multiplier_step;
      bounds.predicted =
          bounds.predicted + share * (bounds.excess + bounds.change - bounds.predicted);
      for_pairs(bounds, [&](Pair& pair, double) {
        products = products + bounds.used * pair.advance(share);
      });
    }
    gap = sum(products), residual *= 1 - share;
    return true;
  }

 private:
  // The excess is the violation less the slack, so those have the sides 1 and -1.
  FG_INLINE static void for_pairs(Bounds& bounds, const auto& visit) {
    if (bounds.has_slack()) visit(bounds.slack, -1);
    if (bounds.is_soft()) visit(bounds.violation, 1);
  }

  // Finds Newton's step towards this product. Returns the share of it that stays inside, up to 2.
  double direct(Problem& problem, std::span<Bounds> all, double product, double trust) {
    pulls_ = {};
    for (Bounds& bounds : all) {
      Lanes offset = bounds.beyond_give();
      for_pairs(bounds, [&](Pair& pair, double side) {
        offset = offset - side * pair.aim(product, trust);
      });
      bounds.offset = offset;
      bounds.add_to(pulls_.data(), bounds.sign * (bounds.multiplier + bounds.weight * offset));
    }
    problem.solve(pulls_, changes_);
    Lanes steepest = filled<Lanes::width>(0.5);
    for (Bounds& bounds : all) {
      bounds.change = bounds.sign * bounds.gather(changes_.data());
      bounds.multiplier_step = bounds.weight * (bounds.offset + bounds.change);
      for_pairs(bounds, [&](Pair& pair, double side) {
        steepest = (fg::max)(steepest, pair.follow(side * bounds.multiplier_step));
      });
    }
    return 1 / (fg::max)(steepest);
  }

  typename Problem::Rows weights_, pulls_, changes_;
  int pairs_ = 0;
};

}  // namespace fg::toolbox::control
