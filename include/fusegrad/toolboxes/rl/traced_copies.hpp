// Copies of a traced task. They are the samples of a batch, so a step is fused with the model.
#pragma once

#include <cstddef>
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

#include "fusegrad/language/calls/rank_kit.hpp"
#include "fusegrad/toolboxes/rl/episodes.hpp"
#include "fusegrad/toolboxes/rl/task.hpp"

namespace fg::toolbox::rl {

// A few copies are slow in any case, and a second form of each function would be slow to compile.
struct InTiles {
  static constexpr int least_samples = 8;
};

template <class Task>
class TracedCopies : public BasicCopies<Task> {
  using Own = Tracing<Task>;

 public:
  using Row = Vec<Own::Row::width, kit::ElementOf<typename Own::Row>>;

  TracedCopies(Task given, std::size_t count, Rng& rng)
      : BasicCopies<Task>(std::move(given), count, rng) {}

  // Every rank steps all copies, which is little work beside learning from them.
  template <class Policy, class Model>
  FG_PER_ISA void run(const Policy& policy, const Model& model, std::size_t steps,
                      std::vector<Transition<Task>>& transitions) {
    const auto& on = kit::on_this_rank(policy);
    this->make_room(transitions, steps);
    places_.resize(this->size());
    start(policy);
    for (std::size_t t = 0; t < steps; ++t) {
      for (std::size_t copy = 0; copy < places_.size(); ++copy) places_[copy] = copy * steps + t;
      run_named([](std::size_t copy) { return copy; }, this->size(), 1,
                [&](std::size_t count, Rng noise) {
                  const auto written = rows(transitions).select(std::span(places_).first(count));
                  fg::map(on, Advance{}, std::tuple(written, rows(std::span(next_).first(count))),
                          model, this->task, rows(std::span(states_).first(count)), noise);
                  for (std::size_t copy = 0; copy < count; ++copy) {
                    check_finite(transitions[places_[copy]]);
                    check_finite(next_[copy].data(), Row::width, "state");
                  }
                });
      const double limit = this->time_limit();
      for (std::size_t copy = 0; copy < places_.size(); ++copy) {
        auto& step = transitions[places_[copy]];
        step.truncated = this->clocks_[copy].advance(step, limit);
      }
      go_on(on);
    }
  }

  void list_saved(auto file) {
    BasicCopies<Task>::list_saved(file);
    if constexpr (!std::is_empty_v<Task>) file.add("task", this->task);
    file.add_copy(
        width_, width_, [](auto own, int& copy) { own.add("state_width", copy); },
        [](auto own, int copy) {
          if (copy != Row::width) own.refuse("is of a task with another state");
          return copy;
        });
    add_packed<typename Row::value_type>(file, "states", states_);
  }

 protected:
  template <class Policy>
  FG_PER_ISA void start(const Policy& policy) {
    kit::share_out(policy, this->size(), [](std::size_t, std::size_t) {});  // The ranks agree.
    next_.resize(this->size());
    if (states_.size() == this->size()) return;
    for (Clock& clock : this->clocks_) clock.length = clock.total = 0;
    go_on(kit::on_this_rank(policy));
  }

  // Takes the next states, and resets the copies whose episodes have ended.
  FG_PER_ISA void go_on(const auto& on) {
    places_to_reset_.clear();
    for (std::size_t copy = 0; copy < this->size(); ++copy) {
      if (this->clocks_[copy].length == 0) places_to_reset_.push_back(copy);
    }
    const std::span<const std::size_t> ended = places_to_reset_;
    if (!ended.empty()) {
      run_named([&](std::size_t i) { return ended[i]; }, ended.size(), 0,
                [&](std::size_t count, Rng noise) {
                  fg::map(on, Reset{}, rows(next_).select(ended.first(count)), this->task, noise);
                  for (const std::size_t copy : ended.first(count))
                    check_finite(next_[copy].data(), Row::width, "state");
                });
    }
    states_.swap(next_);
    next_.resize(this->size());
  }

  // After a failure, all copies start again.
  [[noreturn]] void fail(std::size_t copy, double ahead, const std::string& why) {
    states_.clear();
    this->clocks_[copy].fail(copy, ahead, why);
  }

  std::vector<Row> states_, next_;

 private:
  struct Reset : InTiles {
    constexpr auto operator()(const Task& task, Noise<> noise) const {
      return kit::flatten_state(kit::traced_state<typename Own::State>(noise, task.reset(noise)));
    }
  };

  struct Advance : InTiles {
    constexpr auto operator()(const auto& model, const Task& task, auto row, Noise<> noise) const {
      const auto state = kit::unflatten_state<typename Own::State>(row);
      const auto observation = Own::observe(task, state, noise);
      const auto [action, log_prob] = act(model, observation, noise);
      const auto [next, reward, terminated] = Own::step(task, state, action, noise);
      return std::tuple(observation, action, log_prob, reward, terminated, 0, 0,
                        Own::observe(task, next, noise), kit::flatten_state(next));
    }
  };

  // attempt(n, noise) runs the first n of `count` samples.
  void run_named(auto copy_of, std::size_t count, double ahead, auto attempt) {
    const Rng noise{this->rng_()};
    const auto first = [&](std::size_t n) { attempt(n, noise); };
    if (failure_of([&] { first(count); }).empty()) return;
    const std::size_t sample = first_failing(count, first);
    fail(copy_of(sample), ahead, failure_of([&] { first(sample + 1); }));
  }

  int width_ = Row::width;
  std::vector<std::size_t> places_, places_to_reset_;
};

}  // namespace fg::toolbox::rl
