// The controllers' workloads, for control.py: control NAME prints the median time in µs, and a
// number that the peers must reproduce.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fusegrad/control.hpp>
#include <memory>
#include <string>

#include "../tests/support/plants.hpp"
#include "timing.hpp"

namespace {

void report(auto call) {
  double digest = 0;
  const auto run = [&](int calls) {
    while (calls-- > 0) digest = call();
  };
  const double us = bench::time_in_turns({{"fusegrad", run}}, 2e5)[0].median_us;
  std::printf("%.2f %.10g\n", us, digest);
}

// From controls of 0 to the optimum.
template <int Horizon, int N, int M>
void solve(const fg::Vec<N, double>& start, const fg::Vec<M, double>& limits, auto... functions) {
  fg::Ilqr<N, M, Horizon, double> mpc;
  mpc.lower = -limits, mpc.upper = limits;
  report([&] {
    mpc.controls = {};
    return mpc.solve(functions..., start).cost;
  });
}

template <class Plant>
void solve() {
  solve<Plant::horizon>(Plant::start, Plant::limits, plants::step<Plant>, plants::stage_cost,
                        plants::final_cost);
}

// Crocoddyl has this model in C++.
void unicycle() {
  const auto step = [](auto x, auto u) {
    return x + 0.1 * concat(u[0] * fg::cos(x[2]), u[0] * fg::sin(x[2]), u[1]);
  };
  const auto final_cost = [](auto x) { return 50 * dot(x, x); };
  const auto stage_cost = [](auto x, auto u, auto /*t*/) { return 50 * dot(x, x) + dot(u, u) / 2; };
  solve<50>(fg::Vec<3, double>{-1, -1, 1}, fg::Vec<2, double>{1, 2}, step, stage_cost, final_cost);
}

// One iteration, from the plan for another state. The two plans soon repeat, and so do their costs.
void neural_mpc() {
  using Net = fg::BasicMlp<double, fg::Tanh, 3, 128, 128, 128, 128, 128, 2>;
  const auto net = std::make_unique<Net>();
  fg::for_each_parameter(*net, [](const std::string& /*key*/, auto& parameter) {
    if constexpr (requires { parameter.cols(); }) {
      const int inputs = parameter.cols();
      for (int i = 0; i < parameter.width; ++i)
        parameter(i / inputs, i % inputs) = std::sin(1 + 0.7 * i * i) / std::sqrt(inputs);
    }
  });
  const auto step = [](auto x, auto u, const Net& own) {
    return fg::rk4_step([&](auto at) { return concat(at[1], u) + own(concat(at, u)); }, x, 0.1);
  };
  fg::Ilqr<2, 1, 10, double> mpc({.max_iter = 1});
  mpc.lower = -1, mpc.upper = 1;
  double digest = 0;
  int call = 0;
  report([&] {
    const fg::Vec<2, double> x{++call % 2 == 0 ? 1 : 0.5, 0.5};
    const auto solved = mpc.solve(step, plants::stage_cost, plants::final_cost, x, *net);
    if (solved.iterations != 1) std::abort();
    return digest = call % 2 == 0 ? solved.cost : digest;
  });
}

// A differential drive on its way to a goal, past an obstacle.
void mppi() {
  const auto step = [](auto x, auto u) {
    return x + 0.05 * concat(u[0] * fg::cos(x[2]), u[0] * fg::sin(x[2]), u[1]);
  };
  const auto stage_cost = [](auto x, auto u, auto /*t*/) {
    const auto near = fg::relu(0.25 - square(x[0] - 1) - square(x[1] - 0.4));
    return square(x[0] - 2) + square(x[1] - 1) + 100 * near + 0.1 * dot(u, u);
  };
  const auto final_cost = [](auto x) { return 10 * (square(x[0] - 2) + square(x[1] - 1)); };
  fg::Mppi<3, 2, 56> planner({.temperature = 50});
  planner.lower = {-1, -2}, planner.upper = {1, 2}, planner.deviation = {0.5, 0.5};
  report([&] {
    planner.controls = {}, planner.rng = {};
    planner.solve(step, stage_cost, final_cost, fg::Vec<3>{});
    return planner.states(56, 0);
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc == 2 ? argv[1] : "";
  if (name == "cart_pole") return solve<plants::CartPole>(), 0;
  if (name == "car") return solve<plants::Car>(), 0;
  if (name == "quadrotor") return solve<plants::Quadrotor>(), 0;
  if (name == "unicycle") return unicycle(), 0;
  if (name == "mpc") return neural_mpc(), 0;
  if (name == "mppi") return mppi(), 0;
  return std::fputs("usage: control cart_pole | car | quadrotor | unicycle | mpc | mppi\n", stderr),
         2;
}
