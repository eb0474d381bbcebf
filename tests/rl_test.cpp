// The parts of reinforcement learning, against values by hand, and the guarantees of a run.
#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/tasks.hpp"

using tasks::BoxedPoint;
using tasks::numbers_of;
using tasks::Point;
using test::near;

namespace {

struct Outcome {
  float reward, terminated, truncated, number = 1;
};

struct Push {
  constexpr auto operator()(const auto& observation) const { return 0 * observation + 3; }
};

// It counts in a state of mixed types, and ends itself at a count that it has drawn.
struct Counter {
  using Actions = fg::Discrete<3>;
  int time_limit = 4;
  int longest = 100;

  constexpr auto reset(auto&& noise) const {
    return std::tuple(fg::cast<fg::Index>(fg::uniform<1>(noise) * longest) + 1,
                      fg::Vec<1, double>{1e10});
  }
  constexpr auto observe(const auto& state) const {
    return concat(std::get<1>(state) - 1e10, std::get<0>(state));
  }
  constexpr auto step(const auto& state, const auto& action, auto&& /*noise*/) const {
    const auto& [left, total] = state;
    return fg::Step{std::tuple(left - 1, total + action), 1, left == 1};
  }
};

struct Second {
  constexpr auto operator()(const auto& observation) const { return 0 * observation[0] + 2; }
};

// Private members without a list_saved.
class Opaque {
 public:
  using Actions = fg::Discrete<2>;
  static constexpr int time_limit = 7;

  explicit Opaque(float reward) : reward_(reward) {}
  fg::Vec<1> reset(fg::Rng& /*rng*/) { return {time_ = 0}; }
  fg::Step<fg::Vec<1>> step(fg::Index action, fg::Rng& /*rng*/) {
    if (time_ < 0) throw std::logic_error("no reset");
    return {{++time_}, time_ == 5 ? reward_ : static_cast<float>(action), false};
  }

 private:
  float reward_, time_ = -1;
};

struct Wrapped {
  Opaque inner{1};
  float more = 0;
};
struct Derived : BoxedPoint {
  float more = 0;
};
struct WithLists {
  float numbers[100];
  std::vector<std::pair<BoxedPoint, fg::Rng>> others;
};
static_assert(!fg::kit::Saveable<Opaque> && !fg::kit::Saveable<Wrapped> &&
              !fg::kit::Saveable<Derived>);
static_assert(fg::kit::Saveable<BoxedPoint> && fg::kit::Saveable<WithLists>);

template <class Run>
void check_repeats(const Run& start, int steps) {
  const test::Folder folder;
  Run unbroken = start, first = start;
  unbroken.learn(2 * steps);
  CHECK(numbers_of(unbroken) != numbers_of(start));
  first.learn(fg::Threads{3}, steps);
  fg::save(folder / "run", first);
  Run second = start;
  second.learn(1);
  fg::load(folder / "run", second);
  CHECK(second.progress().steps == steps);
  second.learn(fg::Threads{2}, steps);
  CHECK(numbers_of(second) == numbers_of(unbroken));

  const auto before = test::allocations_so_far().bytes;
  second.learn(steps);
  const auto between = test::allocations_so_far().bytes;
  second.learn(4 * steps);
  CHECK(test::allocations_so_far().bytes - between <= 5 * (between - before));

  typename Run::Policy alone;
  fg::load(folder / "run", alone, {.prefix = "policy"});
  CHECK(alone(fg::Vec<1>{0.5}) == first.policy()(fg::Vec<1>{0.5}));
}

}  // namespace

TEST_CASE("a time limit bootstraps, a termination does not, and neither looks past its episode") {
  const std::vector<Outcome> steps{{1, 0, 0}, {2, 0, 1}, {3, 1, 0},
                                   {4, 0, 0}, {5, 0, 0}, {6, 0, 0}};
  const std::vector<double> values{10, 20, 30, 40, 50, 60}, next{20, 100, 100, 50, 100, 8};
  std::vector<double> advantages;
  fg::estimate_advantages(advantages, steps, 6, values, next, {.discount = 0.5, .lambda = 0.5});
  CHECK(advantages ==
        std::vector<double>{1 + 32.0 / 4, 32, -27, -11 + -7.5 / 4, 5 - 50.0 / 4, -50});
  fg::estimate_advantages(advantages, steps, 2, values, next, {.discount = 0.5, .lambda = 0.5});
  CHECK(advantages[3] == -11);
  CHECK_FAILS(fg::estimate_advantages(advantages, steps, 4, values, next), "whole runs");
}

