// RMSprop, with PyTorch's options and defaults.
#pragma once

#include <array>
#include <limits>
#include <tuple>

#include "fusegrad/language/calls/optimizer.hpp"
#include "fusegrad/language/functions/elementwise.hpp"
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

namespace toolbox {

struct RMSpropRule {
  using Options = RMSpropOptions;
  static constexpr int moments = 3;
  static constexpr std::array moment_names{"square_avg", "grad_avg", "momentum_buffer"};
  // The positions of the coefficients.
  enum : unsigned char { rate, keep, gain, eps, decay, momentum, centered };

  static std::array<double, 7> coefficients(const Options& options) {
    check_option("RMSprop's lr", options.lr);
    check_option("RMSprop's alpha", options.alpha, 1);
    check_option("RMSprop's eps", options.eps);
    check_option("RMSprop's weight_decay", options.weight_decay);
    check_option("RMSprop's momentum", options.momentum);
    return {options.lr,           options.alpha,    1 - options.alpha,           options.eps,
            options.weight_decay, options.momentum, options.centered ? 1.0 : 0.0};
  }

  static bool cannot_overflow(const std::array<double, 7>& k) {
    return are_moderate(k[rate], k[decay], k[momentum], k[eps]);
  }

  template <class T>
  FG_HOST_DEVICE static bool underflows(const T* k, T gradient, const T* moments) {
    return moments[0] < least_normal<T> && (16 * gradient > k[eps] || 16 * gradient < -k[eps]);
  }

  static constexpr auto update(auto k, auto weight, auto gradient, auto mean_square, auto mean,
                               auto velocity) {
    const auto g = gradient + k[decay] * weight;
    mean_square = k[keep] * mean_square + k[gain] * g * g;
    mean = k[keep] * mean + k[gain] * g;
    // The variance of a steady gradient cancels to 0 or less, but is known only down to rounding.
    constexpr auto rounding = std::numeric_limits<kit::ElementOf<decltype(weight)>>::epsilon();
    const auto variance =
        (fg::max)(mean_square - k[centered] * mean * mean, rounding * mean_square);
    velocity = k[momentum] * velocity + g / (kit::fast_sqrt(variance) + k[eps]);
    return std::tuple(weight - k[rate] * velocity, mean_square, mean, velocity);
  }
};

}  // namespace toolbox

template <class Model>
using RMSprop = Optimizer<toolbox::RMSpropRule, Model>;

}  // namespace fg
