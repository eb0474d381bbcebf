// A run that is saved and loaded goes on as if it had never stopped.
#include <memory>

#include "support/check.hpp"
#include "support/files.hpp"

namespace {

struct Net {
  fg::RunningNorm<3> norm;
  fg::Linear<3, 5> fc1;
  fg::Linear<5, 1> head;
};

constexpr auto noisy_loss = [](const Net& net, auto row, auto noise) {
  const auto hidden = tanh(net.fc1(net.norm(fg::slice<0, 3>(row))));
  return fg::mse(net.head(fg::Dropout<0.2>{}(hidden, noise)), row[3]);
};

const std::vector<float> data = [] {
  fg::Rng rng{1};
  return test::random_values(4 * 700, rng);
}();

template <class Optimizer, class Schedule>
struct Run {
  Net net;
  Optimizer optimizer;
  Schedule schedule;
  fg::Rng rng;
  fg::Batches batches;
  std::vector<float> losses;

  void start(const typename Optimizer::Options& options, const auto& curve) {
    rng = fg::Rng{7};
    fg::init(net, rng);
    optimizer = options;
    schedule.options = curve;
    schedule.apply(optimizer);
    batches = fg::Batches(700, 300, rng);
  }

  void train(std::size_t until, int threads) {
    const fg::Threads pool{threads};
    while (losses.size() < until) {
      if (losses.size() == 20) optimizer.freeze("fc1.bias");
      if (losses.size() == 25) optimizer.set_options("head", {.lr = 0.002});
      if (losses.size() == 50) optimizer.unfreeze("fc1.bias");
      const auto chosen = batches.next();
      const auto rows = fg::rows<4>(data).select(chosen);
      net.norm.update(rows.template columns<0, 3>());
      losses.push_back(fg::train_step(pool, noisy_loss, net, optimizer, rows, rng));
      schedule.step(optimizer);
    }
  }
};

// The second process starts from nothing but the file.
template <class Optimizer, class Schedule>
void check_resume(const typename Optimizer::Options& options,
                  const decltype(Schedule::options)& curve) {
  const test::Folder folder;
  const auto process = [&](std::size_t until, int threads) {
    return test::status_of(test::start_process([&] {
      Run<Optimizer, Schedule> run;
      until == 37 ? run.start(options, curve) : void(fg::load(folder / "run", run));
      run.train(until, threads);
      fg::save(folder / "run", run);
      return true;
    }));
  };
  REQUIRE(process(37, 3) == 0);
  REQUIRE(process(100, 2) == 0);
  Run<Optimizer, Schedule> unbroken, resumed;
  unbroken.start(options, curve);
  unbroken.train(100, 1);
  fg::load(folder / "run", resumed);
  CHECK(resumed.losses == unbroken.losses);
  CHECK(test::flat(resumed.net) == test::flat(unbroken.net));
  fg::save(folder / "unbroken", unbroken);
  CHECK(test::bytes_of(folder / "run") == test::bytes_of(folder / "unbroken"));
}

struct Harmonic {
  double half_life = 1;
  double operator()(std::int64_t step) const {
    return 1 / (1 + static_cast<double>(step) / half_life);
  }
};

// A user's rule, whose moment has no name.
struct Adagrad {
  struct Options {
    double lr = 0.1;
  };
  static constexpr int moments = 1;
  static std::array<double, 1> coefficients(const Options& options) { return {options.lr}; }
  static constexpr auto update(auto k, auto weight, auto gradient, auto total) {
    total = total + gradient * gradient;
    return std::tuple(weight - k[0] * gradient / sqrt(total + 1e-8), total);
  }
};

}  // namespace

TEST_CASE("37 steps, a new process and 63 more give the bits of 100") {
  check_resume<fg::Adam<Net>, fg::CosineAnnealingLR>({.lr = 0.01, .betas = {0.8, 0.99}},
                                                     {100, 1e-4});
  check_resume<fg::AdamW<Net>, fg::StepLR>({.lr = 0.01, .weight_decay = 0.1}, {30, 0.5});
  check_resume<fg::SGD<Net>, fg::SequentialLR<fg::LinearLROptions, fg::ExponentialLROptions>>(
      {.lr = 0.05, .momentum = 0.9, .nesterov = true}, {{0.1, 1, 45}, {0.97}, 45});
  check_resume<fg::RMSprop<Net>, fg::LambdaLR<Harmonic>>({.momentum = 0.5, .centered = true},
                                                         {{40}});
  check_resume<fg::Optimizer<Adagrad, Net>, fg::ExponentialLR>({.lr = 0.2}, {0.99});
}

TEST_CASE("L-BFGS keeps its history") {
  const auto rosenbrock = [](auto x) {
    return 100 * fg::square(x[1] - x[0] * x[0]) + fg::square(1 - x[0]);
  };
  using Point = fg::Vec<2, double>;
  Point x{-1.2, 1}, resumed_x;
  fg::LBFGS<Point> lbfgs(
      {.max_iter = 4, .history_size = 3, .line_search_fn = fg::LineSearch::strong_wolfe});
  fg::LBFGS<Point> resumed;
  const test::Folder folder;
  for (int step = 0; step < 4; ++step) {
    fg::save(folder / "run", std::tie(x, lbfgs));
    fg::load(folder / "run", std::tie(resumed_x, resumed));
    fg::train_step(rosenbrock, x, lbfgs);
    fg::train_step(rosenbrock, resumed_x, resumed);
    CHECK(test::flat(resumed_x) == test::flat(x));
  }
  CHECK(resumed.steps() == 4);
  fg::LBFGS<fg::Vec<3>> other;
  CHECK_FAILS(fg::load(folder / "run", other, {.prefix = "1"}), "a model of another size");
}

