// What a task looks like to the learners.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/language/functions/states.hpp"
#include "fusegrad/toolboxes/nn/containers.hpp"

namespace fg {

/// N numbers, each within [-1, 1].
template <int N>
struct Continuous {
  static_assert(N > 0, "fg: a task needs at least one action");
  static constexpr int size = N, width = N;
  static constexpr bool is_discrete = false;
};

/// One of N choices.
template <int N>
struct Discrete {
  static_assert(N > 0, "fg: a task needs at least one action");
  static constexpr int size = N, width = 1;
  static constexpr bool is_discrete = true;
};

/// What a task's step returns. A time limit is no termination, and the learners keep it themselves.
template <class Next, class Reward = float, class Terminated = bool>
struct Step {
  Next next;
  Reward reward;
  Terminated terminated = false;
};

template <class Next, class Reward>
Step(Next, Reward) -> Step<Next, Reward>;
template <class Next, class Reward, class Terminated>
Step(Next, Reward, Terminated) -> Step<Next, Reward, Terminated>;

/// Its functions are constexpr and generic, so its copies can be SIMD lanes.
template <class Task>
concept TracedTask = requires(const Task& task, Noise<>& noise) {
  typename Task::Actions;
  task.time_limit;
  task.reset(noise);
};

namespace toolbox::rl {

template <class Actions>
using PlainAction = std::conditional_t<Actions::is_discrete, Index, Vec<Actions::size>>;

}  // namespace toolbox::rl

/// It keeps its own state, and may call anything.
template <class Task>
concept BlackBoxTask =
    std::is_copy_constructible_v<Task> &&
    requires(Task& task, toolbox::rl::PlainAction<typename Task::Actions> action, Rng& rng) {
      task.time_limit;
      { task.reset(rng) } -> kit::Operand;
      task.step(action, rng).terminated;
    };

namespace toolbox::rl {

// Runs a traced task's functions on one type of state, and with one type of result.
template <class Task>
struct Tracing {
  using Actions = typename Task::Actions;
  using Start = decltype(std::declval<const Task&>().reset(std::declval<Noise<>&>()));

  static constexpr auto as_action(const auto& action) {
    if constexpr (Actions::is_discrete) {
      return cast<Index>(action);
    } else {
      return cast<kit::ElementOfState<Start>>(clamp(action, -1, 1));
    }
  }

  static constexpr auto carried(const Task& task, Noise<>& noise) {
    return fg::scan(lift(noise, 0), task.reset(noise), [&](const auto& state, auto /*t*/) {
      return task.step(state, as_action(Var<Actions::width>{}), noise).next;
    });
  }

  using State = decltype(carried(std::declval<const Task&>(), std::declval<Noise<>&>()));
  using Row = decltype(kit::flatten_state(std::declval<State>()));

  static constexpr auto observe(const Task& task, const State& state, const Noise<>& noise) {
    return cast<float>(lift(noise, task.observe(state)));
  }

  static constexpr auto step(const Task& task, const State& state, const auto& action,
                             Noise<>& noise) {
    const auto [next, reward, terminated] = task.step(state, as_action(action), noise);
    static_assert(kit::width_of<decltype(reward)> == 1 && kit::width_of<decltype(terminated)> == 1,
                  "fg: a step's reward and `terminated` are one number each, but one of them is "
                  "wider; reduce it with fg::sum or fg::max");
    return Step{kit::traced_state<State>(noise, next), cast<float>(lift(noise, reward)),
                cast<float>(lift(noise, terminated) != 0)};
  }
};

// A state of nearly the final type, with which the other functions can be tried.
template <class Task>
constexpr auto first_state(const Task& task, Noise<>& noise) {
  return fg::scan(lift(noise, 0), task.reset(noise),
                  [](const auto& state, auto /*t*/) { return state; });
}

template <class Task, class State = decltype(first_state(std::declval<const Task&>(),
                                                         std::declval<Noise<>&>()))>
constexpr void check_traced() {
  using Actions = typename Task::Actions;
  using Action = Var<Actions::width,
                     std::conditional_t<Actions::is_discrete, Index, kit::ElementOfState<State>>>;
  static_assert(
      requires(const Task& task, const State& state, const Action& action, Noise<>& noise) {
        task.step(state, action, noise).terminated;
      },
      "fg: a traced task needs a const function step(state, action, noise) that returns an "
      "fg::Step, but this one has none");
  static_assert(
      requires(const Task& task, const State& state) { task.observe(state); },
      "fg: a traced task needs a const function observe(state), but this one has none. A "
      "sensor's noise belongs in the state");
}

template <class Task>
constexpr int count_observations() {
  static_assert(TracedTask<Task> || BlackBoxTask<Task>,
                "fg: a task needs `using Actions`, a time_limit, and either the const functions "
                "reset(noise), observe(state) and step(state, action, noise), or as a black box "
                "that can be copied, reset(rng) and step(action, rng)");
  if constexpr (TracedTask<Task>) {
    using Checked [[maybe_unused]] = std::bool_constant<(check_traced<Task>(), true)>;
    using State = typename Tracing<Task>::State;
    return kit::width_of<decltype(std::declval<const Task&>().observe(
        std::declval<const State&>()))>;
  } else if constexpr (BlackBoxTask<Task>) {
    return kit::width_of<decltype(std::declval<Task&>().reset(std::declval<Rng&>()))>;
  }
  return 1;
}

template <class Observation, class Action, class Number>
struct BasicTransition {
  Observation observation;
  Action action;    // as it was drawn, before its limits
  Number log_prob;  // of that, if the model gives it
  Number reward;
  Number terminated, truncated;  // 0 or 1, and never both
  Number number;                 // of the step in its episode, from 1
  Observation next_observation;  // also at an episode's end, and so before the reset
};

// A pair of a model's action and its log-probability. The model may take noise, and may give both.
template <class Model>
FG_FRONT constexpr auto act(const Model& model, const auto& observation, auto& noise) {
  const auto chosen = kit::call_layer(model, observation, noise);
  if constexpr (kit::Operand<decltype(chosen)>) {
    return std::pair(cast<float>(chosen), 0.0F);
  } else {
    return std::pair(cast<float>(std::get<0>(chosen)), std::get<1>(chosen));
  }
}

}  // namespace toolbox::rl

template <class Task>
inline constexpr int observation_size = toolbox::rl::count_observations<Task>();

/// One step of one copy of a task.
template <class Task>
using Transition =
    toolbox::rl::BasicTransition<Vec<observation_size<Task>>, Vec<Task::Actions::width>, float>;

}  // namespace fg
