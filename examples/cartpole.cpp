// Proximal policy optimisation on Gymnasium's CartPole-v1: a black box with discrete actions.
#include <cmath>
#include <cstdio>

#include "support/command_line.hpp"
#include "support/learning.hpp"

namespace {

struct CartPole {
  using Actions = fg::Discrete<2>;  // a push to the left, or to the right
  static constexpr int time_limit = 500;

  fg::Vec<4> state;  // the cart's position and speed, and the pole's angle and its rate

  fg::Vec<4> reset(fg::Rng& rng) { return state = 0.1 * fg::uniform<4>(rng) - 0.05; }

  fg::Step<fg::Vec<4>> step(fg::Index action, fg::Rng& /*rng*/) {
    constexpr float gravity = 9.8F, mass = 1.1F, pole_mass = 0.1F, half_length = 0.5F, dt = 0.02F;
    const float force = action == 1 ? 10 : -10;
    const float cosine = std::cos(state[2]), sine = std::sin(state[2]);
    const float push = (force + pole_mass * half_length * state[3] * state[3] * sine) / mass;
    const float turn = (gravity * sine - cosine * push) /
                       (half_length * (4.0F / 3 - pole_mass * cosine * cosine / mass));
    state += dt * fg::Vec<4>{state[1], push - pole_mass * half_length * turn * cosine / mass,
                             state[3], turn};
    return {state, 1, std::abs(state[0]) > 2.4F || std::abs(state[2]) > 0.2094F};
  }
};

void cartpole(demo::CommandLine& line) {
  const std::uint64_t seed = line.seed();
  const fg::Threads pool(line.integer("--threads", 1, 1));
  line.finish();

  fg::Ppo run(CartPole{}, {.seed = seed});
  const fg::Progress progress = demo::learn(run, pool, 100'000, "cartpole");
  std::printf("result: return=%.17g seconds=%.17g\n",
              fg::evaluate(pool, CartPole{}, run.policy()).mean_return, progress.seconds);
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo cartpole [--seed N] [--threads N]\n"
      "Balances a pole by proximal policy optimisation, in 100,000 steps. It reports the\n"
      "mean return of 100 episodes, of at most 500, and the seconds of training.",
      cartpole);
}
