// Proximal policy optimisation (Schulman et al., 2017).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <tuple>
#include <vector>

#include "fusegrad/language/calls/train_step.hpp"
#include "fusegrad/toolboxes/nn/distributions.hpp"
#include "fusegrad/toolboxes/optim/adam.hpp"
#include "fusegrad/toolboxes/rl/advantages.hpp"
#include "fusegrad/toolboxes/rl/learner.hpp"

namespace fg {

struct PpoOptions {
  std::uint64_t seed = 0;
  int copies = 16;
  int steps = 128;  ///< of each copy, in a rollout
  int epochs = 8;
  int batch = 256;
  double lr = 1e-3;
  double discount = 0.99;
  double lambda = 0.95;
  double clip = 0.2;
  double target_kl = 0.02;  ///< The rate falls while a rollout's updates change the policy by more.
  double entropy = 0;       ///< the weight of its bonus
  double deviation = 0.6;   ///< of continuous actions, at the start
  Termination termination = Termination::judged;
};

namespace toolbox::rl {

template <class Actions>
struct MostLikely {
  FG_FRONT constexpr auto operator()(const auto& output) const {
    if constexpr (Actions::is_discrete) {
      return argmax(output);
    } else {
      return clamp(output, -1, 1);
    }
  }
};

template <class Task, class Actor>
using PpoPolicy = Policy<observation_size<Task>, Actor, MostLikely<typename Task::Actions>>;

// The policy while it explores.
template <class Task, class Actor>
struct PpoExplorer {
  using Actions = typename Task::Actions;

  PpoPolicy<Task, Actor> policy;
  std::conditional_t<Actions::is_discrete, std::tuple<>, Param<Actions::size>> log_deviation;

  FG_FRONT constexpr auto distribution(const auto& features) const {
    if constexpr (Actions::is_discrete) {
      return Categorical(policy.actor(features));
    } else {
      return Normal(policy.actor(features), exp(log_deviation));
    }
  }

  FG_FRONT constexpr auto operator()(const auto& observation, auto&& noise) const {
    const auto choices = distribution(policy.norm(observation));
    const auto action = choices.sample(noise);
    return std::pair(action, sum(choices.log_prob(action)));
  }
};

// What the loss reads of a step. Its observation is normalised already, as it was in the rollout.
template <class Features, class Action, class Number>
struct PpoSample {
  Features features;
  Action action;
  Number log_prob, advantage, target;
};

struct PpoLoss : InTiles {
  constexpr auto operator()(const auto& both, const auto& sample, auto clip, auto entropy) const {
    const auto& [explorer, critic] = both;
    const auto choices = explorer.distribution(sample.features);
    const auto log_ratio = sum(choices.log_prob(sample.action)) - sample.log_prob;
    const auto ratio = exp((fg::min)(log_ratio, most_log_ratio));
    const auto gain =
        (fg::min)(ratio * sample.advantage, clamp(ratio, 1 - clip, 1 + clip) * sample.advantage);
    const auto error = square(critic(sample.features) - sample.target);
    return std::tuple(0.5 * error - gain - entropy * sum(choices.entropy()), -gain, error,
                      ratio - 1 - log_ratio);
  }

  static constexpr double most_log_ratio = 10;  // It cannot overflow then.
};

struct Assess : InTiles {
  constexpr auto operator()(const auto& norm, const auto& critic, auto observation) const {
    const auto features = norm(observation);
    return std::pair(features, critic(features));
  }
};

// For train_step: an optimizer that clips the gradient first.
template <class Optimizer>
struct Clipped {
  Optimizer inner;
  double max_norm = 0.5;

