// Steps many copies of a task of either kind, and judges a policy on them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "fusegrad/toolboxes/rl/black_box_copies.hpp"
#include "fusegrad/toolboxes/rl/traced_copies.hpp"

namespace fg {
namespace toolbox::rl {

template <class Task>
using CopiesOf = std::conditional_t<TracedTask<Task>, TracedCopies<Task>, BlackBoxCopies<Task>>;

template <class Policy>
constexpr bool check_processor() {
  static_assert(!kit::runs_on_gpu<Policy>,
                "fg: reinforcement learning runs on the processor, on threads or on ranks, but got "
                "a GPU");
  return !kit::runs_on_gpu<Policy>;
}

}  // namespace toolbox::rl

/// Copies of a task. Each starts at a reset of its own, and again whenever its episode ends.
template <class Task>
class Copies : public toolbox::rl::CopiesOf<Task> {
  using Base = toolbox::rl::CopiesOf<Task>;

 public:
  Copies(Task given, std::size_t count, Rng& rng) : Base(std::move(given), count, rng) {}

  /// Each copy takes `steps` steps, and step t of copy i goes to transitions[i * steps + t]. The
  /// model is called with an observation, and with noise if it takes that. It returns the action,
  /// or a tuple of the action and its log-probability.
  template <kit::ExecutionPolicy Policy, class Model>
  FG_PER_ISA void run(const Policy& policy, const Model& model, std::size_t steps,
                      std::vector<Transition<Task>>& transitions) {
    if constexpr (toolbox::rl::check_processor<Policy>())
      Base::run(policy, model, steps, transitions);
  }

  template <class Model>
  FG_PER_ISA void run(const Model& model, std::size_t steps,
                      std::vector<Transition<Task>>& transitions) {
    run(kit::CallingThread{}, model, steps, transitions);
  }
};

/// Of whole episodes.
struct Evaluation {
  double mean_return = 0;
  double deviation = 0;  ///< of the returns
  double mean_length = 0;
  double terminated = 0;  ///< the share that ended before their time limit
};

/// Runs a policy for whole episodes from fresh starts.
template <kit::ExecutionPolicy Policy, class Task, class Model>
FG_PER_ISA Evaluation evaluate(const Policy& policy, const Task& task, const Model& model,
                               int episodes = 100, std::uint64_t seed = 0) {
  if (episodes < 1) kit::fail("evaluate needs at least one episode, but got ", episodes);
  constexpr int most_at_once = TracedTask<Task> ? 1024 : 32;
  constexpr std::size_t steps = 10;
  Rng rng{~seed};  // The starts differ from those of a run with this seed.
  Evaluation means;
  double seen = 0, squares = 0;
  std::vector<Transition<Task>> transitions;
  for (int left = episodes; left > 0; left -= most_at_once) {
    Copies<Task> copies(task, (std::min)(left, most_at_once), rng);
    std::vector<double> returns(copies.size());
    std::vector<bool> has_ended(copies.size());
    // Only each copy's first episode counts, as short ones would otherwise count more often.
    while (std::find(has_ended.begin(), has_ended.end(), false) != has_ended.end()) {
      copies.run(policy, model, steps, transitions);
      for (std::size_t i = 0; i < transitions.size(); ++i) {
        if (has_ended[i / steps]) continue;
        const auto& step = transitions[i];
        returns[i / steps] += step.reward;
        ++means.mean_length, means.terminated += step.terminated;
        has_ended[i / steps] = step.terminated + step.truncated != 0;
      }
    }
    for (const double total : returns) {  // Welford's method
      const double surprise = total - means.mean_return;
      means.mean_return += surprise / ++seen;
      squares += surprise * (total - means.mean_return);
    }
  }
  return {means.mean_return, std::sqrt(squares / seen), means.mean_length / seen,
          means.terminated / seen};
}

template <kit::Function Task, class Model>
FG_PER_ISA Evaluation evaluate(const Task& task, const Model& model, int episodes = 100,
                               std::uint64_t seed = 0) {
  return fg::evaluate(kit::CallingThread{}, task, model, episodes, seed);
}

}  // namespace fg
