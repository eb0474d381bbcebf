// Optimizers, schedules, parts of a model, several models, and reports on them.
#include <thread>

#include "support/reference.hpp"

using test::Doubles;
using test::flat;
using test::mentions;
using test::near;

namespace {

using Net = fg::BasicMlp<double, fg::Tanh, 3, 4, 2>;
constexpr auto loss = [](const Net& net, auto x, auto y) { return mse(net(x), y); };

auto inputs() { return fg::rows<3>(test::pattern(15, 0.7)); }
auto targets() { return fg::rows<2>(test::pattern(10, 1.9)); }

// Calls step(net, number) on PyTorch's problem.
double error_of_steps(const char* name, auto step, int steps = 8) {
  auto net = test::filled<Net>();
  for (int i = 0; i < steps; ++i) step(net, i);
  return test::largest_error(test::row_by_row(net), test::reference(name));
}

double error_of(const char* name, auto optimizer, int steps = 8) {
  return error_of_steps(
      name, [&](Net& net, int) { fg::train_step(loss, net, optimizer, inputs(), targets()); },
      steps);
}

void check_schedule(const char* name, auto make) {
  fg::SGD<Net> sgd({.lr = 0.5});
  auto schedule = make(sgd);
  Doubles rates;
  for (; rates.size() < 10; schedule.step(sgd)) rates.push_back(sgd.lr());
  CHECK_MESSAGE(test::largest_error(rates, test::reference(name)) < 1e-12, name);
}

}  // namespace

TEST_CASE("AdamW, RMSprop and L-BFGS follow PyTorch") {
  CHECK(error_of("adamw", fg::AdamW<Net>{}) < 1e-11);
  CHECK(error_of("adamw_options", fg::AdamW<Net>({.lr = 0.05, .weight_decay = 0.3})) < 1e-11);
  CHECK(error_of("rmsprop", fg::RMSprop<Net>{}) < 1e-11);
  CHECK(error_of("rmsprop_options", fg::RMSprop<Net>({.alpha = 0.9,
                                                      .eps = 1e-3,
                                                      .weight_decay = 0.1,
                                                      .momentum = 0.5,
                                                      .centered = true})) < 1e-11);
  CHECK(error_of("lbfgs", fg::LBFGS<Net>({.lr = 0.3, .max_iter = 4, .history_size = 3}), 3) < 1e-9);
}

TEST_CASE("L-BFGS with a line search") {
  using Point = fg::Vec<2, double>;
  const fg::LBFGSOptions options{
      .max_iter = 100, .tolerance_change = 1e-14, .line_search_fn = fg::LineSearch::strong_wolfe};
  const auto rosenbrock = [](auto p) {
    return square(1 - p[0]) + 100 * square(p[1] - p[0] * p[0]);
  };
  Point p{-1.2, 1};
  CHECK(fg::train_step(rosenbrock, p, fg::LBFGS<Point>(options)) == near(24.2));
  CHECK(test::largest_error(flat(p), {1, 1}) < 1e-6);

  // A full step leaves the domain.
  const auto barrier = [](auto v) { return sum(50 * v - log(v)); };
  p = {0.1, 0.3};
  fg::LBFGS<Point> plain;
  CHECK_FAILS(fg::train_step(barrier, p, plain), "nothing was updated");
  CHECK(p == Point{0.1, 0.3});
  CHECK(plain.steps() == 0);
  fg::train_step(barrier, p, fg::LBFGS<Point>(options));
  CHECK(test::largest_error(flat(p), {0.02, 0.02}) < 1e-7);

  // One draw of noise serves the whole step.
  const auto noisy = [](auto v, auto noise) { return sum(square(v - fg::normal<2>(noise))); };
  fg::Rng rng{1}, same{1};
  fg::train_step(fg::Threads{2}, noisy, p, fg::LBFGS<Point>(options), rng, fg::samples(600));
  CHECK(norm(fg::value_and_grad(noisy, p, same, fg::samples(600)).gradient) < 1e-6);
  CHECK(rng == same);
}

TEST_CASE("schedules follow PyTorch") {
  check_schedule("step", [](auto& o) { return fg::StepLR(o, {.step_size = 3}); });
  check_schedule("exponential", [](auto& o) { return fg::ExponentialLR(o, {.gamma = 0.8}); });
  check_schedule("cosine",
                 [](auto& o) { return fg::CosineAnnealingLR(o, {.T_max = 7, .eta_min = 0.01}); });
  check_schedule("linear", [](auto& o) { return fg::LinearLR(o, {}); });
  check_schedule("lambda", [](auto& o) {
    return fg::LambdaLR(o, [](double t) { return 1 / std::sqrt(t + 1); });
  });
  check_schedule("warm_up", [](auto& o) {
    return fg::SequentialLR(o, fg::LinearLR(o, {.start_factor = 0.1, .total_iters = 3}),
                            fg::CosineAnnealingLR(o, {.T_max = 6}), 3);
  });
  fg::Adam<Net> adam;
  CHECK_FAILS(fg::StepLR(adam, {}), "step_size must be at least 1");
}

