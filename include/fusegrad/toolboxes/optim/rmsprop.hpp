// RMSprop, with PyTorch's options and defaults.
#pragma once

#include <array>
#include <limits>
#include <tuple>

#include "fusegrad/language/functions/elementwise.hpp"
#include "fusegrad/toolboxes/optim/optimizer.hpp"
#include "fusegrad/toolboxes/optim/options.hpp"

namespace fg {

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool skip_non_finite = false;
};

namespace detail {

struct RMSpropRule {
  using Options = RMSpropOptions;
  static constexpr int moments = 3;
  static constexpr std::array moment_names{"square_avg", "grad_avg", "momentum_buffer"};

  static std::array<double, 7> coefficients(const Options& options) {
    const auto [lr, alpha, eps, decay, momentum, centered, skip] = options;
    check_option("RMSprop's lr", lr);
    check_option("RMSprop's alpha", alpha, 1);
    check_option("RMSprop's eps", eps);
    check_option("RMSprop's weight_decay", decay);
    check_option("RMSprop's momentum", momentum);
    return {lr, alpha, 1 - alpha, eps, decay, momentum, centered ? 1.0 : 0.0};
  }

  static bool is_tame(const std::array<double, 7>& k) { return are_tame(k[0], k[4], k[5], k[3]); }

  template <class T>
  FG_HOST_DEVICE static bool loses_moment(const T* k, T gradient, const T* moments) {
    return moments[0] < least_normal<T> && (16 * gradient > k[3] || 16 * gradient < -k[3]);
  }

  static constexpr auto update(auto k, auto weight, auto gradient, auto mean_square, auto mean,
                               auto velocity) {
    const auto [lr, keep, gain, eps, decay, momentum, centered] = k;
    const auto g = gradient + decay * weight;
    mean_square = keep * mean_square + gain * g * g;
    mean = keep * mean + gain * g;
    // The variance of a steady gradient cancels to 0 or less, but is known only down to rounding.
    constexpr auto rounding = std::numeric_limits<ScalarOf<decltype(weight)>>::epsilon();
    const auto variance = (fg::max)(mean_square - centered * mean * mean, rounding * mean_square);
    velocity = momentum * velocity + g / (elementwise<ops::MomentRoot>(variance) + eps);
    return std::tuple(weight - lr * velocity, mean_square, mean, velocity);
  }
};

}  // namespace detail

template <class Model>
using RMSprop = Optimizer<detail::RMSpropRule, Model>;

}  // namespace fg
