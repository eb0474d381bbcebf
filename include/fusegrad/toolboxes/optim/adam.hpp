// Adam (Kingma and Ba, 2015) and AdamW, with PyTorch's options and defaults.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <tuple>
#include <utility>

#include "fusegrad/language/functions/elementwise.hpp"
#include "fusegrad/toolboxes/optim/optimizer.hpp"
#include "fusegrad/toolboxes/optim/options.hpp"

namespace fg {

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool skip_non_finite = false;
};

/// The decay is applied to the weights, and not added to the gradient.
struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool skip_non_finite = false;
};

namespace detail {

struct AdamRule {
  using Options = AdamOptions;
  static constexpr int moments = 2;
  static constexpr std::array moment_names{"exp_avg", "exp_avg_sq"};

  static std::array<double, 8> coefficients(const Options& options) {
    const auto [beta1, beta2] = options.betas;
    check_option("Adam's lr", options.lr);
    check_option("Adam's betas[0]", beta1, 1);
    check_option("Adam's betas[1]", beta2, 1);
    check_option("Adam's eps", options.eps);
    check_option("Adam's weight_decay", options.weight_decay);
    const double negligible_mean = options.eps * (1 - beta1) / 16;
    return {options.lr, options.eps, options.weight_decay, beta1, 1 - beta1,
            beta2,      1 - beta2,   negligible_mean};
  }

  // Both bias corrections are folded into the rate and eps.
  FG_HOST_DEVICE static void at_step(double* k, std::int64_t step) {
    const auto t = static_cast<double>(step);
    const double root = std::sqrt(1 - std::pow(k[5], t));
    k[0] = k[0] * root / (1 - std::pow(k[3], t));
    k[1] *= root;
  }

  static bool is_tame(const std::array<double, 8>& k) { return are_tame(k[0], k[2], 0, k[1]); }

  template <class T>
  FG_HOST_DEVICE static bool loses_moment(const T* k, T /*gradient*/, const T* moments) {
    return moments[1] < least_normal<T> && (moments[0] > k[7] || moments[0] < -k[7]);
  }

  static constexpr auto update(auto k, auto weight, auto gradient, auto mean, auto mean_square) {
    const auto [rate, eps, decay, beta1, gain1, beta2, gain2, negligible_mean] = k;
    const auto g = gradient + decay * weight;
    mean = beta1 * mean + gain1 * g;
    mean_square = beta2 * mean_square + gain2 * g * g;
    const auto root = elementwise<ops::MomentRoot>(mean_square);
    return std::tuple(weight - rate * mean / (root + eps), mean, mean_square);
  }
};

struct AdamWRule : AdamRule {
  using Options = AdamWOptions;

  // Adam's, with the share of a weight that is kept in place of the decay.
  static std::array<double, 8> coefficients(const Options& options) {
    auto all =
        AdamRule::coefficients({options.lr, options.betas, options.eps, options.weight_decay});
    all[2] = 1 - options.lr * options.weight_decay;
    return all;
  }

  static constexpr auto update(auto k, auto weight, auto gradient, auto mean, auto mean_square) {
    const auto kept = std::exchange(k[2], 0) * weight;
    return AdamRule::update(k, kept, gradient, mean, mean_square);
  }
};

}  // namespace detail

template <class Model>
using Adam = Optimizer<detail::AdamRule, Model>;

template <class Model>
using AdamW = Optimizer<detail::AdamWRule, Model>;

}  // namespace fg
