// The quadratic model of a least-squares cost at one point, and the linear systems made from it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/table.hpp"
#include "fusegrad/toolboxes/solve/constraints.hpp"

namespace fg::detail {

// What a SquaresProgram writes.
template <class T = double>
struct NormalEquations {
  std::size_t size = 0;
  std::vector<T> sums = std::vector<T>(length(size));

  static std::size_t length(std::size_t size) { return 2 + (size + 1) * (size + 2) / 2; }

  T cost() const { return sums[0]; }
  T residuals() const { return sums[1]; }
  T curvature(std::size_t i, std::size_t j) const {
    return i < j ? curvature(j, i) : sums[2 + i * (i + 1) / 2 + j];
  }
  T slope(std::size_t i) const { return curvature(size, i); }
  T column_norm(std::size_t i) const { return std::sqrt(curvature(i, i)); }
  std::vector<T> column_norms() const {
    std::vector<T> norms;
    for (std::size_t i = 0; i < size; ++i) norms.push_back(column_norm(i));
    return norms;
  }
  T weighted_squares() const { return sums.back(); }
  void limit_squares(T most) { sums.back() = (std::min)(sums.back(), most); }

  // A fixed parameter's slopes may be anything.
  bool is_finite(const std::vector<Limits>& limits) const {
    for (std::size_t i = 0; i < size; ++i) {
      const T own[] = {curvature(i, i), slope(i)};
      if (!limits[i].is_fixed() && !all_finite(own, 2)) return false;
    }
    return true;
  }

  T slope_along(const std::vector<T>& change) const {
    T total = 0;
    for (std::size_t i = 0; i < size; ++i) {
      if (change[i] != 0) total += slope(i) * change[i];
    }
    return total;
  }

  // By how much the model falls from its own point, `here`, to the next.
  T gain(const std::vector<T>& here, const std::vector<T>& next) const {
    T change = 0;
    for (std::size_t i = 0; i < size; ++i) {
      const T move = next[i] - here[i];
      if (move == 0) continue;
      T mean_slope = slope(i) + curvature(i, i) * move / 2;
      for (std::size_t j = 0; j < i; ++j) {
        if (next[j] != here[j]) mean_slope += curvature(i, j) * (next[j] - here[j]);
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
template <class T = double>
class DampedSystem {
 public:
  DampedSystem(const NormalEquations<T>& equations, const std::vector<std::size_t>& chosen,
               const std::vector<T>& scales, T damping)
      : size_(chosen.size()), lower_(size_ * (size_ + 1) / 2) {
    for (const std::size_t i : chosen) inverse_scales_.push_back(scales[i] > 0 ? 1 / scales[i] : 0);
    // Rounding may leave a singular matrix a little indefinite.
    for (int tries = 0; !factor(equations, chosen, damping); ++tries, damping *= 8) {
      if (tries == 40) fail("the residuals' slopes are not finite, so nothing was fitted");
    }
  }

  void solve(std::vector<T>& x) const {
    for (std::size_t i = 0; i < size_; ++i)
      x[i] = (x[i] * inverse_scales_[i] - dot(row(i), x.data(), i)) * row(i)[i];
    for (std::size_t i = size_; i-- > 0;) {
      const T known = x[i] * row(i)[i];
      for (std::size_t j = 0; j < i; ++j) x[j] -= row(i)[j] * known;
      x[i] = known * inverse_scales_[i];
    }
  }

  // How many parameters keep more than this share of their curvature, given those before them.
  std::size_t rank(T least_pivot) const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < size_; ++i)
      count += row(i)[i] * row(i)[i] * least_pivot < 1 ? 1 : 0;
    return count;
  }

 private:
  const T* row(std::size_t i) const { return lower_.data() + i * (i + 1) / 2; }

  static T dot(const T* a, const T* b, std::size_t count) {
    using V = cpu::simd::Lanes<T>;
    constexpr std::size_t lanes = cpu::simd::lane_count<T>;
    V even(0), odd(0);
    std::size_t at = 0;
    for (; at + 2 * lanes <= count; at += 2 * lanes) {
      even = cpu::simd::fma(cpu::simd::load(a + at), cpu::simd::load(b + at), even);
      odd = cpu::simd::fma(cpu::simd::load(a + at + lanes), cpu::simd::load(b + at + lanes), odd);
    }
    const auto both = (even + odd).raw();
    T total = 0;
    for (std::size_t lane = 0; lane < lanes; ++lane) total += both[lane];
    for (; at < count; ++at) total += a[at] * b[at];
    return total;
  }

  // The diagonal is kept as its reciprocal.
  bool factor(const NormalEquations<T>& equations, const std::vector<std::size_t>& chosen,
              T damping) {
    T* next = lower_.data();
    for (std::size_t i = 0; i < size_; ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        const T rest =
            equations.curvature(chosen[i], chosen[j]) * inverse_scales_[i] * inverse_scales_[j] -
            dot(row(i), row(j), j);
        if (j == i && !(rest + damping > damping / 4)) return false;
        *next++ = j < i ? rest * row(j)[j] : 1 / std::sqrt(rest + damping);
      }
    }
    return true;
  }

  std::size_t size_;
  std::vector<T> lower_;
  std::vector<T> inverse_scales_;
};

// Of the `chosen` parameters, and 0 for the rest. One that the residuals do not determine has an
// infinite variance: it shows by depending on a damping at the level of the rounding, `least`.
template <class T>
BasicTable<T> covariance_of(const NormalEquations<T>& equations,
                            const std::vector<std::size_t>& chosen, T least) {
  const std::vector<T> norms = equations.column_norms();
  const DampedSystem<T> system(equations, chosen, norms, least);
  const T freedom = equations.residuals() - static_cast<T>(chosen.size());
  BasicTable<T> covariance(equations.size, equations.size);
  for (std::size_t k = 0; k < chosen.size(); ++k) {
    std::vector<T> column(chosen.size());
    column[k] = 1;
    system.solve(column);
    T by_damping = 0;
    for (std::size_t j = 0; j < chosen.size(); ++j) {
      by_damping += least * (column[j] * norms[chosen[j]]) * (column[j] * norms[chosen[j]]);
      if (freedom > 0)
        covariance(chosen[k], chosen[j]) = column[j] * equations.weighted_squares() / freedom;
    }
    if (freedom <= 0 || by_damping >= column[k] / 100)
      covariance(chosen[k], chosen[k]) = std::numeric_limits<T>::infinity();
  }
  return covariance;
}

}  // namespace fg::detail
