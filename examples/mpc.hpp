// A cart-pole, and a model-predictive controller for it. Only its constructor allocates.
#pragma once

#include <fusegrad/control.hpp>

// The cart's position, the pole's angle from upright, and their rates.
using State = fg::Vec<4, double>;

inline constexpr double dt = 0.04;
inline constexpr double force_limit =
    4;  // newtons, for 1.2 kg: far too weak to lift it in one swing

constexpr auto rates(auto x, auto force) {
  constexpr double cart = 1, bob = 0.2, length = 0.5, gravity = 9.81;
  const auto sine = fg::sin(x[1]);
  const auto coupling = bob * length * fg::cos(x[1]);
  const auto mass =
      fg::stack(fg::concat(cart + bob, coupling), fg::concat(coupling, bob * length * length));
  const auto forces =
      fg::concat(force + bob * length * sine * x[3] * x[3], bob * gravity * length * sine);
  return concat(fg::slice<2, 2>(x), solve(mass, forces));
}

inline constexpr auto dynamics = [](auto x, auto force) {
  return x + dt * rates(x + dt / 2 * rates(x, force), force);  // the midpoint rule
};

// The term of the angle does not mind whole turns.
inline constexpr auto state_cost = [](auto x) {
  return (square(x[0]) + 8 * (1 - fg::cos(x[1])) + 0.09 * (square(x[2]) + square(x[3]))) / 2;
};

inline constexpr auto stage_cost = [](auto x, auto force, auto /*t*/) {
  return state_cost(x) + 0.01 * square(force);
};

class Controller {
 public:
  // A pole that hangs at rest gives no gradient, so the first plan is a little noise.
  explicit Controller(fg::Rng& rng) {
    mpc_.lower = -force_limit, mpc_.upper = force_limit;
    mpc_.controls = 0.4 * normal_like(mpc_.controls, rng);
  }

  // Improves the last plan for the state now, and returns its first force.
  double control(const State& now) {
    mpc_.shift();
    mpc_.solve(dynamics, stage_cost, state_cost, now);
    return mpc_.controls(0, 0);
  }

 private:
  fg::Ilqr<4, 1, 60, double> mpc_{{.max_iter = 3}};
};
