// Short-horizon actor-critic (Xu et al., 2022): the policy learns through the task's equations.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "fusegrad/language/calls/train_step.hpp"
#include "fusegrad/toolboxes/optim/adam.hpp"
#include "fusegrad/toolboxes/rl/advantages.hpp"
#include "fusegrad/toolboxes/rl/horizon.hpp"
#include "fusegrad/toolboxes/rl/learner.hpp"

namespace fg {

struct ShacOptions {
  std::uint64_t seed = 0;
  int copies = 32;
  int horizon = 16;    ///< the steps that a gradient goes back through
  bool critic = true;  ///< whether a learned value stands for the steps after them
  int epochs = 2;      ///< of the critic, after each horizon
  int batch = 256;
  double lr = 3e-3;  ///< at the start; it falls with the root of the updates made
  double discount = 0.99;
  double lambda = 0.95;
  double deviation = 0.4;  ///< of the noise before the actions' tanh; it falls as `lr` does
  Termination termination = Termination::judged;
};

namespace toolbox::rl {

template <class Task, class Actor>
using ShacPolicy = Policy<observation_size<Task>, Actor, Squashed<Task::Actions::size>>;

struct ValueOf : InTiles {
  constexpr auto operator()(const auto& critic, const auto& norm, auto observation) const {
    return critic(norm(observation));
  }
};

struct ValueLoss : InTiles {
  constexpr auto operator()(const auto& critic, const auto& norm, auto observation,
                            auto target) const {
    return square(critic(norm(observation)) - cast<float>(target));
  }
};

}  // namespace toolbox::rl

/// The actor gives the actions before a tanh, and the critic one number.
template <class Task, class Actor = toolbox::rl::DefaultNetwork<Task, ReLU, Task::Actions::size>,
          class Critic = toolbox::rl::DefaultNetwork<Task, ReLU, 1>>
class Shac : public toolbox::rl::Learner<Shac<Task, Actor, Critic>, Task,
                                         toolbox::rl::ShacPolicy<Task, Actor>> {
  static_assert(
      TracedTask<Task> && !Task::Actions::is_discrete,
      "fg: Shac differentiates its task, which must be traced and have continuous actions; "
      "for any other, use fg::Ppo");
  using Base = toolbox::rl::Learner<Shac, Task, toolbox::rl::ShacPolicy<Task, Actor>>;
  friend Base;

 public:
  using Options = ShacOptions;
  using typename Base::Policy;

  Options options;

  Shac()
    requires std::is_default_constructible_v<Task>
      : Shac(Task{}) {}

  explicit Shac(Task task, const Options& initial = {})
      : Shac(std::move(task), Actor{}, Critic{}, initial) {
    toolbox::rl::initialise(latest_.actor, rng_, 0.01);
    toolbox::rl::initialise(critic_, rng_, 0.01);
    this->restart_average();
  }

  /// Starts from these networks as they are.
  Shac(Task task, const Actor& actor, const Critic& critic, const Options& initial = {})
      : options(initial),
        rng_{initial.seed},
        copies_(std::move(task), initial.copies, rng_),
        critic_(critic) {
    using toolbox::rl::outputs_of;
    toolbox::rl::check_networks<outputs_of<Actor, observation_size<Task>>, Task::Actions::size,
                                outputs_of<Critic, observation_size<Task>>>();
    check_options();
    latest_.actor = actor;
    copies_.stagger();
    this->restart_average();
  }

  void list_saved(auto file) {
    Base::list_saved(file);
    file.add("options", options), file.add("rng", rng_), file.add("copies", copies_);
    file.add("latest", latest_), file.add("critic", critic_);
    file.add("actor_adam", actor_adam_), file.add("critic_adam", critic_adam_);
    file.add("value_scale", value_scale_), file.add("crashes", crashes_);
    file.add("reward_unit", reward_unit_), file.add("usual_norm", usual_norm_);
  }

 private:
  auto& latest() { return latest_; }

  void check_options() const {
    using toolbox::rl::check_option;
    toolbox::rl::check_common_options(options, copies_.size());
    check_option("horizon", options.horizon, 1), check_option("lambda", options.lambda, 0, 1);
    check_option("deviation", options.deviation, 0), check_option("epochs", options.epochs, 1);
    check_option("batch", options.batch, 1);
  }

  // The first horizon only shows the units of the observations and the rewards.
  FG_PER_ISA toolbox::rl::Iteration iterate(const auto& on) {
    const toolbox::rl::HorizonSettings settings{
        options.horizon,
        static_cast<float>(options.discount),
        static_cast<float>(options.deviation * decay()),
        reward_unit_,
        static_cast<float>(options.critic ? value_scale_.scale() : 0),
        crashes_.longest};
    const double loss = copies_.run(on, gradient_, latest_, critic_, settings);
    toolbox::rl::Iteration done{std::int64_t{options.copies} * options.horizon,
                                copies_.take_episodes(), loss};
    crashes_.observe(copies_.outcomes);
    if (this->has_started()) {
      if (options.critic) done.critic_loss = update_critic(on);
      update_actor();
      this->average();
    } else {
      find_reward_unit();
    }
    latest_.norm.running.update(copies_.seen());
    if (!this->has_started()) this->restart_average();
    return done;
  }

  void find_reward_unit() {
    values_.clear();
    for (const auto& outcome : copies_.outcomes) values_.push_back(outcome.reward);
    const double deviation = toolbox::rl::Moments(values_).deviation;
    reward_unit_ = deviation > 0 ? static_cast<float>(deviation) : 1;
  }

  // Under noise that stayed, the policy would learn to escape it by saturating its actions.
  double decay() const { return 1 / std::sqrt(1 + static_cast<double>(actor_adam_.steps()) / 100); }

  // Gradients through a simulator have rare large ones among them.
  FG_PER_ISA void update_actor() {
    const double limit = usual_norm_ > 0 ? 1.5 * usual_norm_ : (std::numeric_limits<double>::max)();
    const double norm = (std::min)(clip_grad_norm(gradient_, limit), limit);
    usual_norm_ += (usual_norm_ > 0 ? 0.1 : 1) * (norm - usual_norm_);
    actor_adam_.options.lr = options.lr * decay();
    actor_adam_.step(latest_, gradient_);
  }

  FG_PER_ISA double update_critic(const auto& on) {
    const auto seen = copies_.seen();
    values_.resize(seen.size()), next_values_.resize(seen.size());
    fg::map(kit::on_this_rank(on), toolbox::rl::ValueOf{}, rows<1>(values_), critic_, latest_.norm,
            seen);
    std::copy(values_.begin() + 1, values_.end(), next_values_.begin());
    for (std::size_t copy = 0; copy < copies_.size(); ++copy)
      next_values_[copies_.last_outcomes[copy]] = copies_.last_values[copy];
    value_scale_.estimate(advantages_, copies_.outcomes, seen.size(), values_, next_values_,
                          {options.discount, options.lambda, crashes_, options.termination});

    critic_adam_.options.lr = options.lr * decay();
    double loss = 0;
    Batches batches = toolbox::rl::even_batches(seen.size(), options.batch, rng_);
    while (batches.epoch() < static_cast<std::size_t>(options.epochs)) {
      const auto chosen = batches.next();
      loss = fg::train_step(on, toolbox::rl::ValueLoss{}, critic_, critic_adam_, latest_.norm,
                            seen.select(chosen), rows<1>(values_).select(chosen));
    }
    return loss;
  }

  Rng rng_;
  toolbox::rl::DifferentiatedCopies<Task> copies_;
  Policy latest_, gradient_;
  Critic critic_;
  Adam<Policy> actor_adam_{{.betas = {0.7, 0.95}}};  // as in the paper
  Adam<Critic> critic_adam_{actor_adam_.options};
  toolbox::rl::ValueScale value_scale_;
  CrashPrice crashes_;
  float reward_unit_ = 1;
  double usual_norm_ = 0;  // of the actor's gradient
  std::vector<double> values_, next_values_, advantages_;
};

}  // namespace fg