  FG_PER_ISA void step(auto&& model, auto& gradient) {
    clip_grad_norm(gradient, max_norm);
    inner.step(model, gradient);
  }
};

}  // namespace toolbox::rl

/// The actor gives the mean of each action or the logits of the choices, and the critic one number.
template <class Task, class Actor = toolbox::rl::DefaultNetwork<Task, Tanh, Task::Actions::size>,
          class Critic = toolbox::rl::DefaultNetwork<Task, Tanh, 1>>
class Ppo : public toolbox::rl::Learner<Ppo<Task, Actor, Critic>, Task,
                                        toolbox::rl::PpoPolicy<Task, Actor>> {
  using Base = toolbox::rl::Learner<Ppo, Task, toolbox::rl::PpoPolicy<Task, Actor>>;
  friend Base;

 public:
  using Options = PpoOptions;

  Options options;

  Ppo()
    requires std::is_default_constructible_v<Task>
      : Ppo(Task{}) {}

  explicit Ppo(Task task, const Options& initial = {})
      : Ppo(std::move(task), Actor{}, Critic{}, initial) {
    toolbox::rl::initialise(explorer_.policy.actor, rng_, 0.01);
    toolbox::rl::initialise(critic_, rng_, 1);
    this->restart_average();
  }

  /// Starts from these networks as they are.
  Ppo(Task task, const Actor& actor, const Critic& critic, const Options& initial = {})
      : options(initial),
        rng_{initial.seed},
        copies_(std::move(task), initial.copies, rng_),
        critic_(critic) {
    using toolbox::rl::outputs_of;
    toolbox::rl::check_networks<outputs_of<Actor, observations>, Actions::size,
                                outputs_of<Critic, observations>>();
    check_options();
    explorer_.policy.actor = actor;
    if constexpr (!Actions::is_discrete) {
      for (float& element : explorer_.log_deviation)
        element = static_cast<float>(std::log(options.deviation));
    }
    copies_.stagger();
    this->restart_average();
  }

  void list_saved(auto file) {
    Base::list_saved(file);
    file.add("options", options), file.add("rng", rng_), file.add("copies", copies_);
    file.add("explorer", explorer_), file.add("critic", critic_), file.add("adam", adam_.inner);
    file.add("value_scale", value_scale_), file.add("crashes", crashes_);
    file.add("lr_factor", lr_factor_);
  }

 private:
  using Actions = typename Task::Actions;
  static constexpr int observations = observation_size<Task>;
  using Explorer = toolbox::rl::PpoExplorer<Task, Actor>;
  using Sample = toolbox::rl::PpoSample<Vec<observations>, Vec<Actions::width>, float>;

  auto& latest() { return explorer_.policy; }

  void check_options() const {
    using toolbox::rl::check_option;
    toolbox::rl::check_common_options(options, copies_.size());
    check_option("steps", options.steps, 1), check_option("epochs", options.epochs, 1);
    check_option("batch", options.batch, 1), check_option("lambda", options.lambda, 0, 1);
    check_option("clip", options.clip, 1e-6), check_option("entropy", options.entropy, 0);
    check_option("deviation", options.deviation, 1e-6),
        check_option("target_kl", options.target_kl, 1e-6);
  }

  // The first rollout only shows the normaliser what to expect. Later, it changes after the
  // updates.
  FG_PER_ISA toolbox::rl::Iteration iterate(const auto& on) {
    copies_.run(on, explorer_, options.steps, transitions_);
    toolbox::rl::Iteration done{std::ssize(transitions_), copies_.take_episodes()};
    if (this->has_started()) {
      make_samples(kit::on_this_rank(on));
      update(on, done);
      this->average();
    }
    explorer_.policy.norm.running.update(rows(transitions_)[&Transition<Task>::observation]);
    if (!this->has_started()) this->restart_average();
    return done;
  }

  FG_PER_ISA void assess(const auto& on, std::vector<Sample>& samples, const auto& seen) const {
    samples.resize(seen.size());
    const auto all = rows(samples);
    fg::map(on, toolbox::rl::Assess{}, std::pair(all[&Sample::features], all[&Sample::target]),
            explorer_.policy.norm, critic_, seen);
  }

  FG_PER_ISA void make_samples(const auto& on) {
    const std::size_t count = transitions_.size(), length = options.steps;
    // A step's next observation is the next step's, unless its episode or its rollout is cut there.
    cuts_.clear();
    for (std::size_t end = length; end <= count; end += length) {
      for (std::size_t i = end - length; i < end; ++i) {
        if (transitions_[i].truncated != 0 || i + 1 == end) cuts_.push_back(i);
      }
    }
    const auto all = rows(transitions_);
    assess(on, samples_, all[&Transition<Task>::observation]);
    assess(on, after_cuts_, all[&Transition<Task>::next_observation].select(cuts_));
    values_.resize(count), next_values_.resize(count);
    for (std::size_t i = 0; i < count; ++i) values_[i] = samples_[i].target;
    std::copy(values_.begin() + 1, values_.end(), next_values_.begin());
    for (std::size_t i = 0; i < cuts_.size(); ++i) next_values_[cuts_[i]] = after_cuts_[i].target;

    crashes_.observe(transitions_);
    value_scale_.estimate(advantages_, transitions_, length, values_, next_values_,
                          {options.discount, options.lambda, crashes_, options.termination});
    const toolbox::rl::Moments moments(advantages_);
    // Until a reward differs from the rest, as a rare goal's does, the advantages are only
    // rounding.
    const double factor = moments.deviation > value_scale_.rounding() ? 1 / moments.deviation : 0;
    for (std::size_t i = 0; i < count; ++i) {
      Sample& sample = samples_[i];
      sample.action = transitions_[i].action, sample.log_prob = transitions_[i].log_prob;
      sample.advantage = static_cast<float>((advantages_[i] - moments.mean) * factor);
      sample.target = static_cast<float>(values_[i]);
    }
  }

  FG_PER_ISA void update(const auto& on, toolbox::rl::Iteration& done) {
    adam_.inner.options.lr = options.lr * lr_factor_;
    Batches batches = toolbox::rl::even_batches(samples_.size(), options.batch, rng_);
    const auto per_epoch = static_cast<double>(batches.per_epoch());
    double divergence = 0;
    for (int epoch = 0; epoch < options.epochs; ++epoch) {
      done.actor_loss = done.critic_loss = divergence = 0;
      for (std::size_t i = 0; i < batches.per_epoch(); ++i) {
        const auto [loss, actor_loss, critic_loss, change] =
            fg::train_step(on, toolbox::rl::PpoLoss{}, std::tie(explorer_, critic_), adam_,
                           rows(samples_).select(batches.next()), options.clip, options.entropy);
        done.actor_loss += actor_loss / per_epoch, done.critic_loss += critic_loss / per_epoch;
        divergence += change / per_epoch;
      }
    }
    adapt_rate(divergence);
  }

  // A policy with little noise is changed much by a small step, so the rate follows that change.
  void adapt_rate(double divergence) {
    const double wanted = std::pow(options.target_kl / (std::abs(divergence) + 1e-12), 0.25);
    lr_factor_ = std::clamp(lr_factor_ * std::clamp(wanted, 0.5, 1.2), 1e-3, 1.0);
  }

  Rng rng_;
  Copies<Task> copies_;
  Explorer explorer_;
  Critic critic_;
  toolbox::rl::Clipped<Adam<std::tuple<Explorer, Critic>>> adam_{{{.eps = 1e-5}}};
  toolbox::rl::ValueScale value_scale_;
  CrashPrice crashes_;
  double lr_factor_ = 1;

  // Of one rollout.
  std::vector<Transition<Task>> transitions_;
  std::vector<Sample> samples_, after_cuts_;
  std::vector<std::size_t> cuts_;
  std::vector<double> values_, next_values_, advantages_;
};

}  // namespace fg
