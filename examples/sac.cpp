// Soft actor-critic on the pendulum, learning from its steps alone.
#include <cstdio>

#include "pendulum_task.hpp"
#include "support/command_line.hpp"
#include "support/learning.hpp"

namespace {

void sac(demo::CommandLine& line) {
  const std::uint64_t seed = line.seed();
  line.finish();

  fg::Sac run(Pendulum{}, {.seed = seed});
  const fg::Progress progress = demo::learn(run, fg::Threads{1}, 10'000, "sac");
  std::printf("result: return=%.17g seconds=%.17g\n",
              fg::evaluate(Pendulum{}, run.policy()).mean_return, progress.seconds);
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo sac [--seed N]\n"
      "Trains soft actor-critic on the pendulum for 10,000 steps, and reports its mean\n"
      "return over 100 fresh starts and the seconds of training.",
      sac);
}
