// Residuals of very unlike sizes. The normal equations lose the small ones in the rounding of the
// large, wherever both act on the same parameters.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "fusegrad/base/random.hpp"
#include "fusegrad/toolboxes/solve/bounds.hpp"
#include "fusegrad/toolboxes/solve/gauss_newton.hpp"

namespace fg::toolbox {

// Divides each row of the Jacobian by its residual at a point a short, random way off, so that its
// unit cancels. No row is kept, but Cauchy's loss at a tiny scale gives just those weights.
template <class Problem>
class FG_PER_ISA Equilibration {
 public:
  // `equations` is scratch space.
  Equilibration(Problem& problem, const std::vector<Bounds>& bounds, const Vector& x,
                const Vector& start, GaussNewtonModel& equations)
      : problem_(problem), bounds_(bounds), x_(x), sizes_(x), equations_(equations) {
    for (std::size_t i = 0; i < x.size(); ++i) sizes_[i] = std::fabs(x[i]) + std::fabs(start[i]);
  }

  // Whether the equilibrated rows have a higher rank than the plain ones, each by its least pivot.
  // If not, the parameters themselves are redundant.
  bool reveals_more(double plain_pivot, double equilibrated_pivot) {
    step_off(widest);
    if (!linearise({RobustLoss::linear, 1})) return false;
    const std::size_t plain = rank_of(equations_, chosen_, least_damping, plain_pivot);
    scale_ = 1e-60 * std::sqrt(equations_.cost());
    return linearise({RobustLoss::cauchy, scale_}) &&
           rank_of(equations_, chosen_, least_damping, equilibrated_pivot) > plain;
  }

  // A point at which each residual vanishes is a minimum under any weights. Newton's method looks
  // for one, after `reveals_more`, and returns it or nothing.
  Vector common_zero() {
    const double narrowest = std::sqrt(Problem::epsilon), unit = scale_ * scale_ / 2;
    double share = widest, shortest = 1;
    for (int steps = 0, idle = 0; steps < most_steps && idle < most_idle; ++steps) {
      step_off(share);
      if (!linearise({RobustLoss::cauchy, scale_})) break;
      // Each residual counts one `unit` off the point, and as much at it unless it vanishes there.
      const double off_point = equations_.weighted_squares() / 2;
      const bool vanishes = off_point - equations_.gain(off_, x_) < unit / 4;
      const std::vector<double> change = gauss_newton_step(equations_, chosen_, least_damping);
      double moved = 0;
      for (std::size_t k = 0; k < chosen_.size(); ++k) {
        const std::size_t i = chosen_[k];
        const double next = bounds_[i].nearest(off_[i] + change[k]);
        sizes_[i] = (std::max)(sizes_[i] / 4, std::fabs(next));
        if (sizes_[i] > 0) moved = (std::max)(moved, std::fabs(next - x_[i]) / sizes_[i]);
        x_[i] = next;
      }
      if (!(equations_.gain(off_, x_) > off_point / 4)) break;  // They contradict each other.
      if (vanishes && share == narrowest) return x_;
      idle = moved < 0.75 * shortest ? 0 : idle + 1;
      shortest = (std::min)(shortest, moved);
      share = std::clamp(moved / 100, narrowest, widest);
    }
    return {};
  }

 private:
  static constexpr double widest = 1e-2;  // of the way off, as a share of a parameter's size
  static constexpr double least_damping = least_damping_for(Problem::epsilon);
  static constexpr int most_steps = 50, most_idle = 6;

  void step_off(double share) {
    off_ = x_;
    for (const std::size_t i : chosen_) {
      const double move = share * sizes_[i] * rng_.uniform(0.25, 1);
      off_[i] = bounds_[i].nearest(x_[i] + (x_[i] + move <= bounds_[i].upper ? move : -move));
    }
  }

  bool linearise(kit::Weighting weighting) {
    return kit::succeeds([&] {
      problem_.move_to(off_);
      problem_.linearise(equations_, weighting);
      return kit::all_finite(equations_.sums.data(), 1) && equations_.is_finite(bounds_);
    });
  }

  Problem& problem_;
  const std::vector<Bounds>& bounds_;
  Vector x_, sizes_, off_;
  GaussNewtonModel& equations_;
  Indices chosen_ = not_fixed(bounds_);
  double scale_ = 0;
  Rng rng_{1};
};

}  // namespace fg::toolbox
