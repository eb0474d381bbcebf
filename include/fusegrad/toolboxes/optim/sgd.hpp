// Stochastic gradient descent with momentum, with PyTorch's options and defaults.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>

#include "fusegrad/language/functions/operators.hpp"
#include "fusegrad/toolboxes/optim/optimizer.hpp"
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

namespace detail {

struct SGDRule {
  using Options = SGDOptions;
  static constexpr int moments = 1;
  static constexpr std::array moment_names{"momentum_buffer"};

  // Every variant is a choice of how much of the gradient and of the velocity to use.
  static std::array<double, 6> coefficients(const Options& options) {
    const auto [lr, momentum, dampening, decay, nesterov, skip] = options;
    check_option("SGD's lr", lr);
    check_option("SGD's momentum", momentum);
    check_option("SGD's dampening", dampening);
    check_option("SGD's weight_decay", decay);
    if (nesterov && (momentum == 0 || dampening != 0)) {
      fail("SGD's nesterov needs a momentum and no dampening, but they are ", momentum, " and ",
           dampening);
    }
    if (momentum == 0) return {decay, 1, 0, lr, 0, 0};
    return {decay, momentum, 1 - dampening, nesterov ? lr : 0, nesterov ? lr * momentum : lr, 1};
  }

  FG_HOST_DEVICE static void at_step(double* k, std::int64_t step) {
    if (step == 1) k[2] = k[5];
  }

  // Steps count from the first with momentum, whose gradient is not dampened.
  static bool starts_moments(const Options& options) { return options.momentum != 0; }

  static bool is_tame(const std::array<double, 6>& k) {
    return k[2] >= -1 && are_tame(k[3] + k[4], k[0], k[1]);
  }

  static constexpr auto update(auto k, auto weight, auto gradient, auto velocity) {
    const auto [decay, keep, gain, gradient_rate, velocity_rate, first_gain] = k;
    const auto g = gradient + decay * weight;
    velocity = keep * velocity + gain * g;
    return std::tuple(weight - (gradient_rate * g + velocity_rate * velocity), velocity);
  }
};

}  // namespace detail

template <class Model>
using SGD = Optimizer<detail::SGDRule, Model>;

}  // namespace fg