TEST_CASE("freezing, options for a sub-model, and clipping by value follow PyTorch") {
  fg::Adam<Net> thawing({.lr = 0.1});
  thawing.freeze("0");
  CHECK(error_of_steps("frozen", [&](Net& net, int step) {
          if (step == 4) thawing.unfreeze("0");
          fg::train_step(loss, net, thawing, inputs(), targets());
        }) < 1e-11);
  CHECK_FAILS(thawing.freeze("0.w"),
              "no part named \"0.w\"; its parameters are 0.weight, 0.bias, 2.weight");

  fg::Adam<Net> adam({.lr = 0.1});
  adam.set_options("2", {.lr = 0.01, .weight_decay = 0.1});
  fg::CosineAnnealingLR schedule(adam, {.T_max = 6, .eta_min = 0.002});
  CHECK(error_of_steps("groups", [&](Net& net, int) {
          fg::train_step(loss, net, adam, inputs(), targets());
          schedule.step(adam);
        }) < 1e-11);

  // The batch comes in two parts, whose gradients are accumulated.
  fg::SGD<Net> sgd({.lr = 0.5});
  Net total;
  CHECK(error_of_steps("clipped", [&](Net& net, int) {
          fg::zero_grad(total);
          for (const auto& part : {std::vector<int>{0, 1}, std::vector<int>{2, 3, 4}}) {
            const auto result =
                fg::value_and_grad(loss, net, inputs().select(part), targets().select(part));
            fg::accumulate(total, result.gradient, static_cast<double>(part.size()) / 5);
          }
          fg::clip_grad_value(total, 0.05);
          sgd.step(net, total);
        }) < 1e-11);
}

TEST_CASE("Polyak averaging moves parameters, and copies buffers") {
  struct Model {
    fg::Param<2> weight;
    fg::RunningNorm<1> norm;
  };
  Model target{{4, 8}, {}}, source{{8, 0}, {}};
  source.norm.update(fg::Vec<1>{5});
  fg::polyak(target, source, 0.25);
  CHECK(flat(target) == Doubles{5, 6});
  CHECK((target.norm.running_mean[0] == 5 && target.norm.count == 1));
  CHECK_FAILS(fg::polyak(target, source, 2), "from 0 to 1");
}

TEST_CASE("a joint loss gives each model its own gradient and optimizer") {
  using Scale = fg::Linear<1, 1, float, false>;
  Scale actor{{2}, {}}, critic{{3}, {}};
  fg::SGD<Scale> fast({.lr = 0.5}), slow({.lr = 0.25});
  const auto joint = [](const auto& both, auto s) {
    return std::get<1>(both)(std::get<0>(both)(s));
  };
  CHECK(fg::train_step(joint, std::tie(actor, critic), std::tie(fast, slow), fg::Vec<1>{1}) == 6);
  CHECK(flat(std::tie(actor, critic)) == Doubles{0.5, 2.5});
  slow.options.lr = -1;
  CHECK_FAILS(fg::train_step(joint, std::tie(actor, critic), std::tie(fast, slow), fg::Vec<1>{1}),
              "lr");
  CHECK((flat(actor) == Doubles{0.5} && fast.steps() == 1));
}

TEST_CASE("an ensemble has the bits of separate runs, on a pool and on the user's threads") {
  constexpr auto noisy = [](const Net& net, auto x, auto y, auto noise) {
    return mse(net(x + fg::normal<3>(noise)), y);
  };
  struct Ensemble {
    std::array<Net, 5> nets;
    std::array<fg::Adam<Net>, 5> adams;
    std::array<fg::Rng, 5> rngs{fg::Rng{0}, fg::Rng{1}, fg::Rng{2}, fg::Rng{3}, fg::Rng{4}};
  } start;
  for (int i = 0; i < 5; ++i) fg::init(start.nets[i], start.rngs[i]);
  const auto x = fg::rows<3>(test::pattern(3 * 700, 0.7));
  const auto y = fg::rows<2>(test::pattern(2 * 700, 1.9));
  const fg::Threads pool{3};
  const auto alone = [&](Ensemble& e, int i) {
    for (int step = 0; step < 4; ++step)
      fg::train_step(pool, noisy, e.nets[i], e.adams[i], x, y, e.rngs[i]);
  };

  Ensemble separate = start, together = start, tasks = start, threaded = start;
  for (int i = 0; i < 5; ++i) alone(separate, i);
  for (int step = 0; step < 4; ++step)
    fg::train_each(pool, noisy, together.nets, together.adams, x, y, fg::each(together.rngs));
  fg::parallel_for(pool, 5, [&](int i) { alone(tasks, i); });
  std::array<std::thread, 5> threads;
  for (int i = 0; i < 5; ++i) threads[i] = std::thread([&, i] { alone(threaded, i); });
  for (std::thread& thread : threads) thread.join();
  for (const Ensemble* other : {&together, &tasks, &threaded})
    CHECK(flat(other->nets) == flat(separate.nets));

  together.adams[3].options.eps = -1;
  together.adams[1].options.lr = -1;
  CHECK_FAILS(
      fg::train_each(pool, noisy, together.nets, together.adams, x, y, fg::each(together.rngs)),
      "Adam's lr");
  CHECK(together.adams[4].steps() == 5);
  CHECK_FAILS(
      fg::train_each(noisy, together.nets, together.adams, x, y, fg::each(std::vector<fg::Rng>(2))),
      "5 models, but 2");
}

