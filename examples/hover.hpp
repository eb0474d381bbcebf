// A quadrotor that must hover at the origin, at 50 Hz. Its motors lag, and each episode draws its
// thrust, inertia and lag within a fifth of the usual.
#pragma once

#include <fusegrad/rl.hpp>

struct Hover {
  using Actions = fg::Continuous<4>;  // of each motor: from no thrust to twice that of hovering
  static constexpr int time_limit = 250;
  static constexpr double dt = 0.02, gravity = 9.81;

  float position_weight = 1, velocity_weight = 0.05F, rate_weight = 0.02F, action_weight = 0.05F;

  struct State {
    fg::Var<3> position;
    fg::Var<4> attitude;  // a quaternion
    fg::Var<3> velocity, rates;
    fg::Var<4> motors;
    fg::Var<1> thrust, inertia, lag;  // as factors
  };

  constexpr State reset(auto&& noise) const {
    const auto draw = [&] { return 2 * fg::uniform<3>(noise) - 1; };
    const auto tilted = concat(1, 0.3 * draw());
    const auto build = 1 + 0.2 * draw();
    return {draw(), tilted / norm(tilted), draw(), draw(), 0, build[0], build[1], build[2]};
  }

  static constexpr auto rotation(const auto& q) {
    const auto w = q[0], x = q[1], y = q[2], z = q[3];
    return stack(concat(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
                 concat(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
                 concat(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)));
  }

  constexpr auto observe(const State& s) const {
    return concat(s.position, rotation(s.attitude), s.velocity, s.rates, s.motors);
  }

  constexpr auto step(State s, const auto& action, auto&& /*noise*/) const {
    s.motors += dt / (0.06 * s.lag) * (action - s.motors);
    const auto f = gravity / 4 * s.thrust * (1 + s.motors);
    const auto r = rotation(s.attitude);
    const auto up = concat(r(0, 2), r(1, 2), r(2, 2));
    s.velocity += dt * (up * sum(f) - fg::Vec<3>{0, 0, gravity} - 0.1 * s.velocity);
    s.position += dt * s.velocity;

    const fg::Vec<3> moments{1, 1, 1.8F};
    const auto torque = concat(f[0] + f[1] - f[2] - f[3], f[1] + f[2] - f[0] - f[3],
                               0.2 * (f[0] + f[2] - f[1] - f[3]));
    s.rates += dt * (6 / s.inertia * torque - cross(s.rates, moments * s.rates)) / moments;
    const auto axis = fg::slice<1, 3>(s.attitude);
    s.attitude +=
        dt / 2 * concat(-dot(axis, s.rates), s.attitude[0] * s.rates + cross(axis, s.rates));
    s.attitude /= norm(s.attitude);

    const auto cost = position_weight * sqrt(dot(s.position, s.position) + 1e-4) +
                      velocity_weight * dot(s.velocity, s.velocity) +
                      rate_weight * dot(s.rates, s.rates) + action_weight * dot(action, action);
    return fg::Step{s, exp(-cost), max(abs(s.position)) > 3 || max(abs(s.rates)) > 30};
  }
};
