// What the learners share: the count of steps, the policy that they give, and their reports.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>

#include "fusegrad/language/calls/batches.hpp"
#include "fusegrad/toolboxes/io/log/progress_line.hpp"
#include "fusegrad/toolboxes/io/log/training_log.hpp"
#include "fusegrad/toolboxes/optim/gradients.hpp"
#include "fusegrad/toolboxes/rl/copies.hpp"
#include "fusegrad/toolboxes/rl/policy.hpp"

namespace fg {

/// Where a run stands.
struct Progress {
  std::int64_t steps = 0;
  std::int64_t episodes = 0;  ///< that have ended
  double mean_return = 0;     ///< of the latest ones, which explore
  double mean_length = 0;
  double actor_loss = 0;
  double critic_loss = 0;
  double seconds = 0;  ///< in this call of `learn`
};

namespace toolbox::rl {

inline void check_option(const char* name, double value, double least,
                         double most = (std::numeric_limits<int>::max)()) {
  if (value >= least && value <= most) return;
  kit::fail("the option ", name, " must be from ", least, " to ", most, ", but is ", value);
}

void check_common_options(const auto& options, std::size_t copies) {
  if (static_cast<std::size_t>(options.copies) != copies)
    kit::fail("this run has ", copies, " copies, and cannot change them to ", options.copies);
  check_option("copies", options.copies, 1), check_option("lr", options.lr, 0);
  check_option("discount", options.discount, 0, 0.999999);
}

// Of about that size, and none of them much shorter.
inline Batches even_batches(std::size_t count, std::size_t size, Rng& rng) {
  const std::size_t batches = (std::max)((count + size / 2) / size, std::size_t{1});
  return {count, (count + batches - 1) / batches, rng};
}

// What one rollout and its updates came to.
struct Iteration {
  std::int64_t steps = 0;
  Episodes episodes{};
  double actor_loss = 0, critic_loss = 0;
};

// Self has `copies_`, `check_options()` and `latest()`, the policy that it trains. Its
// `iterate(on)` returns an Iteration, and calls `average`.
template <class Self, class Task, class Result>
class Learner {
 public:
  using Policy = Result;

  /// Called after each rollout and its updates. It returns false to stop.
  std::function<bool(const Progress&)> on_iteration;
  /// Gets the progress whenever episodes have ended, if it has a folder.
  TrainingLog log;
  /// On a terminal.
  bool shows_progress = true;

  /// Goes on for this many steps of the task. It runs whole rollouts, and takes what that adds off
  /// the next call. So a run is the same however it is cut into calls.
  template <kit::ExecutionPolicy On>
  FG_PER_ISA Progress learn(const On& on, std::int64_t steps) {
    if constexpr (check_processor<On>()) {
      if (steps < 0 || steps > most_steps)
        kit::fail("learn takes 0 to 10^15 steps, but got ", steps);
      self().check_options();
      const std::int64_t first = progress_.steps, goal = first + steps;
      const auto start = std::chrono::steady_clock::now();
      const bool reports = kit::is_first_rank(on);
      ProgressLine line(shows_progress && reports);
      progress_.steps = (std::min)(taken_, goal), progress_.seconds = 0;
      while (taken_ < goal) {
        const Iteration done = self().iterate(on);
        note(done, goal);
        progress_.seconds =
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        if (reports && done.episodes.count > 0) write_log();
        line.show(progress_.steps - first, steps, progress_.seconds, [&] { return summary(); });
        if (on_iteration && !on_iteration(progress_)) break;
      }
    }
    return progress_;
  }

  FG_PER_ISA Progress learn(std::int64_t steps) { return learn(kit::CallingThread{}, steps); }

  const Progress& progress() const { return progress_; }

  /// A plain model from a raw observation to the best action.
  const Policy& policy() const { return average_; }

  /// Goes on from that policy, with its normaliser.
  void start_from(const Policy& given) {
    self().latest() = given;
    restart_average();
  }

  /// A black box has been copied, so only a traced task's settings can be changed.
  std::conditional_t<TracedTask<Task>, Task&, const Task&> task() { return self().copies_.task; }

 protected:
  bool has_started() const { return taken_ > 0; }

  // An average over the last part of the run takes the updates' noise out, as a falling learning
  // rate would. But it needs no end to be known.
  FG_PER_ISA void average() {
    polyak(average_, self().latest(), (std::min)(1.0, averaging / ++averaged_));
  }

  void restart_average() { average_ = self().latest(), averaged_ = 0; }

  void list_saved(auto file) {
    file.add("policy", average_);
    file.add("averaged", averaged_);
    file.add("steps", progress_.steps);
    file.add("steps_taken", taken_);
    file.add("episodes", progress_.episodes);
    file.add("mean_return", progress_.mean_return);
    file.add("mean_length", progress_.mean_length);
  }

 private:
  friend Self;
  Learner() = default;

  static constexpr std::int64_t most_steps = 1'000'000'000'000'000;
  static constexpr double averaging = 20;       // It spans about the last twentieth of the run.
  static constexpr double least_episodes = 10;  // in a mean

  Self& self() { return static_cast<Self&>(*this); }

  void note(const Iteration& done, std::int64_t goal) {
    taken_ += done.steps;
    progress_.steps = (std::min)(taken_, goal);
    progress_.actor_loss = done.actor_loss, progress_.critic_loss = done.critic_loss;
    const auto& [count, returns, lengths] = done.episodes;
    if (count == 0) return;
    const double earlier =
        std::clamp(least_episodes - count, 0.0, static_cast<double>(progress_.episodes));
    progress_.mean_return = (earlier * progress_.mean_return + returns) / (earlier + count);
    progress_.mean_length = (earlier * progress_.mean_length + lengths) / (earlier + count);
    progress_.episodes += static_cast<std::int64_t>(count);
  }

  void write_log() {
    log.add(taken_, {{"return", progress_.mean_return},
                     {"length", progress_.mean_length},
                     {"actor_loss", progress_.actor_loss},
                     {"critic_loss", progress_.critic_loss},
                     {"seconds", progress_.seconds}});
  }

  std::string summary() const {
    const std::string steps = kit::message_of(progress_.steps, " steps");
    return progress_.episodes == 0 ? steps
                                   : kit::message_of(steps, ", return ", progress_.mean_return);
  }

  Policy average_;
  double averaged_ = 0;
  Progress progress_;
  std::int64_t taken_ = 0;
};

}  // namespace toolbox::rl
}  // namespace fg
