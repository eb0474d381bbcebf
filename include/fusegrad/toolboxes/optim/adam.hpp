// Adam (Kingma and Ba, 2015) and AdamW, with PyTorch's options and defaults.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>
#include <utility>

#include "fusegrad/language/calls/optimizer.hpp"
#include "fusegrad/language/functions/elementwise.hpp"
#include "fusegrad/language/functions/kit.hpp"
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

namespace toolbox {

struct AdamRule {
  using Options = AdamOptions;
  static constexpr int moments = 2;
  static constexpr std::array moment_names{"exp_avg", "exp_avg_sq"};
  // The positions of the coefficients.
  enum : unsigned char { rate, eps, decay, beta1, gain1, beta2, gain2, negligible_mean };

  static std::array<double, 8> coefficients(const Options& options) {
    const auto& betas = options.betas;
    check_option("Adam's lr", options.lr);
    check_option("Adam's betas[0]", betas[0], 1);
    check_option("Adam's betas[1]", betas[1], 1);
    check_option("Adam's eps", options.eps);
    check_option("Adam's weight_decay", options.weight_decay);
    const double negligible = options.eps * (1 - betas[0]) / 16;
    return {options.lr,   options.eps, options.weight_decay, betas[0],
            1 - betas[0], betas[1],    1 - betas[1],         negligible};
  }

  // Both bias corrections are folded into the rate and eps.
  FG_HOST_DEVICE static void at_step(double* k, std::int64_t step) {
    const auto t = static_cast<double>(step);
    const double root = kit::libm::sqrt(1 - kit::libm::pow(k[beta2], t));
    k[rate] = k[rate] * root / (1 - kit::libm::pow(k[beta1], t));
    k[eps] *= root;
  }

  static bool cannot_overflow(const std::array<double, 8>& k) {
    return are_moderate(k[rate], k[decay], 0, k[eps]);
  }

  template <class T>
  FG_HOST_DEVICE static bool underflows(const T* k, T /*gradient*/, const T* moments) {
    return moments[1] < least_normal<T> &&
           (moments[0] > k[negligible_mean] || moments[0] < -k[negligible_mean]);
  }

  static constexpr auto update(auto k, auto weight, auto gradient, auto mean, auto mean_square) {
    const auto g = gradient + k[decay] * weight;
    mean = k[beta1] * mean + k[gain1] * g;
    mean_square = k[beta2] * mean_square + k[gain2] * g * g;
    const auto root = kit::fast_sqrt(mean_square);
    return std::tuple(weight - k[rate] * mean / (root + k[eps]), mean, mean_square);
  }
};

struct AdamWRule : AdamRule {
  using Options = AdamWOptions;

  // Adam's, with the share of a weight that is kept in place of the decay.
  static std::array<double, 8> coefficients(const Options& options) {
    auto all =
        AdamRule::coefficients({options.lr, options.betas, options.eps, options.weight_decay});
    all[decay] = 1 - options.lr * options.weight_decay;
    return all;
  }

  static constexpr auto update(auto k, auto weight, auto gradient, auto mean, auto mean_square) {
    const auto kept = std::exchange(k[decay], 0) * weight;
    return AdamRule::update(k, kept, gradient, mean, mean_square);
  }
};

}  // namespace toolbox

template <class Model>
using Adam = Optimizer<toolbox::AdamRule, Model>;

template <class Model>
using AdamW = Optimizer<toolbox::AdamWRule, Model>;

}  // namespace fg