TEST_CASE("a model prints as a table, and a health report marks what does not learn") {
  struct Model {
    fg::RunningNorm<1> input;
    fg::Param<2> used{3, 4}, unused, frozen;
  } model;
  CHECK(fg::summary(model) ==
        "name                shape    type  trained\n"
        "input.running_mean      1  double        0\n"
        "input.running_var       1  double        0\n"
        "used                    2   float        2\n"
        "unused                  2   float        2\n"
        "frozen                  2   float        2\n"
        "total                                    6\n");

  fg::SGD<Model> sgd({.lr = 0.1});
  sgd.freeze("frozen");
  const auto f = [](const Model& m, auto scale) {
    return scale * (sum(square(m.used)) + sum(m.frozen));
  };
  const fg::Health health = fg::report_step(f, model, sgd, 1);
  CHECK(health.parameters[0].gradient_norm == near(10));
  CHECK(health.parameters[0].change == near(1));
  CHECK(health.parameters[0].norm == near(4));
  CHECK(health.parameters[0].warning.empty());
  CHECK(health.parameters[1].warning == "no gradient");
  CHECK(health.parameters[2].warning == "unchanged");
  CHECK_FALSE(health.ok);
  CHECK_FALSE(health);
  CHECK(fg::health(fg::Vec<1>{0}, fg::Vec<1>{1}, fg::Vec<1>{-1}).ok);
  CHECK(mentions(fg::report_step(f, model, sgd, test::infinity).text(), "not finite"));
  CHECK(sgd.steps() == 1);
}

TEST_CASE("L-BFGS finds the domain at any scale, within max_eval, or says that it cannot") {
  using Point = fg::Vec<1, double>;
  for (const int most : {2, 25}) {
    Point c{5e-8};
    fg::LBFGS<Point> lbfgs({.max_eval = most, .line_search_fn = fg::LineSearch::strong_wolfe});
    for (int step = 0; step < 40; ++step) {
      int evaluations = 0;
      lbfgs.step(c, [&](Point& gradient) {
        ++evaluations;
        gradient[0] = 1e8 - 1 / c[0];
        return c[0] / 1e-8 - std::log(c[0] / 1e-8);
      });
      CHECK(evaluations <= most);
    }
    CHECK(c[0] / 1e-8 == test::near(1, 1e-3));

    const auto cliff = [&](Point& gradient) { return gradient[0] = 1, c[0] < 0 ? test::nan : 0; };
    c[0] = 0;
    lbfgs = fg::LBFGS<Point>(lbfgs.options);
    CHECK_FAILS(
        [&] {
          for (int step = 0; step < 40; ++step) lbfgs.step(c, cliff);
        }(),
        "no point");
    CHECK(c[0] == 0);
  }
  fg::Vec<1> x{1};
  fg::LBFGS<fg::Vec<1>> reckless({.lr = 1e40, .max_iter = 1});
  CHECK_FAILS(fg::train_step([](auto v) { return v * v; }, x, reckless), "update is not finite");
  CHECK(x[0] == 1);
}

TEST_CASE("tied optimizers make no update if one would overflow") {
  struct One {
    fg::Param<1> w;
  } a{{1}}, b{{1}};
  fg::SGD<One> slow({.lr = 1}), fast({.lr = 1e30});
  const auto loss = [](const auto& both) {
    return std::get<0>(both).w + 1e20 * std::get<1>(both).w;
  };
  CHECK_FAILS(fg::train_step(loss, std::tie(a, b), std::tie(slow, fast)), "not finite");
  CHECK(a.w[0] == 1);
}

TEST_CASE("a model may be a C array") {
  const fg::Param<1> factors[2] = {{{2}}, {{3}}};
  const auto product = [](const auto& f, auto x) { return f[0] * x * f[1]; };
  const auto result = fg::value_and_grad(product, factors, fg::Vec<1>{5});
  CHECK(result.gradient[0][0] == 15);
  CHECK(result.gradient[1][0] == 10);
}
