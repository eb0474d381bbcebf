// What the examples of reinforcement learning share.
#pragma once

#include <cstdint>
#include <fusegrad/rl.hpp>
#include <string>

#include "plot.hpp"

namespace demo {

// Trains with a log in the output folder, and plots the learning curve.
fg::Progress learn(auto& run, const auto& on, std::int64_t steps, const std::string& name) {
  const std::string folder = output_path(name + "_log");
  std::filesystem::remove_all(folder);  // A log would go on from the last run's.
  run.log = fg::TrainingLog(folder);
  Curve returns{"return"};
  run.on_iteration = [&](const fg::Progress& now) {
    if (now.episodes > 0) returns.add(static_cast<double>(now.steps) / 1000, now.mean_return);
    return true;
  };
  const fg::Progress last = run.learn(on, steps);
  run.on_iteration = nullptr;
  plot(name + "_training.svg", "The return of the latest episodes, while they explore",
       "thousands of steps", {returns});
  return last;
}

}  // namespace demo
