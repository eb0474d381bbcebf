// Learning-rate schedules, with PyTorch's names, options and defaults.
#pragma once

#include <cstdint>
#include <numbers>
#include <type_traits>

#include "fusegrad/language/calls/optimizer.hpp"
#include "fusegrad/language/functions/kit.hpp"
#include "fusegrad/toolboxes/optim/options.hpp"

namespace fg {

/// Sets an optimizer's `lr_change` from a position. It holds no reference to the optimizer.
template <class Curve>
class Schedule {
 public:
  Curve options{};
  std::int64_t position = 0;

  Schedule() = default;
  template <class Optimizer>
  Schedule(Optimizer& optimizer, const Curve& curve) : options(curve) {
    apply(optimizer);
  }

  /// Moves on by one, after an update or an epoch.
  template <class Optimizer>
  void step(Optimizer& optimizer) {
    set(optimizer, position + 1);
    ++position;
  }

  /// Sets the rate for `position`, as after changing that.
  template <class Optimizer>
  void apply(Optimizer& optimizer) const {
    set(optimizer, position);
  }

  void list_saved(auto file) {
    file.add("options", options);
    file.add("position", position);
  }

 private:
  void set(auto& optimizer, std::int64_t at) const {
    optimizer.lr_change = options.at(at);
    if constexpr (requires { optimizer.update_replays(); }) optimizer.update_replays();  // on a GPU
  }
};

namespace toolbox {

inline double checked_length(const char* name, std::int64_t length) {
  if (length < 1) kit::fail(name, " must be at least 1, but is ", length);
  return static_cast<double>(length);
}

template <class F>
struct CalledCurve {
  F factor;

  LrChange at(std::int64_t position) const { return {static_cast<double>(factor(position))}; }

  // A lambda or a function is code, and only a struct has state that can be found.
  void list_saved([[maybe_unused]] auto file) {
    if constexpr (std::is_aggregate_v<F>) file.add("", factor);
  }
};

template <class First, class Second>
struct JoinedCurve {
  First first;
  Second second;
  std::int64_t milestone = 0;

  LrChange at(std::int64_t position) const {
    return position < milestone ? first.at(position) : second.at(position - milestone);
  }

  // A curve need not have a default, without which members cannot be found.
  void list_saved(auto file) {
    file.add("first", first);
    file.add("second", second);
    file.add("milestone", milestone);
  }
};

}  // namespace toolbox

struct StepLROptions {
  std::int64_t step_size = 0;
  double gamma = 0.1;

  LrChange at(std::int64_t position) const {
    toolbox::check_option("StepLR's gamma", gamma);
    const double length = toolbox::checked_length("StepLR's step_size", step_size);
    return {kit::libm::pow(gamma, kit::libm::floor(static_cast<double>(position) / length))};
  }
};

struct ExponentialLROptions {
  double gamma = 1;

  LrChange at(std::int64_t position) const {
    toolbox::check_option("ExponentialLR's gamma", gamma);
    return {kit::libm::pow(gamma, static_cast<double>(position))};
  }
};

struct CosineAnnealingLROptions {
  std::int64_t T_max = 0;  // NOLINT(readability-identifier-naming): PyTorch's name
  double eta_min = 0;

  LrChange at(std::int64_t position) const {
    toolbox::check_option("CosineAnnealingLR's eta_min", eta_min);
    const double length = toolbox::checked_length("CosineAnnealingLR's T_max", T_max);
    const double share =
        (1 + kit::libm::cos(std::numbers::pi * static_cast<double>(position) / length)) / 2;
    return {share, (1 - share) * eta_min};
  }
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  std::int64_t total_iters = 5;

  LrChange at(std::int64_t position) const {
    toolbox::check_option("LinearLR's start_factor", start_factor);
    toolbox::check_option("LinearLR's end_factor", end_factor);
    const double length = toolbox::checked_length("LinearLR's total_iters", total_iters);
    const double elapsed = static_cast<double>(position) / length, done = elapsed < 1 ? elapsed : 1;
    return {(1 - done) * start_factor + done * end_factor};
  }
};

using StepLR = Schedule<StepLROptions>;
using ExponentialLR = Schedule<ExponentialLROptions>;
using CosineAnnealingLR = Schedule<CosineAnnealingLROptions>;
using LinearLR = Schedule<LinearLROptions>;

/// Multiplies the rate by factor(position).
template <class F>
struct LambdaLR : Schedule<toolbox::CalledCurve<F>> {
  LambdaLR() = default;
  template <class Optimizer>
  LambdaLR(Optimizer& optimizer, F factor)
      : Schedule<toolbox::CalledCurve<F>>(optimizer, {factor}) {}
};

/// The first schedule, such as a warm-up, and from `milestone` on the second, from its start.
template <class First, class Second>
struct SequentialLR : Schedule<toolbox::JoinedCurve<First, Second>> {
  SequentialLR() = default;
  template <class Optimizer>
  SequentialLR(Optimizer& optimizer, const Schedule<First>& first, const Schedule<Second>& second,
               std::int64_t milestone)
      : Schedule<toolbox::JoinedCurve<First, Second>>(optimizer,
                                                      {first.options, second.options, milestone}) {}
};

}  // namespace fg
