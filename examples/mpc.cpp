// Swings a cart-pole up from hanging at rest, and balances it, with the controller of mpc.hpp.
#include "mpc.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numbers>

#include "support/command_line.hpp"
#include "support/plot.hpp"

namespace {

constexpr double pi = std::numbers::pi;
constexpr int steps = 500;

double from_upright(double angle) { return std::remainder(angle, 2 * pi); }

// How often the pole turns back before it first rises above 30 degrees from upright, plus one.
int count_swings(const std::array<fg::Vec<5, double>, steps>& history) {
  int swings = 1;
  for (int t = 1; t < steps && std::fabs(from_upright(history[t][1])) > pi / 6; ++t) {
    swings += history[t][3] * history[t - 1][3] < 0 ? 1 : 0;
  }
  return swings;
}

void mpc(demo::CommandLine& line) {
  fg::Rng rng{line.seed()};
  line.finish();
  Controller controller(rng);
  State x{0, pi, 0, 0};
  std::array<fg::Vec<5, double>, steps> history;
  std::array<double, steps> times_us{};
  std::puts("seconds  position     angle");
  for (int t = 0; t < steps; ++t) {
    if (t % 50 == 0) std::printf("%7.1f %9.3f %9.3f\n", t * dt, x[0], from_upright(x[1]));
    const auto start = std::chrono::steady_clock::now();
    const double control = controller.control(x);
    times_us[t] =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    history[t] = concat(x, control);
    x = dynamics(x, control);
  }

  demo::Curve position{"position"}, height{"cos(angle)"}, force{"force"};
  for (int t = 0; t < steps; ++t) {
    position.add(t * dt, history[t][0]);
    height.add(t * dt, std::cos(history[t][1]));
    force.add(t * dt, history[t][4]);
  }
  demo::plot("mpc.svg", "A cart-pole swing-up", "seconds", {position, height, force});
  std::sort(times_us.begin(), times_us.end());
  std::printf("result: final_angle=%.17g step_us=%.17g swings=%d\n", std::fabs(from_upright(x[1])),
              times_us[steps / 2], count_swings(history));
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo mpc [--seed N]\n"
      "Swings a cart-pole up by iLQR in closed loop, and reports its final angle from\n"
      "upright and the median time of a control step.",
      mpc);
}
