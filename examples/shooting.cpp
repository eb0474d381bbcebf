// Direct shooting: optimises a whole sequence of controls by the gradient through the simulation.
// The problem is linear-quadratic, so the Riccati recursion gives the true optimum to compare with.
#include <cmath>
#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <tuple>

#include "support/command_line.hpp"
#include "support/plot.hpp"

namespace {

constexpr int steps = 50;
using State = fg::Vec<4, double>;

// Two masses on springs, each with a force: x' = A x + B u, at a cost of x Q x + u R u.
constexpr double dt = 0.1;
constexpr fg::Mat<4, 4, double> springs{0, 0, 1, 0, 0, 0, 0, 1, -2, 1, -0.1, 0, 1, -2, 0, -0.1};
constexpr auto a = fg::eye<4, double>() + dt * springs;
constexpr auto b = dt * fg::Mat<4, 2, double>{0, 0, 0, 0, 1, 0, 0, 1};
constexpr auto q = fg::diag(State{1, 1, 0.1, 0.1});
constexpr auto r = 0.1 * fg::eye<2, double>();

// Row t holds the forces of step t.
using Plan = fg::ParamMat<steps, 2, double>;

constexpr auto total_cost = [](const Plan& plan, auto start) {
  const auto [end, cost] = fg::scan(steps, std::tuple(start, 0), [&](auto carried, auto t) {
    const auto [x, so_far] = carried;
    const auto u = plan.at(t);
    return std::tuple(a * x + b * u, so_far + dot(x, q * x) + dot(u, r * u));
  });
  return cost + dot(end, q * end);
};

// The same matrix functions, on plain values.
double riccati_optimum(const State& start) {
  auto p = q;
  for (int t = 0; t < steps; ++t) {
    const auto gain = solve(r + transpose(b) * p * b, transpose(b) * p * a);
    p = q + transpose(a) * p * (a - b * gain);
  }
  return dot(start, p * start);
}

void plot_motion(const Plan& plan, const State& start) {
  const auto motion = [](const Plan& forces, auto x0) {
    return fg::trajectory<steps>(x0, [&](auto x, auto t) { return a * x + b * forces.at(t); });
  };
  const fg::Mat<steps, 4, double> states = fg::eval(motion, plan, start);
  std::vector<demo::Curve> curves{{"position 1"}, {"position 2"}, {"force 1"}, {"force 2"}};
  for (int t = 0; t < steps; ++t) {
    for (int i = 0; i < 2; ++i) {
      curves[i].add(t + 1, states(t, i));
      curves[2 + i].add(t, plan(t, i));
    }
  }
  demo::plot("shooting.svg", "The optimised plan", "step", curves);
}

void shooting(demo::CommandLine& line) {
  fg::Rng rng{line.seed()};
  line.finish();
  const State start = fg::normal<4, double>(rng);
  const double optimum = riccati_optimum(start);

  constexpr int updates = 2000;
  Plan plan;
  fg::Adam<Plan> adam({.lr = 0.1});
  fg::CosineAnnealingLR schedule(adam, {.T_max = updates});
  for (int update = 0; update < updates; ++update) {
    const double cost = fg::train_step(total_cost, plan, adam, start);
    schedule.step(adam);
    if (update % 250 == 0) std::printf("update %4d of %d: cost %.6f\n", update, updates, cost);
  }
  plot_motion(plan, start);

  const double cost = fg::value(total_cost, plan, start);
  std::printf("result: relative_error=%.17g cost=%.17g optimum=%.17g\n",
              std::fabs(cost - optimum) / optimum, cost, optimum);
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo shooting [--seed N]\n"
      "Optimises 50 controls from a random start, and compares with the Riccati optimum.",
      shooting);
}
