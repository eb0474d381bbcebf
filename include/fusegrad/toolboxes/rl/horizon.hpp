// A short stretch of a traced task as a function of the policy, for Shac.
#pragma once

#include <cstddef>
#include <span>
#include <tuple>
#include <vector>

#include "fusegrad/language/functions/trajectory.hpp"
#include "fusegrad/toolboxes/rl/traced_copies.hpp"

namespace fg::toolbox::rl {

struct HorizonSettings {
  Index steps;
  float discount;
  float deviation;     // of the noise before the actions' tanh
  float reward_unit;   // of the loss
  float value_weight;  // of the critic's output, in units of reward
  float longest;       // episode so far
};

struct Outcome {
  float reward, terminated, truncated = 0, number = 0;
};

// A copy whose episode ends holds its state until the stretch ends too. So the critic is called
// once, on the true last observation, and the loop has no reset in it. It is called after a
// termination too: that has no derivative, and only the critic's slope can lead away from a crash
// or towards a goal. But no policy can move an end that comes at a fixed time, and there the slope
// would only mislead.
template <class Task>
struct HorizonLoss : InTiles {
  using Own = Tracing<Task>;

  // Returns the loss; and for each copy its last state, the critic's output there, and for each
  // step the observation, the reward and whether it terminated.
  constexpr auto operator()(const auto& policy, const auto& critic, const Task& task,
                            const HorizonSettings& k, auto row, auto clock, Noise<> noise) const {
    const auto steps_left = clock[0];
    const auto to_longest = k.longest - clock[1];
    const auto step = [&](const auto& now, auto t) {
      const auto& [state, going, weight, total, unused] = now;
      const auto observation = Own::observe(task, state, noise);
      const auto output = policy.actor(policy.norm(observation));
      const auto action = tanh(output + normal_like(output, noise) * k.deviation);
      const auto [next, reward, terminated] = Own::step(task, state, action, noise);
      return std::tuple(
          where(going, next, state), going && !terminated && t + 1 < steps_left,
          weight * where(going, where(terminated && t + 1 >= to_longest, 0, k.discount), 1),
          total + weight * where(going, reward, 0),
          stop_gradient(concat(observation, reward, terminated)));
    };
    const auto one = lift(noise, Vec<1>{1});
    const auto start = std::tuple(kit::unflatten_state<typename Own::State>(row), one, one, 0 * one,
                                  Vec<observation_size<Task> + 2>{});
    const auto [end, steps] =
        scan_with_trajectory(lift(noise, k.steps), start, step,
                             [](const auto& now, auto /*t*/) { return std::get<4>(now); });
    const auto& [state, going, weight, total, unused] = end;
    const auto value = critic(policy.norm(Own::observe(task, state, noise)));
    const auto loss = -(total + weight * value * k.value_weight) / k.reward_unit / k.steps;
    return std::tuple(loss, kit::flatten_state(state), value, steps);
  }
};

// Copies that are differentiated as they step.
template <class Task>
class DifferentiatedCopies : public TracedCopies<Task> {
 public:
  static constexpr int observations = observation_size<Task>;

  using TracedCopies<Task>::TracedCopies;

  // Of the steps that were really taken, copy after copy. Each copy's last counts as truncated.
  std::vector<Outcome> outcomes;
  std::vector<std::size_t> last_outcomes;  // by copy
  std::vector<float> last_values;

  auto seen() const { return rows(steps_).template columns<0, observations>().select(taken_); }

  // Returns the loss.
  template <class On, class Policy>
  FG_PER_ISA double run(const On& on, Policy& gradient, const Policy& policy, const auto& critic,
                        const HorizonSettings& settings) {
    const std::size_t count = this->size(), length = settings.steps;
    this->make_room(steps_, length);
    this->start(on);
    last_values.resize(count), clock_rows_.clear();
    for (const Clock& clock : this->clocks_) {
      clock_rows_.push_back({static_cast<float>(clock.steps_left(this->time_limit())),
                             static_cast<float>(clock.length)});
    }

    const Rng noise{this->rng_()};
    double loss = 0;
    const auto attempt = [&](const auto& where, std::size_t copies, std::size_t steps) {
      HorizonSettings shorter = settings;
      shorter.steps = static_cast<Index>(steps);
      Rng own = noise;
      loss = fg::value_and_grad_into(
          where, gradient, HorizonLoss<Task>{}, policy, critic, this->task, shorter,
          rows(std::span(this->states_).first(copies)), rows(std::span(clock_rows_).first(copies)),
          own,
          into(rows(std::span(this->next_).first(copies)),
               rows<1>(std::span(last_values).first(copies)),
               series<observations + 2>(std::span(steps_).first(copies * steps), steps)));
      list_outcomes(copies, steps);
      const double norm = clip_grad_norm(gradient, (std::numeric_limits<double>::max)());
      check_finite(&norm, 1, "gradient");
    };
    if (const std::string why = failure_of([&] { attempt(on, count, length); }); !why.empty()) {
      const auto alone = [&](std::size_t copies, std::size_t steps) {
        attempt(kit::on_this_rank(on), copies, steps);
      };
      if (failure_of([&] { alone(count, length); }).empty())
        kit::fail(why);  // It is not the task's.
      const std::size_t copy = first_failing(count, [&](std::size_t n) { alone(n, length); });
      const std::size_t step = first_failing(length, [&](std::size_t n) { alone(copy + 1, n); });
      this->fail(copy, static_cast<double>(step + 1),
                 failure_of([&] { alone(copy + 1, step + 1); }));
    }

    const double limit = this->time_limit();
    for (std::size_t i = 0, copy = 0; i < outcomes.size();
         copy += i++ == last_outcomes[copy] ? 1 : 0)
      this->clocks_[copy].advance(outcomes[i], limit);
    this->go_on(kit::on_this_rank(on));
    return loss;
  }

 private:
  FG_PER_ISA void list_outcomes(std::size_t copies, std::size_t length) {
    outcomes.clear(), last_outcomes.clear(), taken_.clear();
    for (std::size_t copy = 0; copy < copies; ++copy) {
      const std::size_t first = copy * length;
      const std::size_t end = first + static_cast<std::size_t>(std::clamp<double>(
                                          clock_rows_[copy][0], 1, static_cast<double>(length)));
      for (std::size_t i = first; i < end && (i == first || outcomes.back().terminated == 0); ++i) {
        outcomes.push_back({steps_[i][observations], steps_[i][observations + 1]});
        taken_.push_back(i);
      }
      if (!kit::all_finite(steps_[first].data(),
                           (taken_.back() + 1 - first) * (observations + 2))) {
        check_finite(&outcomes.back().reward, 1, "reward");
        kit::fail("its observation or its reward is NaN or infinite");
      }
      check_finite(this->next_[copy].data(), this->next_[copy].size(), "state");
      check_finite(&last_values[copy], 1, "observation");
      outcomes.back().truncated = 1 - outcomes.back().terminated;
      last_outcomes.push_back(outcomes.size() - 1);
    }
  }

  std::vector<Vec<observations + 2>> steps_;
  std::vector<std::size_t> taken_;  // of those
  std::vector<Vec<2>> clock_rows_;  // the steps that an episode has left, and has taken
};

}  // namespace fg::toolbox::rl
