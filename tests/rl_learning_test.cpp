// With their default options, the learners reach the known optimum of small tasks, in any units.
#include "support/tasks.hpp"

using tasks::Point;

namespace {

// To wait pays 1 at each step, and to leave pays 4 once. A time limit of 2 that counted as an end
// would make leaving better.
struct Patience {
  using Actions = fg::Discrete<2>;
  static constexpr int time_limit = 2;

  constexpr auto reset(auto&& noise) const { return fg::uniform<1>(noise); }
  constexpr auto observe(const auto& x) const { return x; }
  constexpr auto step(const auto& x, const auto& leaves, auto&& /*noise*/) const {
    return fg::Step{x, 1 + 3 * leaves, leaves};
  }
};

// Each step costs 1, until the point has passed a goal on its right.
struct Hurry {
  using Actions = fg::Continuous<1>;
  static constexpr int time_limit = 30;

  constexpr auto reset(auto&& noise) const { return fg::uniform<1>(noise); }
  constexpr auto observe(const auto& x) const { return x; }
  constexpr auto step(const auto& x, const auto& action, auto&& /*noise*/) const {
    return fg::Step{x + 0.25 * action, -1 - 0.01 * square(action), x + 0.25 * action > 1};
  }
};

// Five steps of x += u, at a cost of u^2 each and of 10 x^2 at the end. By the Riccati recursion,
// the least cost from x is x^2 / 5.1.
struct Docking {
  using Actions = fg::Continuous<1>;
  static constexpr int time_limit = 1000;

  constexpr auto reset(auto&& noise) const { return concat(2 * fg::uniform<1>(noise) - 1, 0); }
  constexpr auto observe(const auto& state) const { return state; }
  constexpr auto step(const auto& state, const auto& u, auto&& /*noise*/) const {
    const auto next = state + concat(u, 1);
    const auto is_over = next[1] >= 5;
    return fg::Step{next, -square(u) - 10 * is_over * square(next[0]), is_over};
  }
};

struct OwnActor {
  fg::Linear<1, 1> line;
  constexpr auto operator()(const auto& x) const { return line(x); }
};

// The policy's return in the plain units.
double return_of(const auto& run, Point task) {
  task.unit = 1, task.bonus = 0;
  return fg::evaluate(task, run.policy(), 2000).mean_return;
}

template <class Run>
inline constexpr int steps_for =
    std::is_same_v<typename Run::Options, fg::SacOptions> ? 4000 : 40'000;

}  // namespace

TEST_CASE_TEMPLATE("the optimum, in any units", Run, fg::Ppo<Point>, fg::Sac<Point>,
                   fg::Shac<Point>) {
  for (const Point& task :
       {Point{}, Point{.meter = 1e-6F, .unit = 1e-7F},
        Point{.meter = 1e4F, .origin = 1e6F, .unit = 1e5F}, Point{.bonus = 1000}}) {
    CAPTURE(task.meter);
    CAPTURE(task.bonus);
    Run run(task);
    run.learn(steps_for<Run>);
    CHECK(return_of(run, task) > Point::best_return - 0.06);
  }
}

TEST_CASE_TEMPLATE("a crash never looks cheap", Run, fg::Ppo<Point>, fg::Sac<Point>,
                   fg::Shac<Point>) {
  // Each step costs 1 more, so jumping off the cliff at once would give the highest sum.
  const Point task{.unit = 4, .bonus = -1, .cliff = 1};
  Run run(task);
  run.learn(steps_for<Run>);
  CHECK(fg::evaluate(task, run.policy()).terminated == 0);
}

TEST_CASE_TEMPLATE("a goal is no crash", Run, fg::Ppo<Hurry>, fg::Sac<Hurry>, fg::Shac<Hurry>) {
  Run run(Hurry{});
  run.learn(steps_for<Run>);
  CHECK(fg::evaluate(Hurry{}, run.policy(), 1000).mean_length < 2.5 + 0.3);
}

TEST_CASE_TEMPLATE("a final cost is no crash", Run, fg::Ppo<Docking>, fg::Sac<Docking>,
                   fg::Shac<Docking>) {
  Run run(Docking{});
  run.learn(3 * steps_for<Run>);
  CHECK(fg::evaluate(Docking{}, run.policy(), 2000).mean_return > -1.25 / 3 / 5.1);
}

TEST_CASE("a long run does not learn to escape its own noise") {
  fg::Shac run(Docking{});
  run.learn(600'000);
  CHECK(fg::evaluate(Docking{}, run.policy(), 2000).mean_return > -1.05 / 3 / 5.1);
}

TEST_CASE("a time limit is no termination") {
  fg::Ppo run(Patience{}, {.discount = 0.9});
  run.learn(60'000);
  CHECK(fg::evaluate(Patience{}, run.policy()).terminated == 0);
}

TEST_CASE("a user's networks, without a critic, and in bfloat16") {
  fg::Shac run(Point{}, OwnActor{}, fg::Linear<1, 1>{}, {.critic = false, .lr = 0.1});
  run.learn(40'000);
  CHECK(return_of(run, {}) > Point::best_return - 0.06);
  fg::Ppo rounded(Point{});
  rounded.learn(fg::Bfloat16{}, 40'000);
  CHECK(return_of(rounded, {}) > Point::best_return - 0.06);
}
