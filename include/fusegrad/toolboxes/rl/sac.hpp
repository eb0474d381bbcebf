// Soft actor-critic, with a temperature that tunes itself (Haarnoja et al., 2018).
#pragma once

#include <cmath>
#include <cstdint>
#include <tuple>
#include <vector>

#include "fusegrad/language/calls/train_step.hpp"
#include "fusegrad/toolboxes/nn/distributions.hpp"
#include "fusegrad/toolboxes/optim/adam.hpp"
#include "fusegrad/toolboxes/rl/advantages.hpp"
#include "fusegrad/toolboxes/rl/learner.hpp"
#include "fusegrad/toolboxes/rl/replay.hpp"

namespace fg {

struct SacOptions {
  std::uint64_t seed = 0;
  int copies = 4;
  int steps = 8;         ///< of each copy, between updates
  double updates = 0.5;  ///< for each step
  int batch = 64;
  double lr = 2e-3;
  double discount = 0.99;
  double tau = 0.03;  ///< how far the target critics follow, after each update
  int warm_up = 500;  ///< steps before the first update
  int capacity = 250'000;
  Termination termination = Termination::judged;
};

namespace toolbox::rl {

template <class Task, class Actor>
using SacPolicy = Policy<observation_size<Task>, Actor, Squashed<Task::Actions::size>>;

template <class Task, class Actor>
struct SacExplorer {
  static constexpr int actions = Task::Actions::size;

  SacPolicy<Task, Actor> policy;
  Param<1> warmth{-0.6F};

  // It must cross orders of magnitude, so it moves five times as fast as a weight.
  constexpr auto temperature() const { return exp(5 * warmth); }

  FG_FRONT constexpr auto distribution(const auto& features) const {
    const auto output = policy.actor(features);
    return TanhNormal(slice<0, actions>(output),
                      exp(clamp(slice<actions, actions>(output), -10, 2)));
  }

  FG_FRONT constexpr auto operator()(const auto& observation, auto&& noise) const {
    return distribution(policy.norm(observation)).sample(noise);
  }

  // An action, and by how much its entropy exceeds the target. The temperature keeps that at 0 on
  // average, so its bonus makes neither living nor ending an episode look better.
  constexpr auto draw(const auto& features, auto& noise) const {
    const auto [action, log_prob] = distribution(features).rsample_with_log_prob(noise);
    return std::pair(action, actions - sum(log_prob));
  }
};

// Two estimates of an action's value. Trusting the lower curbs over-estimation.
template <class Critic>
struct TwinCritics {
  Critic first, second;

  constexpr auto operator()(const auto& features, const auto& action) const {
    const auto both = concat(features, action);
    return concat(first(both), second(both));
  }
};

// The critics learn values less a common level, in a unit of the rewards' own. That is exact if
// each reward loses `mean`, and a termination all the means that would have followed.
class RewardScale {
 public:
  struct Numbers {
    float mean, at_termination, factor, discount;
  };

  void add(double reward, double terminated) {
    ++count_, rewards_ += reward, squares_ += reward * reward;
    terminations_ += terminated, last_rewards_ += terminated * reward;
  }

  Numbers numbers(double discount) const {
    const double tail = discount / (1 - discount);
    const double mean = rewards_ / (count_ + tail * terminations_);
    const double squares = squares_ - 2 * mean * (rewards_ + tail * last_rewards_) +
                           mean * mean * (count_ + tail * (2 + tail) * terminations_);
    // Values then vary by a few units, which a network reaches soon.
    const double unit = squares > 0 ? std::sqrt(squares / count_ / (1 - discount)) / 3 : 1;
    return {static_cast<float>(mean), static_cast<float>(tail * mean), static_cast<float>(1 / unit),
            static_cast<float>(discount)};
  }

  void list_saved(auto file) {
    file.add("count", count_), file.add("rewards", rewards_), file.add("squares", squares_);
    file.add("terminations", terminations_), file.add("last_rewards", last_rewards_);
  }