TEST_CASE("solvers keep their frozen parts and bounds, and which options were set") {
  struct Model {
    fg::Param<1, double> a{1}, b{1}, c{1};
  };
  const auto off = [](const Model& m) { return concat(m.a, m.b, m.c) - 3; };
  const auto loss = [](const Model& m) { return sum(square(concat(m.a, m.b, m.c) - 3)); };
  fg::LBFGS<Model> lbfgs({.max_iter = 20}), resumed({.tolerance_grad = 1e-7});
  fg::LevenbergMarquardt<Model> marquardt, resumed_marquardt;
  lbfgs.freeze("a"), lbfgs.bound("b", 0, 2);
  marquardt.freeze("a"), marquardt.bound("b", 0, 2);
  resumed.freeze("c");
  const test::Folder folder;
  fg::save(folder / "run", std::tie(lbfgs, marquardt));
  fg::load(folder / "run", std::tie(resumed, resumed_marquardt));
  CHECK(resumed.options.max_iter.is_set());
  CHECK(!resumed.options.tolerance_grad.is_set());
  Model least, fitted;
  fg::minimize(loss, least, resumed);
  fg::least_squares(off, fitted, resumed_marquardt);
  CHECK(test::largest_error(test::flat(least), {1, 2, 3}) < 1e-7);
  CHECK(test::largest_error(test::flat(fitted), {1, 2, 3}) < 1e-7);
  fg::LBFGS<fg::Vec<2>> other;
  CHECK_FAILS(fg::load(folder / "run", other, {.prefix = "0"}),
              "bounds of a model of another size");
}

TEST_CASE("after a load, a new rate and a new schedule keep Adam's moments") {
  using Weight = fg::Vec<1, double>;
  Weight w;
  fg::Adam<Weight> adam({.lr = 0.1, .betas = {0.5, 0.75}, .eps = 0});
  fg::ExponentialLR decay(adam, {0.5});
  adam.step(w, Weight{2});
  decay.step(adam);
  const test::Folder folder;
  fg::save(folder / "run", std::tie(w, adam, decay));

  fg::Adam<Weight> loaded;
  fg::ExponentialLR loaded_decay;
  fg::load(folder / "run", std::tie(w, loaded, loaded_decay));
  CHECK(loaded.lr() == 0.05);
  loaded.options.lr = 0.3;
  loaded_decay = fg::ExponentialLR(loaded, {0.9});
  loaded.step(w, Weight{-4});
  const double mean = (0.5 * 1 + 0.5 * -4) / (1 - 0.25);
  const double mean_square = (0.75 * 1 + 0.25 * 16) / (1 - 0.5625);
  CHECK(w[0] == test::near(-0.1 - 0.3 * mean / std::sqrt(mean_square), 1e-12));
}

TEST_CASE("a load replaces the order that Batches was dealing") {
  fg::Rng rng{3};
  fg::Batches batches(10, 3, rng), other(10, 4, rng);
  batches.next();
  other.next();
  const test::Folder folder;
  fg::save(folder / "batches", batches);
  fg::load(folder / "batches", other);
  for (int i = 0; i < 9; ++i) CHECK(std::ranges::equal(batches.next(), other.next()));
}

TEST_CASE("tied optimizers, a schedule of a lambda, and a model too big for the stack") {
  const auto big = std::make_unique<fg::Linear<1024, 1024>>();
  fg::Linear<1, 1> small;
  fg::SGD<std::tuple<fg::Linear<1024, 1024>, fg::Linear<1, 1>>> sgd;
  const double rate = 0.5;
  fg::LambdaLR schedule(sgd, [&rate](std::int64_t step) { return std::pow(rate, step); });
  schedule.step(sgd);
  big->weight(1000, 3) = 5;
  const test::Folder folder;
  fg::save(folder / "run", std::tie(*big, small, sgd, schedule));
  schedule.step(sgd);
  big->weight(1000, 3) = 0;
  fg::load(folder / "run", std::tie(*big, small, sgd, schedule));
  CHECK(big->weight(1000, 3) == 5);
  CHECK(schedule.position == 1);
  CHECK(sgd.lr() == 0.5e-3);
}

namespace {

int initialisers_run = 0;

struct Counted {
  int first = ++initialisers_run;
  fg::Rng rng{first};
};

}  // namespace

TEST_CASE("finding the keys makes no object of its own") {
  const test::Folder folder;
  fg::save(folder / "run", Counted{});
  CHECK(initialisers_run == 1);
}

// version1.safetensors holds this run after 37 steps, and an L-BFGS after one. It must open in
// every later release.
TEST_CASE("a checkpoint of format version 1") {
  Run<fg::Adam<Net>, fg::CosineAnnealingLR> run, again;
  fg::LBFGS<fg::Vec<2>> lbfgs;
  again.start({.lr = 0.01}, fg::CosineAnnealingLROptions{100});
  again.train(37, 1);
  fg::load(test::reference_file("version1.safetensors"), std::tie(run, lbfgs));
  CHECK(run.optimizer.steps() == 37);
  CHECK(lbfgs.options.max_iter.value_or(0) == 3);
  CHECK(!lbfgs.options.tolerance_grad.is_set());
  run.train(60, 1);
  again.train(60, 1);
  CHECK(test::largest_error(test::flat(run.net), test::flat(again.net)) < 1e-4);
}
