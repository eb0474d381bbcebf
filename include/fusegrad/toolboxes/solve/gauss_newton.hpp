// The quadratic model of a least-squares cost at one point, and the linear systems made from it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "fusegrad/language/calls/normal_equations.hpp"
#include "fusegrad/toolboxes/solve/bounds.hpp"
#include "fusegrad/toolboxes/solve/vector.hpp"

namespace fg::toolbox {

struct GaussNewtonModel : kit::NormalEquations {
  double column_norm(std::size_t i) const { return std::sqrt(hessian(i, i)); }
  std::vector<double> column_norms() const {
    std::vector<double> norms;
    for (std::size_t i = 0; i < size; ++i) norms.push_back(column_norm(i));
    return norms;
  }
  void limit_squares(double most) { sums.back() = (std::min)(sums.back(), most); }

  // A fixed parameter's slopes may be anything.
  FG_PER_ISA bool is_finite(const std::vector<Bounds>& bounds) const {
    for (std::size_t i = 0; i < size; ++i) {
      const double own[] = {hessian(i, i), gradient(i)};
      if (!bounds[i].is_fixed() && !kit::all_finite(own, 2)) return false;
    }
    return true;
  }

  double slope_along(const std::vector<double>& change) const {
    double total = 0;
    for (std::size_t i = 0; i < size; ++i) {
      if (change[i] != 0) total += gradient(i) * change[i];
    }
    return total;
  }

  // By how much the model falls from its own point, `here`, to the next.
  double gain(const std::vector<double>& here, const std::vector<double>& next) const {
    double change = 0;
    for (std::size_t i = 0; i < size; ++i) {
      const double move = next[i] - here[i];
      if (move == 0) continue;
      double mean_slope = gradient(i) + hessian(i, i) * move / 2;
      for (std::size_t j = 0; j < i; ++j) {
        if (next[j] != here[j]) mean_slope += hessian(i, j) * (next[j] - here[j]);
      }
      change += mean_slope * move;
    }
    return -change;
  }
};

// The least damping that outweighs the rounding of the curvature, for slopes with this epsilon.
constexpr double least_damping_for(double epsilon) {
  return (std::max)(2e-15, 16 * epsilon * epsilon);
}

// The Cholesky factor of some parameters' curvature, in units of their `scales`, plus `damping`.
class FG_PER_ISA DampedSystem {
 public:
  DampedSystem(const GaussNewtonModel& equations, const Indices& chosen,
               const std::vector<double>& scales, double damping)
      : size_(chosen.size()), lower_(size_ * (size_ + 1) / 2) {
    for (const std::size_t i : chosen) inverse_scales_.push_back(scales[i] > 0 ? 1 / scales[i] : 0);
    // Rounding may leave a singular matrix a little indefinite.
    for (int tries = 0; !factor(equations, chosen, damping); ++tries, damping *= 8) {
      if (tries == 40) kit::fail("the residuals' slopes are not finite, so nothing was fitted");
    }
  }

  void solve(std::vector<double>& x) const {
    for (std::size_t i = 0; i < size_; ++i)
      x[i] = (x[i] * inverse_scales_[i] - kit::inner_product(row(i), x.data(), i)) * row(i)[i];
    for (std::size_t i = size_; i-- > 0;) {
      const double known = x[i] * row(i)[i];
      for (std::size_t j = 0; j < i; ++j) x[j] -= row(i)[j] * known;
      x[i] = known * inverse_scales_[i];
    }
  }

  std::size_t rank(double least_pivot) const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < size_; ++i)
      count += row(i)[i] * row(i)[i] * least_pivot < 1 ? 1 : 0;
    return count;
  }

 private:
  const double* row(std::size_t i) const { return lower_.data() + i * (i + 1) / 2; }

  // The diagonal is kept as its reciprocal.
  bool factor(const GaussNewtonModel& equations, const Indices& chosen, double damping) {
    double* next = lower_.data();
    for (std::size_t i = 0; i < size_; ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        const double rest =
            equations.hessian(chosen[i], chosen[j]) * inverse_scales_[i] * inverse_scales_[j] -
            kit::inner_product(row(i), row(j), j);
        if (j == i && !(rest + damping > damping / 4)) return false;
        *next++ = j < i ? rest * row(j)[j] : 1 / std::sqrt(rest + damping);
      }
    }
    return true;
  }

  std::size_t size_;
  std::vector<double> lower_;
  std::vector<double> inverse_scales_;
};

// How the `chosen` parameters change, in their order, with the least damping.
FG_PER_ISA inline std::vector<double> gauss_newton_step(const GaussNewtonModel& equations,
                                                        const Indices& chosen,
                                                        double least_damping) {
  std::vector<double> change;
  for (const std::size_t i : chosen) change.push_back(-equations.gradient(i));
  DampedSystem(equations, chosen, equations.column_norms(), least_damping).solve(change);
  return change;
}

// How many of them keep more than this share of their curvature, given those before them.
FG_PER_ISA inline std::size_t rank_of(const GaussNewtonModel& equations, const Indices& chosen,
                                      double least_damping, double least_pivot) {
  return DampedSystem(equations, chosen, equations.column_norms(), least_damping).rank(least_pivot);
}

}  // namespace fg::toolbox