TEST_CASE("a crash goes on costing, and a goal or a penalty does not") {
  fg::CrashPrice crashes;
  crashes.observe(std::vector<Outcome>{{-1, 0, 0}, {-1, 0, 0}, {-4, 0, 0}, {-100, 1, 0, 4}});
  CHECK(crashes.after(Outcome{-3, 1, 0}) == -3);
  CHECK(crashes.after(Outcome{-100, 1, 0}) == -4);
  CHECK(crashes.after(Outcome{-2.25, 1, 0}) == 0);
  CHECK(crashes.after(Outcome{10, 1, 0}) == 0);
  CHECK(crashes.after(Outcome{-100, 1, 0, 4}) == 0);  // at the end of a fixed horizon
  CHECK(crashes.after(Outcome{-2.25, 1, 0}, fg::Termination::crash) == -2.25);
  CHECK(crashes.after(Outcome{-3, 1, 0}, fg::Termination::end) == 0);
  std::vector<double> advantages;
  const std::vector<double> zero{0};
  fg::estimate_advantages(advantages, std::vector<Outcome>{{-3, 1, 0}}, 1, zero, zero,
                          {.discount = 0.75, .crashes = crashes});
  CHECK(advantages[0] == -12);
}

TEST_CASE_TEMPLATE("copies start differently, and keep the true last observation", Task, Point,
                   BoxedPoint) {
  fg::Rng rng{1};
  fg::Copies copies(Task{}, 70, rng);
  std::vector<fg::Transition<Task>> steps;
  copies.run(Push{}, 21, steps);
  double returns = 0;
  for (std::size_t copy = 0; copy < 70; ++copy) {
    const auto* own = &steps[21 * copy];
    const float start = own[0].observation[0];
    CHECK(start != steps[(21 * copy + 21) % steps.size()].observation[0]);
    CHECK(own[0].action[0] == 3);  // The task gets 1.
    CHECK(own[18].truncated + own[19].terminated == 0);
    CHECK(own[19].truncated == 1);
    CHECK(own[19].next_observation[0] == near(start + 5));
    CHECK(std::abs(own[20].observation[0]) <= 1);
    CHECK(own[20].observation[0] != start);
    for (int t = 1; t <= 20; ++t) returns -= std::pow(start + t / 4.0, 2);
  }
  const fg::Episodes ended = copies.take_episodes();
  CHECK(ended.count == 70);
  CHECK(ended.lengths == 1400);
  CHECK(ended.returns == near(returns, 1e-5));

  fg::Copies staggered(Task{}, 400, rng);
  staggered.stagger();
  staggered.run(Push{}, 10, steps);
  const auto cut = std::ranges::count(steps, 1, &fg::Transition<Task>::truncated);
  CHECK(std::abs(cut - 200) < 40);
  CHECK(staggered.take_episodes().count == 0);
}

TEST_CASE("a state keeps its integers and doubles, and an evaluation counts each copy once") {
  fg::Rng rng{2};
  std::vector<fg::Transition<Counter>> steps;
  fg::Copies(Counter{4, 1 << 20}, 1, rng).run(Second{}, 4, steps);
  CHECK(steps[3].next_observation == fg::Vec<2>{8, steps[0].observation[1] - 4});

  // Lengths of 1 to 6 are cut at 4.
  const fg::Evaluation result = fg::evaluate(Counter{4, 6}, Second{}, 6000);
  CHECK(result.mean_return == near(result.mean_length));
  CHECK(result.mean_length == near(3, 0.015));
  CHECK(result.deviation == near(std::sqrt(8.0 / 6), 0.02));
  CHECK(result.terminated == near(4.0 / 6, 0.02));
}

TEST_CASE("a replay buffer keeps the latest") {
  fg::ReplayBuffer<Outcome> replay(3);
  fg::Rng rng{1};
  CHECK_FAILS(replay.sample(1, rng), "empty");
  for (const float reward : {100.F, 200.F, 1.F, 2.F, 6.F}) replay.add({reward, 0, 0});
  CHECK(fg::value([](auto step) { return step[&Outcome::reward]; }, replay.sample(9000, rng)) ==
        near(3, 0.02));
}

TEST_CASE("a run has the same bits however it is cut, shared out or resumed") {
  check_repeats(fg::Ppo(Point{}, {.copies = 300, .steps = 3, .epochs = 2, .batch = 450}), 2000);
  check_repeats(fg::Ppo(BoxedPoint{}, {.copies = 5, .steps = 13, .epochs = 2}), 200);
  check_repeats(fg::Sac(BoxedPoint{}, {.updates = 0.1, .warm_up = 50, .capacity = 100}), 150);
  check_repeats(fg::Shac(Point{}, {.copies = 70, .horizon = 7}), 1000);
}

TEST_CASE("a task that cannot be saved starts new episodes after a load") {
  const test::Folder folder;
  fg::Ppo run(Opaque(0), {.steps = 10}), other(Opaque(0), {.copies = 2});
  run.learn(400);
  fg::save(folder / "run", run);
  fg::load(folder / "run", other);
  CHECK(numbers_of(other) == numbers_of(run));
  CHECK(other.learn(400).steps == 800);
  CHECK(other.policy()(fg::Vec<1>{1}) == 1);
}

TEST_CASE("a run may be a member of what is saved, and may start from a policy") {
  struct Experiment {
    fg::Ppo<Point> run{Point{.origin = 50}, {.steps = 10}};
    int trial = 0;
  } first, second;
  const test::Folder folder;
  first.run.learn(400);
  fg::save(folder / "experiment", first);
  fg::load(folder / "experiment", second);
  CHECK(numbers_of(second.run) == numbers_of(first.run));

  fg::Ppo next(Point{.origin = 50}, {.steps = 10, .lr = 0});
  next.start_from(first.run.policy());
  CHECK(next.policy()(fg::Vec<1>{50.5}) == first.run.policy()(fg::Vec<1>{50.5}));
  next.learn(400);
  CHECK(test::flat(next.policy()) == test::flat(first.run.policy()));
}

