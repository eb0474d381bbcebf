// Runs a policy from PyTorch (data/train_policy.py) in a 1 kHz loop, and exports it for firmware.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <string>
#include <vector>

#include "support/command_line.hpp"
#include "support/plot.hpp"

#if !defined(DEMO_DATA_DIR)  // CMake sets it.
#define DEMO_DATA_DIR "examples/data"
#endif

namespace {

using Clock = std::chrono::steady_clock;

constexpr int states = 13;
constexpr int motors = 4;

// As nn.Sequential(nn.Linear(13, 64), nn.Tanh(), ...), and so with the same keys.
using Policy = fg::Sequential<fg::Linear<states, 64>, fg::Tanh, fg::Linear<64, 64>, fg::Tanh,
                              fg::Linear<64, motors>, fg::Tanh>;

void deploy(demo::CommandLine& line) {
  fg::Rng rng{line.seed()};
  const auto ticks = static_cast<std::size_t>(line.integer("--ticks", 1000, 1));
  line.finish();

  Policy policy;
  fg::load(DEMO_DATA_DIR "/policy.safetensors", policy);
  // Each row is a state, and then what PyTorch made of it.
  const fg::Table record = fg::load_table(DEMO_DATA_DIR "/policy_record.npy");

  // Nothing in the loop allocates, locks or waits for the system.
  std::vector<double> nanoseconds(ticks);
  float max_error = 0;
  const std::size_t first_row = rng.below(record.rows());
  const Clock::time_point start = Clock::now();
  for (std::size_t tick = 0; tick < ticks; ++tick) {
    fg::Vec<states + motors> row;
    for (int i = 0; i < states + motors; ++i)
      row[i] = record((first_row + tick) % record.rows(), i);
    while (Clock::now() < start + std::chrono::milliseconds(tick)) {
    }
    const Clock::time_point before = Clock::now();
    asm volatile("" : "+m"(row) : : "memory");  // These keep the call between the two readings.
    fg::Vec<motors> thrust = policy(fg::slice<0, states>(row));
    asm volatile("" : "+m"(thrust) : : "memory");
    nanoseconds[tick] = std::chrono::duration<double, std::nano>(Clock::now() - before).count();
    max_error = fg::max(fg::concat(max_error, abs(thrust - fg::slice<states, motors>(row))));
  }

  std::sort(nanoseconds.begin(), nanoseconds.end());
  demo::plot("deploy.svg", "Nanoseconds for one call", "calls, fastest first",
             {{"time", nanoseconds}});
  const std::string header = demo::output_path("policy.h");
  fg::export_c(header, "policy", policy);
  std::printf("wrote %s\n", header.c_str());
  std::printf("result: median_ns=%.0f p99_ns=%.0f max_error=%.9g\n", nanoseconds[ticks / 2],
              nanoseconds[ticks * 99 / 100], max_error);
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo deploy [--ticks N] [--seed N]\n"
      "Loads a policy that PyTorch saved, runs it at 1 kHz for 1,000 ticks by default,\n"
      "compares it with PyTorch's outputs, and exports it as a C header.",
      deploy);
}
