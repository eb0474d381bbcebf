// Random starting values for parameters, with PyTorch's formulas and defaults.
#pragma once

#include <type_traits>
#include <vector>

#include "fusegrad/language/functions/kit.hpp"

namespace fg {
namespace kit {

/// A layer's `weight`, or a matrix itself.
template <class Target>
constexpr auto& weight_of(Target& target) {
  if constexpr (requires { target.weight; }) {
    return target.weight;
  } else {
    return target;
  }
}

/// The mean of its fan-in and its fan-out.
template <class Target>
double mean_fan(Target& target) {
  int taps = 1;
  if constexpr (requires { Target::kernel_size; }) taps = Target::kernel_size;
  return (weight_of(target).cols() + weight_of(target).rows() * taps) / 2.0;
}

}  // namespace kit

/// Uniform within ±bound.
template <class Array>
constexpr void fill_uniform(Array& array, Rng& rng, double bound = 1) {
  for (auto& element : array.values)
    element = static_cast<typename Array::value_type>(rng.uniform(-bound, bound));
}

template <class Array>
void fill_normal(Array& array, Rng& rng, double deviation = 1) {
  for (auto& element : array.values)
    element = static_cast<typename Array::value_type>(rng.normal(0, deviation));
}

// Each of the rest takes a matrix, or a layer whose `weight` it sets.

template <class Target>
void xavier_uniform(Target& target, Rng& rng, double gain = 1) {
  fill_uniform(kit::weight_of(target), rng, gain * kit::libm::sqrt(3 / kit::mean_fan(target)));
}

template <class Target>
void xavier_normal(Target& target, Rng& rng, double gain = 1) {
  fill_normal(kit::weight_of(target), rng, gain / kit::libm::sqrt(kit::mean_fan(target)));
}

/// By the fan-in, for a leaky ReLU of this slope.
template <class Target>
void kaiming_uniform(Target& target, Rng& rng, double negative_slope = 0) {
  auto& weight = kit::weight_of(target);
  fill_uniform(weight, rng,
               kit::libm::sqrt(3.0) *
                   kit::libm::sqrt(2 / (1 + negative_slope * negative_slope) / weight.cols()));
}

template <class Target>
void kaiming_normal(Target& target, Rng& rng, double negative_slope = 0) {
  auto& weight = kit::weight_of(target);
  fill_normal(weight, rng,
              kit::libm::sqrt(2 / (1 + negative_slope * negative_slope) / weight.cols()));
}

/// Orthonormal rows or columns, whichever are fewer, times `gain`.
template <class Target>
void orthogonal(Target& target, Rng& rng, double gain = 1) {
  auto& weight = kit::weight_of(target);
  using T = typename std::remove_cvref_t<decltype(weight)>::value_type;
  const bool wide = weight.rows() < weight.cols();
  const int length = weight.rows() > weight.cols() ? weight.rows() : weight.cols();
  std::vector<double> basis(weight.size());
  for (int k = 0; k * length < weight.width; ++k) {
    double* own = basis.data() + k * length;
    const auto dot_own = [&](const double* other) {
      double total = 0;
      for (int i = 0; i < length; ++i) total += own[i] * other[i];
      return total;
    };
    for (int i = 0; i < length; ++i) own[i] = rng.normal();
    for (int earlier = 0; earlier < 2 * k; ++earlier) {  // Twice, to remove what rounding leaves.
      const double* other = basis.data() + earlier % k * length;
      const double along = dot_own(other);
      for (int i = 0; i < length; ++i) own[i] -= along * other[i];
    }
    const double size = kit::libm::sqrt(dot_own(own));
    for (int i = 0; i < length; ++i) {
      own[i] /= size;
      (wide ? weight(k, i) : weight(i, k)) = static_cast<T>(gain * own[i]);
    }
  }
}

}  // namespace fg
