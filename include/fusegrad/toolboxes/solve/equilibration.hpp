// Residuals of very unlike sizes. The normal equations lose the small ones in the rounding of the
// large, wherever both act on the same parameters.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/random.hpp"
#include "fusegrad/base/robust_loss.hpp"
#include "fusegrad/toolboxes/solve/constraints.hpp"
#include "fusegrad/toolboxes/solve/normal_equations.hpp"

namespace fg::detail {

// Divides each row of the Jacobian by its residual at a point a short, random way off, so that its
// unit cancels. No row is kept, but Cauchy's loss at a tiny scale gives just those weights.
template <class Problem>
class Equilibration {
  using Vector = typename Problem::Vector;
  using T = typename Vector::value_type;

 public:
  // `equations` is scratch space.
  Equilibration(Problem& problem, const std::vector<Limits>& limits, const Vector& x,
                const Vector& start, NormalEquations<T>& equations)
      : problem_(problem), limits_(limits), x_(x), sizes_(x), equations_(equations) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      sizes_[i] = std::fabs(x[i]) + std::fabs(start[i]);
      if (!limits[i].is_fixed()) chosen_.push_back(i);
    }
  }

  // Whether the equilibrated rows have a higher rank than the plain ones, each by its least pivot.
  // If not, the parameters themselves are redundant.
  bool reveals_more(T plain_pivot, T equilibrated_pivot) {
    step_off(widest);
    if (!linearise({RobustLoss::linear, 1})) return false;
    const std::size_t plain = system().rank(plain_pivot);
    scale_ = 1e-60 * std::sqrt(equations_.cost());
    return linearise({RobustLoss::cauchy, scale_}) && system().rank(equilibrated_pivot) > plain;
  }

  // A point at which each residual vanishes is a minimum under any weights. Newton's method looks
  // for one, after `reveals_more`, and returns it or nothing.
  Vector common_zero() {
    const T narrowest = std::sqrt(Problem::epsilon), unit = scale_ * scale_ / 2;
    T share = widest, shortest = 1;
    for (int steps = 0, idle = 0; steps < most_steps && idle < most_idle; ++steps) {
      step_off(share);
      if (!linearise({RobustLoss::cauchy, scale_})) break;
      // Each residual counts one `unit` off the point, and as much at it unless it vanishes there.
      const T off_point = equations_.weighted_squares() / 2;
      const bool vanishes = off_point - equations_.gain(off_, x_) < unit / 4;
      std::vector<T> change;
      for (const std::size_t i : chosen_) change.push_back(-equations_.slope(i));
      system().solve(change);
      T moved = 0;
      for (std::size_t k = 0; k < chosen_.size(); ++k) {
        const std::size_t i = chosen_[k];
        const T next = limits_[i].nearest(off_[i] + change[k]);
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
  static constexpr T widest = 1e-2;  // of the way off, as a share of a parameter's size
  static constexpr int most_steps = 50, most_idle = 6;

  void step_off(T share) {
    off_ = x_;
    for (const std::size_t i : chosen_) {
      const T move = share * sizes_[i] * rng_.uniform(0.25, 1);
      off_[i] = limits_[i].nearest(x_[i] + (x_[i] + move <= limits_[i].upper ? move : -move));
    }
  }

  bool linearise(Weighting weighting) {
    return succeeds([&] {
      problem_.move_to(off_);
      problem_.linearise(equations_, weighting);
      return all_finite(equations_.sums.data(), 1) && equations_.is_finite(limits_);
    });
  }

  DampedSystem<T> system() const {
    return {equations_, chosen_, equations_.column_norms(), least_damping_for(Problem::epsilon)};
  }

  Problem& problem_;
  const std::vector<Limits>& limits_;
  Vector x_, sizes_, off_;
  NormalEquations<T>& equations_;
  std::vector<std::size_t> chosen_;
  T scale_ = 0;
  Rng rng_{1};
};

}  // namespace fg::detail
