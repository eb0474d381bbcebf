// Copies of a black box. Each runs its whole rollout on one thread, with noise of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fusegrad/language/calls/rank_kit.hpp"
#include "fusegrad/toolboxes/io/checkpoint/checkpoint.hpp"
#include "fusegrad/toolboxes/rl/episodes.hpp"
#include "fusegrad/toolboxes/rl/task.hpp"

namespace fg::toolbox::rl {

template <class Task>
class BlackBoxCopies : public BasicCopies<Task> {
  using Actions = typename Task::Actions;
  using Observation = Vec<observation_size<Task>>;

 public:
  BlackBoxCopies(Task given, std::size_t count, Rng& rng)
      : BasicCopies<Task>(std::move(given), count, rng) {
    kit::within_memory("the copies of a task", [&] { add_copies(); });
  }

  template <class Policy, class Model>
  FG_PER_ISA void run(const Policy& policy, const Model& model, std::size_t steps,
                      std::vector<Transition<Task>>& transitions) {
    const std::size_t count = this->size();
    this->make_room(transitions, steps);
    add_copies();
    const std::uint64_t key = this->rng_();
    kit::share_out(policy, count, [&](std::size_t first, std::size_t end) {
      for (std::size_t copy = 0; copy < count; ++copy) {
        if (!kit::Saveable<Task> && (copy < first || copy >= end)) in_episode_[copy] = 0;
      }
      fg::parallel_for(kit::on_this_rank(policy), end - first, [&](std::size_t i) {
        run_copy(first + i, model, Rng{key + first + i},
                 {&transitions[(first + i) * steps], steps});
      });
    });
    kit::gather(policy, count, transitions);
    kit::gather(policy, count, this->clocks_);
    if constexpr (kit::Saveable<Task>) {
      kit::gather<true>(policy, count, tasks_);
      kit::gather(policy, count, observations_);
      kit::gather(policy, count, in_episode_);
    }
  }

  // If the task cannot be saved, its copies start new episodes after a load.
  void list_saved(auto file) {
    BasicCopies<Task>::list_saved(file);
    if constexpr (kit::Saveable<Task>) {
      file.add("tasks", tasks_);
      file.add("in_episode", in_episode_);
      add_packed<float>(file, "observations", observations_);
    } else {
      file.add_copy(
          in_episode_, 0, [](auto, int) {}, [](auto, int) { return std::vector<std::uint8_t>{}; });
    }
  }

 private:
  void add_copies() {
    while (tasks_.size() < this->size()) tasks_.push_back(this->task);
    observations_.resize(this->size());
    in_episode_.resize(this->size());
  }

  FG_PER_ISA static auto as_action(const Vec<Actions::width>& action) {
    if constexpr (Actions::is_discrete) {
      if (!(action[0] >= 0 && action[0] < Actions::size))
        kit::fail("its action is ", action[0], ", but there are ", Actions::size, " choices");
      return static_cast<Index>(action[0]);
    } else {
      check_finite(action.data(), action.size(), "action");
      return Vec<Actions::size>(clamp(action, -1, 1));
    }
  }

  FG_PER_ISA static Observation as_observation(const auto& given) {
    static_assert(
        kit::width_of<decltype(given)> == Observation::width,
        "fg: a task's step must give an observation as wide as its reset's, but gives another");
    return cast<float>(concat(given));
  }

  // It works on local variables, as neighbouring copies run on other threads.
  template <class Model>
  FG_PER_ISA void run_copy(std::size_t copy, const Model& model, Rng rng,
                           std::span<Transition<Task>> steps) {
    Task& own = tasks_[copy];
    Clock clock = this->clocks_[copy];
    Observation observation = observations_[copy];
    const double limit = this->time_limit();
    if (in_episode_[copy] == 0) clock.length = clock.total = 0;
    double ahead = 0;
    const std::string failure = failure_of([&] {
      for (Transition<Task>& step : steps) {
        ahead = 0;
        if (clock.length == 0) {
          observation = as_observation(own.reset(rng));
          check_finite(observation.data(), observation.size(), "observation");
        }
        ahead = 1;
        const auto [action, log_prob] = act(model, observation, rng);
        step.observation = observation, step.action = action, step.log_prob = log_prob;
        const auto result = own.step(as_action(step.action), rng);
        step.next_observation = observation = as_observation(result.next);
        step.reward = static_cast<float>(result.reward);
        check_finite(step);
        step.terminated = result.terminated ? 1 : 0;
        step.truncated = clock.advance(step, limit);
      }
    });
    this->clocks_[copy] = clock, observations_[copy] = observation;
    in_episode_[copy] = failure.empty() ? 1 : 0;
    if (!failure.empty()) clock.fail(copy, ahead, failure);
  }

  std::vector<Task> tasks_;
  std::vector<Observation> observations_;
  std::vector<std::uint8_t>
      in_episode_;  // 0 where the task may not be in the state that its clock says
};

}  // namespace fg::toolbox::rl
