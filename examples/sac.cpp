// Soft Actor-Critic (Haarnoja et al., 2018) on the pendulum, learning from its steps alone.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <tuple>
#include <vector>

#include "pendulum.hpp"
#include "support/command_line.hpp"
#include "support/plot.hpp"

namespace {

constexpr int environment_steps = 10'000;
constexpr int warm_up_steps = 100;
constexpr int batch_size = 100;
constexpr double discount = 0.99;
constexpr double target_entropy = -1;

fg::Vec<3> observe(const fg::Vec<2>& state) {
  return {std::cos(state[0]), std::sin(state[0]), state[1]};
}

struct Actor {
  fg::Mlp<fg::ReLU, 3, 64, 64, 2> net;
  fg::Param<1> log_temperature{-0.7F};

  constexpr auto operator()(auto observation) const {
    const auto out = net(observation);
    return fg::TanhNormal(fg::slice<0, 1>(out), exp(clamp(fg::slice<1, 1>(out), -20, 2)));
  }
};

// Two estimates of an action's value. Trusting the lower curbs over-estimation.
struct Critics {
  fg::Mlp<fg::ReLU, 4, 64, 64, 1> first, second;

  constexpr auto operator()(auto observation, auto action) const {
    const auto both = concat(observation, action);
    return concat(first(both), second(both));
  }
};

// An observation, the action, the reward and the next observation.
using Transition = fg::Vec<8>;

// Only the first model is differentiated, so the goal is a constant.
constexpr auto critic_loss = [](const Critics& critics, const Critics& target, const Actor& actor,
                                auto step, auto noise) {
  const auto next = fg::slice<5, 3>(step);
  const auto [action, log_prob] = actor(next).rsample_with_log_prob(noise);
  const auto goal =
      step[4] + discount * (min(target(next, action)) - exp(actor.log_temperature) * log_prob);
  return mean(square(critics(fg::slice<0, 3>(step), step[3]) - goal));
};

// The gradient flows through the critics into the actor. The last term tunes the temperature.
constexpr auto actor_loss = [](const Actor& actor, const Critics& critics, auto step, auto noise) {
  const auto observation = fg::slice<0, 3>(step);
  const auto [action, log_prob] = actor(observation).rsample_with_log_prob(noise);
  const auto temperature = exp(actor.log_temperature);
  return stop_gradient(temperature) * log_prob - min(critics(observation, action)) -
         temperature * stop_gradient(log_prob + target_entropy);
};

Actor train(fg::Rng& rng) {
  auto actor = fg::init<Actor>(rng);
  auto critics = fg::init<Critics>(rng);
  Critics target = critics;
  fg::Adam<Actor> actor_adam;
  fg::Adam<Critics> critic_adam;
  std::vector<Transition> replay;
  std::vector<std::size_t> picks(batch_size);

  demo::Curve returns{"return"};
  fg::Vec<2> state;
  for (int t = 0; t < environment_steps; ++t) {
    if (t % episode_steps == 0) {
      if (t > 0 && t % 1000 == 0) std::printf("step %5d: return %7.1f\n", t, returns.y.back());
      state = random_start(rng);
      returns.add(t + episode_steps, 0);
    }
    const fg::Vec<1> action =
        t < warm_up_steps ? 2 * fg::uniform<1>(rng) - 1 : actor(observe(state)).sample(rng);
    const fg::Vec<2> next = dynamics(state, most_torque * action);
    const float reward = -cost(state, most_torque * action);
    replay.push_back(concat(observe(state), action, reward, observe(next)));
    returns.y.back() += reward;
    state = next;
    if (t < warm_up_steps) continue;

    for (std::size_t& pick : picks) pick = rng.below(replay.size());
    const auto batch = fg::rows<8>(replay).select(picks);
    fg::train_step(critic_loss, critics, critic_adam, target, actor, batch, rng);
    fg::train_step(actor_loss, actor, actor_adam, critics, batch, rng);
    fg::polyak(target, critics, 0.005);
  }
  demo::plot("sac_training.svg", "The return of each episode while training", "step", {returns});
  return actor;
}

void sac(demo::CommandLine& line) {
  fg::Rng rng{line.seed()};
  line.finish();
  const auto start = std::chrono::steady_clock::now();
  const Actor actor = train(rng);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  const auto best_guess = [&](const fg::Vec<2>& state) {
    return most_torque * tanh(actor(observe(state)).base_dist.loc);
  };
  std::printf("result: return=%.17g seconds=%.17g\n", mean_return(best_guess, 100, rng),
              seconds.count());
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo sac [--seed N]\n"
      "Trains Soft Actor-Critic on the pendulum for 10,000 steps, and reports its mean\n"
      "return over 100 fresh starts and the seconds of training.",
      sac);
}
