// The problems with limits on the state, for limits.py: limits NAME prints, for each start, the
// time of a cold solve in µs and its cost. `limits loop` does so for each tick of the car's drive.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>

#include "../tests/support/limited_plants.hpp"

namespace {

using namespace plants::limited;

double microseconds(auto call) {
  const auto start = std::chrono::steady_clock::now();
  if (!call().converged) std::abort();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

template <class Plant>
bool solve_cold(const std::string& name) {
  if (name != Plant::name) return false;
  const auto problem = std::make_unique<Problem<Plant>>();
  problem->solve_cold(problem->start(0));  // It touches the memory.
  for (int number = 0; number < starts; ++number) {
    const auto x = problem->start(number);
    fg::SolveReport report;
    const double us = microseconds([&] { return report = problem->solve_cold(x); });
    std::printf("%.1f %.10g\n", us, report.cost);
  }
  return true;
}

void drive() {
  Problem<CarObstacles> car;
  auto x = car.start(0);
  car.solve_cold(x);
  car.mpc.controls = {};
  for (int tick = 0; tick < ticks; ++tick) {
    Vec<2> u;
    const double us = microseconds([&] {
      const fg::SolveReport report = car.solve(x);
      u = car.mpc.controls.at(0);
      car.mpc.shift();
      return report;
    });
    std::printf("%.1f %.10g\n", us, car.stage_cost(x, u, 0));
    x = car.step(x, u);
  }
}

template <class... Plant>
bool solve_one_of(const std::string& name) {
  return (solve_cold<Plant>(name) || ...);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc == 2 ? argv[1] : "";
  if (name == "loop") return drive(), 0;
  if (solve_one_of<CarObstacles, Pendulum, CartPole, Acrobot, Parking, Slalom, Quadrotor, Chain>(
          name))
    return 0;
  return std::fputs("usage: limits loop | PROBLEM\n", stderr), 2;
}
