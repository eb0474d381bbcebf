// Stochastic gradient descent with momentum, with PyTorch's options and defaults.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>

#include "fusegrad/language/calls/optimizer.hpp"
#include "fusegrad/language/functions/operators.hpp"
#include "fusegrad/toolboxes/optim/options.hpp"

namespace fg {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool skip_non_finite = false;
};

namespace toolbox {

struct SGDRule {
  using Options = SGDOptions;
  static constexpr int moments = 1;
  static constexpr std::array moment_names{"momentum_buffer"};
  // The positions of the coefficients.
  enum : unsigned char { decay, keep, gain, gradient_rate, velocity_rate, first_gain };

  // Every variant is a choice of how much of the gradient and of the velocity to use.
  static std::array<double, 6> coefficients(const Options& options) {
    const auto [lr, momentum, dampening, weight_decay, nesterov, skip] = options;
    check_option("SGD's lr", lr);
    check_option("SGD's momentum", momentum);
    check_option("SGD's dampening", dampening);
    check_option("SGD's weight_decay", weight_decay);
    if (nesterov && (momentum == 0 || dampening != 0)) {
      kit::fail("SGD's nesterov needs a momentum and no dampening, but they are ", momentum,
                " and ", dampening);
    }
    if (momentum == 0) return {weight_decay, 1, 0, lr, 0, 0};
    return {
        weight_decay, momentum, 1 - dampening, nesterov ? lr : 0, nesterov ? lr * momentum : lr, 1};
  }

  FG_HOST_DEVICE static void at_step(double* k, std::int64_t step) {
    if (step == 1) k[gain] = k[first_gain];
  }

  // Steps count from the first with momentum, whose gradient is not dampened.
  static bool starts_counting(const Options& options) { return options.momentum != 0; }

  static bool cannot_overflow(const std::array<double, 6>& k) {
    return k[gain] >= -1 && are_moderate(k[gradient_rate] + k[velocity_rate], k[decay], k[keep]);
  }

  static constexpr auto update(auto k, auto weight, auto gradient, auto velocity) {
    const auto g = gradient + k[decay] * weight;
    velocity = k[keep] * velocity + k[gain] * g;
    return std::tuple(weight - (k[gradient_rate] * g + k[velocity_rate] * velocity), velocity);
  }
};

}  // namespace toolbox

template <class Model>
using SGD = Optimizer<toolbox::SGDRule, Model>;

}  // namespace fg