TEST_CASE("the loss sees the observations as the rollout did") {
  // Without updates, each ratio is 1, so the actor's loss is the mean of the centred advantages.
  fg::Ppo run(Point{.origin = 50}, {.copies = 8, .steps = 4, .lr = 0});
  run.learn(64);
  run.task().meter = 30;
  CHECK(std::abs(run.learn(32).actor_loss) < 1e-5);
}

TEST_CASE("a failure names its copy and step, and leaves the policy") {
  fg::Ppo box(BoxedPoint{.fails_at = 45}, {.copies = 3, .steps = 20});
  box.learn(120);
  const auto before = numbers_of(box);
  CHECK_FAILS(box.learn(fg::Threads{2}, 1000), "copy 0 of the task failed at step ");
  CHECK(numbers_of(box) == before);
  CHECK(box.learn(60).steps == 180);
  CHECK_FAILS(fg::evaluate(BoxedPoint{.fails_at = 3}, Push{}),
              "step 3 of its episode, which is its step 3 in all: the gearbox broke");
  CHECK_FAILS(fg::evaluate(Opaque(0), Second{}), "its action is 2, but there are 2 choices");
  CHECK_FAILS(fg::Ppo(Opaque(NAN)).learn(1), "step 5 of its episode");
  CHECK_FAILS(fg::Ppo(Opaque(INFINITY)).learn(1), "its reward is NaN or infinite");

  // The first copy that starts beyond 0.9 is the first to pass 1.4, at its second step.
  fg::Rng rng{5}, same = rng;
  std::vector<fg::Transition<Point>> steps;
  fg::Copies(Point{}, 100, rng).run(Push{}, 1, steps);
  const auto copy =
      std::ranges::find_if(steps, [](const auto& step) { return step.observation[0] > 0.9; }) -
      steps.begin();
  fg::Copies poisoned(Point{.poison = 1.4F}, 100, same);
  CHECK_FAILS(poisoned.run(Push{}, 5, steps),
              "copy " + std::to_string(copy) + " of the task failed at step 2 of");

  fg::Shac shac(Point{});
  shac.learn(2000);
  const auto learnt = numbers_of(shac);
  shac.task().poison = -1;
  CHECK_FAILS(shac.learn(1000), "copy 0 of the task failed at step ");
  CHECK(numbers_of(shac) == learnt);
  shac.task().poison = 1e9;
  CHECK(shac.learn(1000).steps == 3048);
}

TEST_CASE("options are checked") {
  CHECK_FAILS(fg::Ppo(Point{}, {.copies = -1}), "copies, but got -1");
  CHECK_FAILS(fg::Ppo(Point{}, {.discount = 1}), "the option discount");
  CHECK_FAILS(fg::Shac(Point{}, {.lr = NAN}), "the option lr");
  CHECK_FAILS(fg::Ppo(Point{}, {.copies = 1000, .steps = 1'000'000}).learn(1), "a rollout takes");
  CHECK_FAILS(fg::Ppo(Point{}).learn(-1), "but got -1");
  fg::Ppo run(Point{});
  run.options.copies = 3;
  CHECK_FAILS(run.learn(1), "cannot change");
}

TEST_CASE("a run reports to a function and to a log") {
  const test::Folder folder;
  std::vector<fg::Progress> reports;
  for (int part = 0; part < 2; ++part) {
    fg::Ppo run(Point{}, {.copies = 8, .steps = 40, .epochs = 1});
    run.log = fg::TrainingLog(folder / "runs/first");
    run.on_iteration = [&](const fg::Progress& now) {
      return reports.push_back(now), now.steps < 900;
    };
    CHECK(run.learn(10'000).steps == 960);
  }
  const auto table = fg::load_table<double>(folder / "runs/first/log.csv");
  CHECK(table.names()[1] == "return");
  REQUIRE(table.rows() == 6);
  for (std::size_t i = 0; i < 6; ++i) {
    CHECK(table(i, 0) == static_cast<double>(reports[i].steps));
    CHECK(table(i, 1) == reports[i].mean_return);
    CHECK(table(i, 2) == 20);
  }
  CHECK_FAILS(fg::TrainingLog(folder / "runs/first").add(0, {{"other", 1}}), "other columns");
  CHECK_FAILS(fg::TrainingLog(folder / "runs/first/log.csv").add(0, {{"x", 1}}),
              "cannot make the folder");
  fg::TrainingLog(folder / "odd").add(3, {{"=a,\"b\"", 1.5}});
  CHECK(test::bytes_of(folder / "odd/log.csv") == "\"step\",\"' =a,\"\"b\"\"\"\n3,1.5\n");
  CHECK(fg::detail::crc32_of<fg::detail::crc32c_polynomial>("123456789") ==
        0xE3069283);  // RFC 3720's
}
