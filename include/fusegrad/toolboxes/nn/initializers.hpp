// Random starting values for parameters, with PyTorch's formulas and defaults.
#pragma once

#include <cstddef>
#include <type_traits>
#include <vector>

#include "fusegrad/base/compiled.hpp"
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

namespace toolbox {

// These serve arrays of any size, and so are compiled once.

template <class T>
[[gnu::noinline]] constexpr void draw_uniform(T* values, std::size_t count, Rng& rng,
                                              double bound) {
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>(rng.uniform(-bound, bound));
}

template <class T>
[[gnu::noinline]] void draw_normal(T* values, std::size_t count, Rng& rng, double deviation) {
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>(rng.normal(0, deviation));
}

// Draws `count` orthonormal vectors, one after another, by Gram-Schmidt.
FG_FUNC std::vector<double> draw_orthonormal(int count, int length, Rng& rng);

#if !defined(FG_COMPILED) || defined(FG_SRC_CORE)
FG_FUNC std::vector<double> draw_orthonormal(int count, int length, Rng& rng) {
  std::vector<double> basis(static_cast<std::size_t>(count) * length);
  for (int k = 0; k < count; ++k) {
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
    for (int i = 0; i < length; ++i) own[i] /= size;
  }
  return basis;
}
#endif

}  // namespace toolbox

/// Uniform within ±bound.
template <class Array>
constexpr void fill_uniform(Array& array, Rng& rng, double bound = 1) {
  toolbox::draw_uniform(array.values, Array::width, rng, bound);
}

template <class Array>
void fill_normal(Array& array, Rng& rng, double deviation = 1) {
  toolbox::draw_normal(array.values, Array::width, rng, deviation);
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
  const std::vector<double> basis = toolbox::draw_orthonormal(weight.width / length, length, rng);
  for (int at = 0; at < weight.width; ++at) {
    const int k = at / length, i = at % length;
    (wide ? weight(k, i) : weight(i, k)) = static_cast<T>(gain * basis[at]);
  }
}

}  // namespace fg
