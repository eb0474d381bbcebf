// From rewards and estimated values to advantages, in any units.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "fusegrad/language/functions/kit.hpp"

namespace fg {

/// What a task's terminations mean.
enum class Termination : unsigned char {
  judged,  ///< Each is a crash if its reward is negative, and clearly worse than usual.
  crash,
  end,  ///< Nothing follows it, so the plain sum of rewards is learnt.
};

/// Where rewards are costs, a termination ends the costs, and a learner would seek it. So the cost
/// of a crash goes on for ever. One that has observed nothing charges nothing.
struct CrashPrice {
  float usual = 0;    // the recent mean of the rewards that end no episode
  float worst = 0;    // of those. What lies beyond it is a penalty, and is paid once.
  float longest = 0;  // episode. A task that ends itself at a fixed time has not crashed then.
  float weight = 0;   // of `usual`, in steps

  /// Each step has a `reward`, `terminated` and its `number` in the episode.
  template <class Steps>
  void observe(const Steps& steps) {
    double total = 0, count = 0;
    for (const auto& step : steps) {
      longest = (std::max)(longest, step.number);
      if (step.terminated != 0) continue;
      total += step.reward, ++count;
      worst = (std::min)(worst, step.reward);
    }
    if (count == 0) return;
    weight = (std::min)(weight, memory) + static_cast<float>(count);
    usual += static_cast<float>((total - count * usual) / weight);
  }

  /// The reward of each step after this one, which has terminated.
  float after(const auto& last, Termination meaning = Termination::judged) const {
    const bool is_judged_crash = last.reward < margin * usual && last.number != longest;
    const bool is_crash =
        meaning == Termination::judged ? is_judged_crash : meaning == Termination::crash;
    return is_crash ? std::clamp(last.reward, worst, 0.0F) : 0;
  }

 private:
  static constexpr float memory = 2000;  // steps
  static constexpr float margin = 1.25;
};

struct AdvantageOptions {
  double discount = 0.99;
  double lambda = 0.95;
  CrashPrice crashes{};
  Termination termination = Termination::judged;
};

/// Generalised advantage estimates (Schulman et al., 2016), for runs of `length` steps one after
/// another. Each step has a `reward`, `terminated`, `truncated` and `number`. `values` are of the
/// steps' observations, and `next_values` of those that follow, which a termination makes needless.
template <class Steps>
void estimate_advantages(std::vector<double>& advantages, const Steps& steps, std::size_t length,
                         std::span<const double> values, std::span<const double> next_values,
                         const AdvantageOptions& options = {}) {
  if (values.size() != steps.size() || next_values.size() != steps.size() || length == 0 ||
      steps.size() % length != 0) {
    kit::fail("estimate_advantages needs two values for each step, and whole runs, but got ",
              values.size(), " and ", next_values.size(), " values for ", steps.size(),
              " steps in runs of ", length);
  }
  const double discount = options.discount;
  advantages.resize(steps.size());
  for (std::size_t first = 0; first < steps.size(); first += length) {
    double later = 0;
    for (std::size_t i = first + length; i-- > first;) {
      const auto& step = steps[i];
      double next = next_values[i];
      if (step.terminated != 0) {
        const double cost = options.crashes.after(step, options.termination);
        next = cost == 0 ? 0 : cost / (1 - discount);
      }
      if (step.terminated != 0 || step.truncated != 0) later = 0;
      advantages[i] = later =
          step.reward + discount * next - values[i] + discount * options.lambda * later;
    }
  }
}

namespace toolbox::rl {

struct Moments {
  double mean = 0, deviation = 0;

  explicit Moments(std::span<const double> numbers) {
    const auto count = static_cast<double>(numbers.size());
    for (const double number : numbers) mean += number;
    mean /= count;
    for (const double number : numbers) deviation += (number - mean) * (number - mean);
    deviation = std::sqrt(deviation / count);
  }
};

// A critic learns in standard units: a value is offset + scale * its output.
class ValueScale {
 public:
  double scale() const { return scale_; }
  double rounding() const { return 1e-10 * std::abs(offset_); }

  // `outputs` and `next_outputs` are the critic's. This gives the advantages, and replaces
  // `outputs` by what the critic should learn.
  template <class Steps>
  void estimate(std::vector<double>& advantages, const Steps& steps, std::size_t length,
                std::vector<double>& outputs, std::vector<double>& next_outputs,
                const AdvantageOptions& options) {
    for (auto* values : {&outputs, &next_outputs}) {
      for (double& value : *values) value = offset_ + scale_ * value;
    }
    // Bootstrapping would take hundreds of rollouts to find the values' common level. The one at
    // which the temporal differences have a mean of 0 is known at once.
    estimate_advantages(advantages, steps, length, outputs, next_outputs,
                        {options.discount, 0, options.crashes, options.termination});
    double weight = 0;
    for (const auto& step : steps) weight += step.terminated != 0 ? 1 : 1 - options.discount;
    const double shift = Moments(advantages).mean * static_cast<double>(steps.size()) / weight;
    for (auto* values : {&outputs, &next_outputs}) {
      for (double& value : *values) value += shift;
    }

    estimate_advantages(advantages, steps, length, outputs, next_outputs, options);
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] += advantages[i];
    const Moments targets(outputs);
    const double share = (std::max)(1 / ++rollouts_, least_share);
    offset_ += shift + share * (targets.mean - offset_ - shift);
    scale_ =
        std::sqrt((1 - share) * scale_ * scale_ + share * targets.deviation * targets.deviation);
    for (double& target : outputs) target = scale_ > 0 ? (target - offset_) / scale_ : 0;
  }

  void list_saved(auto file) {
    file.add("offset", offset_), file.add("scale", scale_), file.add("rollouts", rollouts_);
  }

 private:
  static constexpr double least_share = 0.05;  // of a rollout in the running figures

  double offset_ = 0, scale_ = 0;
  double rollouts_ = 0;
};

}  // namespace toolbox::rl
}  // namespace fg
