// A physics-informed network: solves -Δu = f on the unit square, with u = 0 on its edge, by
// training through the Laplacian. With f = 2π² sin(πx) sin(πy), the solution is sin(πx) sin(πy).
#include <cmath>
#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <numbers>
#include <vector>

#include "support/command_line.hpp"
#include "support/plot.hpp"

namespace {

constexpr double pi = std::numbers::pi;

constexpr auto exact(auto point) { return fg::sin(pi * point[0]) * fg::sin(pi * point[1]); }
constexpr auto source(auto point) { return 2 * pi * pi * exact(point); }

struct Solution {
  fg::Linear<2, 24> fc1;
  fg::Linear<24, 24> fc2;
  fg::Linear<24, 1> head;

  // The first factors vanish on the edge, so the boundary condition holds whatever the weights.
  constexpr auto operator()(auto point) const {
    const auto fade = 4 * point * (1 - point);
    return fade[0] * fade[1] * head(tanh(fc2(tanh(fc1(2 * point - 1)))));
  }
};

// At one random point. The gradient of this is a third derivative of the network.
constexpr auto residual = [](const Solution& u, auto noise) {
  const auto point = fg::uniform<2>(noise);
  const auto laplacian = trace(fg::hessian(u, point));
  return square(laplacian + source(point));
};

Solution train(fg::Rng& rng) {
  constexpr int updates = 3000;
  auto u = fg::init<Solution>(rng);
  fg::Adam<Solution> adam({.lr = 0.01});
  fg::CosineAnnealingLR schedule(adam, {.T_max = updates});
  demo::Curve progress{"log10 residual"};
  for (int update = 0; update < updates; ++update) {
    const float loss = fg::train_step(residual, u, adam, rng, fg::samples(256));
    schedule.step(adam);
    progress.y.push_back(std::log10(loss));
    if (update % 500 == 0) std::printf("update %4d of %d: residual %.2e\n", update, updates, loss);
  }
  demo::plot("pinn_training.svg", "Mean squared residual of the equation", "update", {progress});
  return u;
}

void pinn(demo::CommandLine& line) {
  fg::Rng rng{line.seed()};
  line.finish();
  const Solution u = train(rng);

  constexpr int side = 101;
  std::vector<float> learnt, truth;
  demo::Curve network{"network"}, solution{"exact"};
  solution.dashes = "6 6";
  for (int i = 0; i < side; ++i) {
    for (int j = 0; j < side; ++j) {
      const fg::Vec<2> point = fg::concat(i, j) / (side - 1.0);
      learnt.push_back(u(point));
      truth.push_back(static_cast<float>(exact(point)));
      if (i != j) continue;
      network.add(point[0], learnt.back());
      solution.add(point[0], truth.back());
    }
  }
  demo::plot("pinn_diagonal.svg", "The solution along the diagonal", "x = y", {network, solution});
  const double error =
      fg::value(norm(fg::array(learnt) - fg::array(truth)) / norm(fg::array(truth)));
  std::printf("result: relative_error=%.17g\n", error);
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(argc, argv,
                   "usage: scripts/demo pinn [--seed N]\n"
                   "Solves a Poisson problem with a network, and reports its relative L2 error.",
                   pinn);
}
