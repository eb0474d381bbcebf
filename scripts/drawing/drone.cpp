// Trains the README's drone, and writes its learning curve and its flights before and after.
#include <fstream>
#include <vector>

#include "readme.hpp"

namespace {

void write_flights(const char* path, const auto& policy) {
  std::ofstream file(path);
  fg::Rng rng{1};
  for (int flight = 0; flight < 7; ++flight) {
    std::vector<fg::Transition<Drone>> steps;
    fg::Copies(Drone{}, 1, rng).run(policy, Drone::time_limit, steps);
    for (const auto& step : steps) {
      const auto& pose = step.observation;
      file << flight << ' ' << pose[0] << ' ' << pose[1] << ' ' << pose[2] << '\n';
      if (step.terminated != 0) break;
    }
  }
}

}  // namespace

int main() {
  fg::Shac run(Drone{});
  write_flights("before.txt", run.policy());
  for (int steps = 0; steps <= 200'000; steps += 5000) {
    std::printf("%d %g\n", steps, fg::evaluate(Drone{}, run.policy(), 1024).mean_return);
    run.learn(5000);
  }
  write_flights("after.txt", run.policy());
}
