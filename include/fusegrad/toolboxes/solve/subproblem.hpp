// What the Gauss-Newton model says at one point, within bounds, without another evaluation.
#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

#include "fusegrad/toolboxes/solve/gauss_newton.hpp"
#include "fusegrad/toolboxes/solve/rounding.hpp"

namespace fg::toolbox {

// A parameter is free if it can go downhill, and moving if it is not held as settled either.
struct FG_PER_ISA Subproblem {
  struct Step {
    Vector change;
    double gain = 0;
  };

  Vector x;
  std::vector<Bounds> bounds;
  double epsilon = 0;  // of the parameters' type
  GaussNewtonModel model{{x.size()}};
  SettledParameters settled{x.size()};

  template <class = void>
  Indices free_parameters() const {
    Indices chosen;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!bounds[i].is_active(x[i], model.gradient(i))) chosen.push_back(i);
    }
    return chosen;
  }

  template <class = void>
  Indices moving_parameters() const {
    Indices chosen = free_parameters();
    std::erase_if(chosen, [&](std::size_t i) { return settled.is_held(i); });
    return chosen;
  }

  // A parameter that the step would take past a bound stays there, and the others are solved again.
  template <class = void>
  Vector step(const std::vector<double>& scales, double damping) const {
    Vector next = x;
    Indices chosen = moving_parameters(), stopped;
    while (!chosen.empty()) {
      std::vector<double> change;
      for (const std::size_t i : chosen) {
        change.push_back(-model.gradient(i));
        for (const std::size_t j : stopped) change.back() -= model.hessian(i, j) * (next[j] - x[j]);
      }
      DampedSystem(model, chosen, scales, damping).solve(change);
      const std::size_t count = chosen.size();
      std::size_t kept = 0;
      for (std::size_t k = 0; k < count; ++k) {
        const std::size_t i = chosen[k];
        next[i] = bounds[i].nearest(x[i] + change[k]);
        if (next[i] == x[i] + change[k])
          chosen[kept++] = i;
        else
          stopped.push_back(i);
      }
      chosen.resize(kept == count ? 0 : kept);
    }
    return next;
  }

  // An undamped one. A damped one is also short where the way is still long.
  template <class = void>
  Step full_step() const {
    const Indices chosen = moving_parameters();
    const std::vector<double> change = gauss_newton_step(model, chosen, least_damping_for(epsilon));
    Step full{{std::vector<double>(x.size())}};
    for (std::size_t k = 0; k < chosen.size(); ++k) {
      full.change[chosen[k]] = change[k];
      full.gain -= change[k] * model.gradient(chosen[k]) / 2;
    }
    return full;
  }

  // How far the residuals move when the parameters are rounded.
  double rounding() const {
    double squares = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!settled.is_held(i) && !bounds[i].is_active(x[i], model.gradient(i)))
        squares += model.hessian(i, i) * x[i] * x[i];
    }
    return epsilon * std::sqrt(squares);
  }

  // How far rounding the parameters moves this one's slope.
  double slope_rounding(std::size_t i) const {
    double terms = 0;
    for (std::size_t j = 0; j < x.size(); ++j) {
      if (!bounds[j].is_fixed()) terms += std::fabs(model.hessian(i, j) * x[j]);
    }
    return 4 * epsilon * terms;
  }

  // What moving this parameter alone would gain.
  double own_gain(std::size_t i) const {
    return model.hessian(i, i) > 0 ? model.gradient(i) / model.hessian(i, i) * model.gradient(i) / 2
                                   : 0;
  }

  // With those at a bound, since rounding may be all that keeps them there.
  template <class = void>
  bool is_singular(double least_pivot) const {
    Indices chosen;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!bounds[i].is_fixed() && model.hessian(i, i) > 0) chosen.push_back(i);
    }
    return rank_of(model, chosen, least_damping_for(epsilon), least_pivot) < chosen.size();
  }
};

}  // namespace fg::toolbox
