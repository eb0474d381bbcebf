// Ilqr with limits on the field's standard problems, against IPOPT from the same guesses.
#include <memory>

#include "support/limited_plants.hpp"
#include "support/reference.hpp"

using namespace plants::limited;

TEST_CASE_TEMPLATE("the cost is IPOPT's or lower", Plant, CarObstacles, Pendulum, CartPole, Acrobot,
                   Parking, Slalom, Quadrotor, Chain) {
  const auto problem = std::make_unique<Problem<Plant>>();
  for (int number = 0; number < starts; ++number) {
    CAPTURE(number);
    const fg::SolveReport report = problem->solve_cold(problem->start(number));
    CHECK(report.converged);
    CHECK(problem->mpc.violation() <= 1e-6);
    CHECK(report.cost <= 1.001 * test::reference(std::string("limited_") + Plant::name)[number]);
  }
}

TEST_CASE_TEMPLATE("the car's closed loop costs what IPOPT's does", T, float, double) {
  for (const int budget : {100, 1}) {
    CAPTURE(budget);
    Problem<CarObstacles, T> car;
    auto x = car.start(0);
    double cost = 0;
    for (int tick = 0; tick < ticks; ++tick) {
      CHECK((car.solve(x).converged || budget == 1));
      car.mpc.options.max_iter = budget;
      const auto u = car.mpc.controls.at(0);
      cost += car.stage_cost(x, u, 0), x = car.step(x, u);
      CHECK(fg::max(CarObstacles::limited(x) - car.mpc.limits.upper.at(0)) < 1e-3);
      car.mpc.shift();
    }
    CHECK(std::fabs(cost / test::reference("limited_closed_loop")[0] - 1) <
          (budget == 1 ? 5e-3 : 1e-4));
  }
}
