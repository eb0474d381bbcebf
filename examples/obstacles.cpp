// A quadrotor learns the wind's force from measured steps. Predictive control with that network in
// its model then flies it between pillars, one of which moves.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fusegrad/control.hpp>
#include <numbers>
#include <vector>

#include "support/command_line.hpp"
#include "support/plot.hpp"

namespace {

// The position, the velocity, and the roll and the pitch. The controls are the thrust beyond
// hovering's, as an acceleration, and the roll and the pitch that an inner loop should hold.
using State = fg::Vec<8>;
using Drag = fg::Mlp<fg::Tanh, 3, 16, 3>;  // from the velocity to an acceleration

constexpr float dt = 0.05F, top_speed = 3, radius = 0.8F;
constexpr int horizon = 30, ticks = 130, pillars = 3;
constexpr fg::Vec<3> goal{12, 0, 1};

constexpr auto rates(auto x, auto u, auto drag) {
  const auto velocity = fg::slice<3, 3>(x);
  const auto tilt = fg::slice<6, 2>(x);
  const auto s = sin(tilt), c = cos(tilt);
  const auto push = (9.81 + u[0]) * fg::concat(s[1] * c[0], -s[0], c[1] * c[0]);
  return concat(velocity, push - fg::Vec<3>{0, 0, 9.81F} + drag(velocity),
                (fg::slice<1, 2>(u) - tilt) / 0.15);
}

constexpr auto advance(auto x, auto u, auto drag) {
  return x + dt * rates(x + dt / 2 * rates(x, u, drag), u, drag);  // the midpoint rule
}

// What the real one meets: quadratic drag in a steady crosswind.
State fly(const State& x, const fg::Vec<3>& u) {
  return advance(x, u, [](const fg::Vec<3>& velocity) {
    const fg::Vec<3> air = velocity - fg::Vec<3>{0, 2, 0};
    return -0.2F * norm(air) * air;
  });
}

// Where each pillar stands now, and its velocity.
struct Pillars {
  fg::Vec<pillars> x{3, 6.5F, 9.5F}, y{0.3F, -2.0F, -0.4F}, speed{0, 0.9F, 0};
};

constexpr auto step = [](auto x, auto u, const Drag& drag, const Pillars&) {
  return advance(x, u, [&](auto velocity) { return drag(velocity); });
};
constexpr auto final_cost = [](auto x, const Drag&, const Pillars&) {
  return sum(square(fg::slice<0, 3>(x) - goal)) + 0.3 * sum(square(fg::slice<3, 3>(x)));
};
constexpr auto stage_cost = [](auto x, auto u, auto /*t*/, const Drag& drag, const Pillars& now) {
  return final_cost(x, drag, now) + dot(fg::Vec<3>{0.1F, 10, 10}, square(u));
};

// The distance from each pillar's axis when the step ends, the height, and the speed's square.
constexpr auto limited = [](auto next, auto /*u*/, auto t, const Drag&, const Pillars& now) {
  const auto aside = next[1] - now.y - dt * (t + 1) * now.speed;
  return concat(hypot(next[0] - now.x, aside), next[2], sum(square(fg::slice<3, 3>(next))));
};

// Trains on single steps of the real quadrotor, from random velocities.
Drag learn_drag(fg::Rng& rng) {
  std::vector<State> before(512), after;
  for (State& x : before) {
    fg::set_slice<3>(x, 7 * fg::uniform<3>(rng) - 3.5F);
    after.push_back(fly(x, {}));
  }
  const auto error = [](const Drag& drag, auto x, auto next) {
    const auto predicted =
        advance(x, fg::lift(x, fg::Vec<3>{}), [&](auto velocity) { return drag(velocity); });
    return mse(predicted / dt, next / dt);
  };
  auto drag = fg::init<Drag>(rng);
  fg::Adam<Drag> adam({.lr = 0.01});
  for (int update = 0; update < 3000; ++update)
    fg::train_step(error, drag, adam, fg::rows<8>(before), fg::rows<8>(after));
  return drag;
}

struct Flight {
  demo::Curve path{"flight"};
  std::vector<double> tick_us{};
  double clearance = 1e9, distance = 0;
  float passed_at = 0;  // where the moving pillar stood when the quadrotor was nearest
};

Flight fly_to_goal(const Drag& drag) {
  fg::Ilqr<8, 3, horizon, float, pillars + 2> mpc({.max_iter = 30});
  mpc.lower = {-5, -0.5F, -0.5F}, mpc.upper = {5, 0.5F, 0.5F};
  mpc.limits.lower = fg::as_rows<horizon>(fg::Vec<5>{radius, radius, radius, 0.5F, -INFINITY});
  mpc.limits.upper =
      fg::as_rows<horizon>(fg::Vec<5>{INFINITY, INFINITY, INFINITY, 2, top_speed * top_speed});
  mpc.limits.price[4] = 200;  // The speed limit is soft, and the others are hard.

  Flight flight;
  State x{0, 0, 1};
  Pillars now;
  float nearest = INFINITY;
  for (int tick = 0; tick < ticks; ++tick) {
    const auto start = std::chrono::steady_clock::now();
    mpc.solve(step, stage_cost, final_cost, limited, x, drag, now);
    const fg::Vec<3> u = mpc.controls.at(0);
    mpc.shift();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    if (tick > 0)
      flight.tick_us.push_back(took.count());  // The first plan is made before the start.
    mpc.options.max_iter = 3;

    x = fly(x, u), now.y = now.y + dt * now.speed;
    const fg::Vec<pillars> distances = hypot(x[0] - now.x, x[1] - now.y);
    flight.clearance = std::min<double>(flight.clearance, fg::min(distances) - radius);
    if (distances[1] < nearest) nearest = distances[1], flight.passed_at = now.y[1];
    flight.path.add(x[0], x[1]);
  }
  flight.distance = norm(fg::slice<0, 3>(x) - goal);
  return flight;
}

demo::Curve circle(const char* name, double x, double y, const char* dashes) {
  demo::Curve curve{.name = name, .colour = 4, .dashes = dashes};
  for (int i = 0; i <= 48; ++i)
    curve.add(x + radius * std::cos(i * std::numbers::pi / 24),
              y + radius * std::sin(i * std::numbers::pi / 24));
  return curve;
}

void obstacles(demo::CommandLine& line) {
  fg::Rng rng{line.seed()};
  line.finish();
  Flight learned = fly_to_goal(learn_drag(rng));
  const Flight unlearned = fly_to_goal(Drag{});

  const Pillars start;
  demo::plot("obstacles.svg", "From above, with the moving pillar where the quadrotor passes it",
             "metres",
             {learned.path, circle("pillar", start.x[0], start.y[0], "none"),
              circle("moving pillar", start.x[1], learned.passed_at, "4 3"),
              circle("", start.x[2], start.y[2], "none")},
             demo::Scale::equal);
  std::vector<double>& times = learned.tick_us;
  std::sort(times.begin(), times.end());
  std::printf(
      "result: distance=%.4f distance_unlearned=%.4f clearance=%.4f median_us=%.0f worst_us=%.0f\n",
      learned.distance, unlearned.distance, learned.clearance, times[times.size() / 2],
      times.back());
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(
      argc, argv,
      "usage: scripts/demo obstacles [--seed N]\n"
      "Flies a quadrotor between pillars by predictive control with a learned model, and\n"
      "reports how near it came to them, and the median and the worst time of a tick.",
      obstacles);
}
