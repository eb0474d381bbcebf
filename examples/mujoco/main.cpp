// Proximal policy optimisation on MuJoCo, with the default options.
#include <cstdio>
#include <stdexcept>
#include <string>

#include "../support/command_line.hpp"
#include "../support/learning.hpp"
#include "tasks.hpp"

namespace {

void train(const auto& task, const std::string& name, demo::CommandLine& line) {
  const std::uint64_t seed = line.seed();
  const auto steps = line.integer("--steps", 1'000'000, 0);
  const fg::Threads pool(line.integer("--threads", 1, 1));
  line.finish();

  fg::Ppo run(task, {.seed = seed});
  const fg::Progress progress = demo::learn(run, pool, steps, name);
  const std::string header = demo::output_path(name + ".h");
  fg::export_c(header, "policy", run.policy());
  std::printf("wrote %s\n", header.c_str());
  std::printf("result: return=%.17g seconds=%.17g\n",
              fg::evaluate(pool, task, run.policy(), 32).mean_return, progress.seconds);
}

void mujoco(demo::CommandLine& line) {
  const std::string name = line.take("--task").value_or("Hopper");
  if (name == "Hopper") return train(Hopper(DEMO_ASSETS_DIR), name, line);
  if (name == "InvertedPendulum") return train(InvertedPendulum(DEMO_ASSETS_DIR), name, line);
  throw std::invalid_argument("--task is Hopper or InvertedPendulum, but got \"" + name + "\"");
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(argc, argv,
                   "usage: scripts/demo mujoco [--task Hopper|InvertedPendulum] [--steps N] "
                   "[--threads N] [--seed N]\n"
                   "Trains for a million steps, and exports the policy as C. It reports the mean\n"
                   "return of 32 episodes, and the seconds of training.",
                   mujoco);
}
