// A quadrotor learns to hover, through its own equations.
#include "hover.hpp"

#include <cstdio>
#include <vector>

#include "support/command_line.hpp"
#include "support/learning.hpp"

namespace {

void plot_flight(const auto& policy, fg::Rng rng) {
  std::vector<fg::Transition<Hover>> flight;
  fg::Copies(Hover{}, 1, rng).run(policy, Hover::time_limit, flight);
  std::vector<demo::Curve> curves{{"x"}, {"y"}, {"z"}};
  for (int t = 0; t < Hover::time_limit; ++t) {
    for (int axis = 0; axis < 3; ++axis)
      curves[axis].add(t * Hover::dt, flight[t].observation[axis]);
  }
  demo::plot("hover_flight.svg", "A flight from a random start: the position in metres", "seconds",
             curves);
}

void hover(demo::CommandLine& line) {
  const std::uint64_t seed = line.seed();
  const auto steps = line.integer("--steps", 150'000, 0);
  line.finish();

  fg::Shac run(Hover{}, {.seed = seed});
  const fg::Progress progress = demo::learn(run, fg::Threads{1}, steps, "hover");
  plot_flight(run.policy(), fg::Rng{seed});
  const fg::Evaluation result = fg::evaluate(Hover{}, run.policy(), 1024);
  std::printf("result: return=%.17g crashes=%.17g seconds=%.17g\n", result.mean_return,
              result.terminated, progress.seconds);
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo hover [--seed N] [--steps N]\n"
      "Teaches a quadrotor to hover, by short-horizon actor-critic. It reports the mean\n"
      "return of 1,024 flights, of at most 250, and the seconds of training.",
      hover);
}