 private:
  double count_ = 0, rewards_ = 0, squares_ = 0, terminations_ = 0, last_rewards_ = 0;
};

// Only the first model is differentiated, so the goal is a constant.
struct SacCriticLoss : InTiles {
  constexpr auto operator()(const auto& critics, const auto& targets, const auto& explorer,
                            const RewardScale::Numbers& scale, const auto& step, auto noise) const {
    const auto next = explorer.policy.norm(step.next_observation);
    const auto [action, surplus] = explorer.draw(next, noise);
    const auto later = (fg::min)(targets(next, action)) + explorer.temperature() * surplus;
    const auto reward = step.reward - scale.mean - step.terminated * scale.at_termination;
    const auto goal = reward * scale.factor + (1 - step.terminated) * scale.discount * later;
    return mean(square(critics(explorer.policy.norm(step.observation), step.action) - goal));
  }
};

// The gradient flows through the critics into the actor. The last term tunes the temperature.
struct SacActorLoss : InTiles {
  constexpr auto operator()(const auto& explorer, const auto& critics, const auto& step,
                            auto noise) const {
    const auto features = explorer.policy.norm(step.observation);
    const auto [action, surplus] = explorer.draw(features, noise);
    const auto value = (fg::min)(critics(features, action));
    const auto loss = -value - stop_gradient(explorer.temperature()) * surplus;
    return std::pair(loss + explorer.warmth * stop_gradient(surplus), loss);
  }
};

}  // namespace toolbox::rl

/// The actor gives the actions' means and then the logarithms of their deviations, before a tanh.
/// A critic takes an observation and then an action.
template <class Task,
          class Actor = toolbox::rl::DefaultNetwork<Task, ReLU, 2 * Task::Actions::size>,
          class Critic = toolbox::rl::DefaultNetwork<Task, ReLU, 1, Task::Actions::size>>
class Sac : public toolbox::rl::Learner<Sac<Task, Actor, Critic>, Task,
                                        toolbox::rl::SacPolicy<Task, Actor>> {
  static_assert(!Task::Actions::is_discrete,
                "fg: Sac needs continuous actions; for discrete ones, use fg::Ppo");
  using Base = toolbox::rl::Learner<Sac, Task, toolbox::rl::SacPolicy<Task, Actor>>;
  friend Base;

 public:
  using Options = SacOptions;

  Options options;

  Sac()
    requires std::is_default_constructible_v<Task>
      : Sac(Task{}) {}

  explicit Sac(Task task, const Options& initial = {})
      : Sac(std::move(task), Actor{}, Critic{}, initial) {
    fg::init(explorer_.policy.actor, rng_);
    fg::init(critics_, rng_);
    targets_ = critics_;
    this->restart_average();
  }

  /// Starts from these networks as they are, and from a second critic that is new.
  Sac(Task task, const Actor& actor, const Critic& critic, const Options& initial = {})
      : options(initial),
        rng_{initial.seed},
        copies_(std::move(task), initial.copies, rng_),
        replay_(initial.capacity) {
    using toolbox::rl::outputs_of;
    toolbox::rl::check_networks<outputs_of<Actor, observations>, 2 * actions,
                                outputs_of<Critic, observations + actions>>();
    check_options();
    explorer_.policy.actor = actor;
    critics_ = {critic, critic};
    fg::init(critics_.second, rng_);
    targets_ = critics_;
    copies_.stagger();
    this->restart_average();
  }

  void list_saved(auto file) {
    Base::list_saved(file);
    file.add("options", options), file.add("rng", rng_), file.add("copies", copies_);
    file.add("explorer", explorer_), file.add("critics", critics_), file.add("targets", targets_);
    file.add("actor_adam", actor_adam_), file.add("critic_adam", critic_adam_);
    file.add("replay", replay_), file.add("reward_scale", reward_scale_),
        file.add("crashes", crashes_);
    file.add("updates_due", updates_due_);
  }

 private:
  static constexpr int observations = observation_size<Task>, actions = Task::Actions::size;
  using Explorer = toolbox::rl::SacExplorer<Task, Actor>;
  using Critics = toolbox::rl::TwinCritics<Critic>;

  auto& latest() { return explorer_.policy; }

  void check_options() const {
    using toolbox::rl::check_option;
    toolbox::rl::check_common_options(options, copies_.size());
    check_option("steps", options.steps, 1), check_option("updates", options.updates, 0, 1000);
    check_option("batch", options.batch, 1, 1e7), check_option("tau", options.tau, 0, 1);
    const auto capacity = static_cast<double>(replay_.capacity());
    check_option("capacity", options.capacity, capacity, capacity);
    check_option("capacity", capacity, 1);
    check_option("warm_up", options.warm_up, 0, capacity);
  }

  FG_PER_ISA toolbox::rl::Iteration iterate(const auto& on) {
    copies_.run(on, explorer_, options.steps, transitions_);
    toolbox::rl::Iteration done{std::ssize(transitions_), copies_.take_episodes()};
    remember();
    if (replay_.size() < static_cast<std::size_t>(options.warm_up)) return done;

    actor_adam_.options.lr = critic_adam_.options.lr = options.lr;
    const auto scale = reward_scale_.numbers(options.discount);
    const double more = options.updates * static_cast<double>(done.steps);
    for (updates_due_ = std::fmod(updates_due_, 1) + more; updates_due_ >= 1; --updates_due_) {
      const auto batch = replay_.sample(options.batch, rng_);
      done.critic_loss = fg::train_step(on, toolbox::rl::SacCriticLoss{}, critics_, critic_adam_,
                                        targets_, explorer_, scale, batch, rng_);
      done.actor_loss = fg::train_step(on, toolbox::rl::SacActorLoss{}, explorer_, actor_adam_,
                                       critics_, batch, rng_)
                            .second;
      polyak(targets_, critics_, options.tau);
    }
    this->average();
    return done;
  }

  FG_PER_ISA void remember() {
    explorer_.policy.norm.running.update(rows(transitions_)[&Transition<Task>::observation]);
    crashes_.observe(transitions_);
    const auto tail = static_cast<float>(options.discount / (1 - options.discount));
    for (Transition<Task> step : transitions_) {
      if (step.terminated != 0) step.reward += tail * crashes_.after(step, options.termination);
      reward_scale_.add(step.reward, step.terminated);
      replay_.add(step);
    }
  }

  Rng rng_;
  Copies<Task> copies_;
  Explorer explorer_;
  Critics critics_, targets_;
  Adam<Explorer> actor_adam_;
  Adam<Critics> critic_adam_;
  ReplayBuffer<Transition<Task>> replay_;
  toolbox::rl::RewardScale reward_scale_;
  CrashPrice crashes_;
  double updates_due_ = 0;
  std::vector<Transition<Task>> transitions_;
};

}  // namespace fg
