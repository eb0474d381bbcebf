// Gymnasium's Pendulum-v1 as a task that is not traced.
#pragma once

#include <cmath>
#include <fusegrad/rl.hpp>

#include "pendulum.hpp"

struct Pendulum {
  using Actions = fg::Continuous<1>;
  static constexpr int time_limit = episode_steps;

  fg::Vec<2> state;

  fg::Vec<3> reset(fg::Rng& rng) {
    state = random_start(rng);
    return observation();
  }

  fg::Step<fg::Vec<3>> step(const fg::Vec<1>& action, fg::Rng& /*rng*/) {
    const float reward = -cost(state, most_torque * action);
    state = dynamics(state, most_torque * action);
    return {observation(), reward, false};
  }

  fg::Vec<3> observation() const { return {std::cos(state[0]), std::sin(state[0]), state[1]}; }
};
