// Least squares and minimize, against SciPy and closed forms, and the Jacobian by a model.
#include <sstream>

#include "support/allocations.hpp"
#include "support/reference.hpp"

using test::Doubles;
using test::flat;
using test::largest_error;
using test::mentions;
using Pair = fg::Vec<2, double>;

namespace {

struct Decay {
  fg::Param<1, double> size{1}, rate{1}, floor{1};
};

constexpr auto misfit = [](const Decay& m, auto row) {
  return m.size * fg::exp(-row[0] * m.rate) + m.floor - row[1];
};

// As in reference/generate_solvers.py.
std::vector<Pair> measured(double outliers = 0, int count = 70) {
  std::vector<Pair> rows;
  for (int i = 0; i < count; ++i) {
    const double x = i % 70 / 10.0, noise = 0.05 * std::sin(1 + 0.7 * i * i);
    rows.push_back({x, 3 * std::exp(-0.7 * x) + 1 + noise + (i % 9 == 4 ? outliers : 0)});
  }
  return rows;
}

void check_fit(const std::string& name, const Decay& fitted, const fg::SolveReport& report) {
  INFO(name, ": ", report);
  Doubles got = flat(fitted);
  got.push_back(report.cost);
  CHECK(report.converged);
  CHECK(largest_error(got, test::reference(name)) < 1e-7);
}

// Wide enough that its states' tangents come from reverse sweeps.
struct Plant {
  fg::BasicMlp<double, fg::Tanh, 3, 4, 2> rates;
  fg::Param<2, double> start;
  fg::Param<1, double> gain;
};

constexpr auto advance(const Plant& plant, auto x, auto u) {
  return 0.8 * x + fg::exp(plant.gain) * plant.rates(concat(x, where(u > 0, fg::sqrt(u), u)));
}

constexpr auto simulation_errors = [](const Plant& plant, auto record) {
  return fg::trajectory(
      record.length(), fg::lift(record, plant.start),
      [&](auto x, auto t) { return advance(plant, x, record.at(t)[0]); },
      [&](auto x, auto t) { return x[0] * x[1] + x[0] - record.at(t)[1]; });
};

constexpr auto rosenbrock = [](auto x) { return fg::concat(10 * (x[1] - x[0] * x[0]), 1 - x[0]); };

constexpr auto valley = [](auto x, auto scale) { return scale * sum(square(rosenbrock(x))); };

// By the flat parameters, of what `outputs` gives on plain values.
template <class Model>
Doubles differences(Model model, auto outputs) {
  const auto centre = fg::parameters_to_vector(model);
  const std::size_t rows = outputs(model).size();
  Doubles slopes(rows * centre.size());
  for (int column = 0; column < centre.width; ++column) {
    for (const double side : {-1e-6, 1e-6}) {
      auto moved = centre;
      moved[column] += side;
      fg::vector_to_parameters(moved, model);
      const Doubles values = outputs(model);
      for (std::size_t row = 0; row < rows; ++row)
        slopes[row * centre.size() + column] += values[row] / side / 2;
    }
  }
  return slopes;
}

}  // namespace

TEST_CASE("a curve, its standard errors, bounds and robust losses agree with SciPy") {
  Decay decay;
  fg::LevenbergMarquardt<Decay> solver;
  CHECK_FAILS(solver.standard_errors(), "before least_squares");
  check_fit("plain", decay, fg::least_squares(misfit, decay, solver, fg::rows<2>(measured())));
  CHECK(largest_error(flat(solver.standard_errors()), test::reference("errors")) < 1e-8);
  CHECK(solver.covariance()(1, 1) == test::near(std::pow(test::reference("errors")[1], 2), 1e-10));

  for (const auto& [name, loss] : {std::pair("soft_l1", fg::RobustLoss::soft_l1),
                                   {"huber", fg::RobustLoss::huber},
                                   {"cauchy", fg::RobustLoss::cauchy},
                                   {"arctan", fg::RobustLoss::arctan}}) {
    fg::LevenbergMarquardt<Decay> robust({.loss = loss, .f_scale = 0.1});
    check_fit(std::string("fit_") + name, decay,
              fg::least_squares(misfit, decay, robust, fg::rows<2>(measured(3))));
  }

  solver.bound("size", 0, 2.9);
  solver.bound("rate", {0.8}, {INFINITY});
  decay = {};
  check_fit("bounded", decay, fg::least_squares(misfit, decay, solver, fg::rows<2>(measured())));
  CHECK(solver.standard_errors().rate[0] == 0);
  CHECK_FAILS(solver.bound("rate", 2, 1), "cannot lie between 2 and 1");
  CHECK_FAILS(solver.bound("", {0, 1}, {2, 3}), "has 3 parameters");
  CHECK_FAILS(solver.freeze("speed"), "size, rate, floor");
}

TEST_CASE("frozen parts stay, and the rest is fitted") {
  Decay decay{{3}, {0.7}, {-5}};
  fg::LevenbergMarquardt<Decay> solver;
  solver.freeze(""), solver.unfreeze("floor");
  double mean = 0;
  for (const Pair& row : measured()) mean += (row[1] - 3 * std::exp(-0.7 * row[0])) / 70;
  CHECK(fg::least_squares(misfit, decay, solver, fg::rows<2>(measured())).converged);
  CHECK(largest_error(flat(decay), {3, 0.7, mean}) < 1e-9);
}

TEST_CASE("equal bounds may fix a parameter where its slope is not finite") {
  Pair x{1, 0};
  fg::LevenbergMarquardt<Pair> solver;
  solver.bound("", {-9, 0}, {9, 0});
  const auto off = [](auto p) { return concat(p[0] + fg::sqrt(p[1]) - 1, p[0] - 3); };
  CHECK(fg::least_squares(off, x, solver).converged);
  CHECK(largest_error(flat(x), {2, 0}) < 1e-7);
}

TEST_CASE("an outlier of any size pulls as hard as f_scale, and leaves the standard errors") {
  for (const double outlier : {1e3, 1e37, 1e100}) {
    const std::vector<Pair> rows{{0, 1.5}, {0, 2}, {0, 2.5}, {0, 2}, {0, outlier}};
    Decay decay{{0}, {1}, {-5}};
    fg::LevenbergMarquardt<Decay> solver({.loss = fg::RobustLoss::huber});
    solver.freeze(""), solver.unfreeze("floor");
    CHECK(fg::least_squares(misfit, decay, solver, fg::rows<2>(rows)).converged);
    CHECK(decay.floor[0] == test::near(2 + 1 / 4.0, 1e-7));
    CHECK(solver.standard_errors().floor[0] < 2);
  }
}

TEST_CASE("a fit says why it stopped, and an error loses nothing") {
  Decay decay;
  fg::LevenbergMarquardt<Decay> solver({.max_iter = 2});
  std::ostringstream text;
  text << fg::least_squares(misfit, decay, solver, fg::rows<2>(measured()));
  CHECK(mentions(text.str(), "not converged after 2 iterations"));
  solver.on_iteration = [](const fg::SolveReport&) { return false; };
  CHECK(fg::least_squares(misfit, decay, solver, fg::rows<2>(measured())).iterations == 1);

  const Doubles before = flat(decay);
  solver.on_iteration = [](const fg::SolveReport&) -> bool { throw fg::Error("interrupted"); };
  CHECK_FAILS(fg::least_squares(misfit, decay, solver, fg::rows<2>(measured())), "interrupted");
  CHECK_FAILS(fg::least_squares(misfit, decay, solver, fg::rows<2>(measured(test::nan))),
              "not finite");
  CHECK(flat(decay) == before);

  // The exponential has died out at all but the first point, so the cost is flat.
  solver = {}, decay = {{3}, {400}, {1}};
  const fg::SolveReport report = fg::least_squares(misfit, decay, solver, fg::rows<2>(measured()));
  CHECK((!report.converged || report.cost < 0.05));
}

TEST_CASE("a Vec is a model, without data, and redundant parameters have no standard error") {
  Pair x{-1.2, 1};
  fg::LevenbergMarquardt<Pair> solver;
  CHECK(fg::least_squares(rosenbrock, x, solver).converged);
  CHECK(largest_error(flat(x), {1, 1}) < 1e-12);

  fg::Vec<3> line{1, 1, 0};
  fg::LevenbergMarquardt<fg::Vec<3>> redundant;
  const auto off = [](auto p, auto row) { return p[0] * p[1] * row[0] + p[2] - row[1]; };
  const std::vector<float> rows{0, 1, 1, 2, 2, 7, 3, 8};
  CHECK(fg::least_squares(off, line, redundant, fg::rows<2>(rows)).converged);
  CHECK(line[0] * line[1] == test::near(2.6, 1e-5));
  CHECK(std::isinf(redundant.standard_errors()[0]));
  CHECK(redundant.standard_errors()[2] == test::near(std::sqrt(3.2 * 0.7), 1e-4));
}

TEST_CASE("a plant is found from one record or from many, with the same bits on threads") {
  fg::Rng rng{2};
  Plant truth;
  test::randomise(truth, rng);
  Doubles record;
  for (int run = 0; run < 21; ++run) {
    Pair x = truth.start;
    for (int t = 0; t < 50; ++t) {
      const fg::Vec<1, double> u{rng.uniform(-1, 1)};
      x = advance(truth, x, u);
      record.insert(record.end(), {u[0], x[0] * x[1] + x[0]});
    }
  }
  const auto fit = [&](const auto& policy, const auto& series) {
    Plant plant;
    fg::vector_to_parameters(fg::parameters_to_vector(truth) * 1.02, plant);
    fg::LevenbergMarquardt<Plant> solver({.max_iter = 40});
    CHECK(fg::least_squares(policy, simulation_errors, plant, solver, series).cost < 1e-9);
    return flat(plant);
  };
  const fg::Threads one{1}, three{3};
  CHECK(fit(one, fg::series<2>(record, 50)) == fit(three, fg::series<2>(record, 50)));
  fit(one, fg::series<2>(record, 50).select({0}));
}

TEST_CASE("one undamped step solves a linear problem of many parameters, at any batch size") {
  using Weights = fg::Vec<27, double>;
  const auto off = [](auto w, auto row) {
    const auto features = fg::slice<0, 27>(row);
    return concat(dot(w, features) - row[27], 0.1 * w);
  };
  fg::Rng rng{5};
  const Doubles data = test::random_values<double>(28 * 77, rng);
  for (const int batch : {1, 16, 77}) {
    const auto rows = fg::rows<28>(data.data(), batch);
    fg::Mat<28, 28, double> sums;
    for (int i = 0; i < batch; ++i)
      sums = sums + outer(rows.at(i), rows.at(i)) + 0.01 * fg::eye<28, double>();
    const Doubles expected =
        flat(fg::solve(fg::block<0, 0, 27, 27>(sums), fg::slice<0, 27>(sums.at(27))));
    fg::LevenbergMarquardt<Weights> solver({.max_iter = 1, .damping = 0});
    Weights fused, unfused;
    fg::least_squares(off, fused, solver, rows);
    fg::least_squares(fg::Unfused{}, off, unfused, solver, rows);
    CHECK(largest_error(flat(fused), expected) < 1e-11);
    CHECK(largest_error(flat(unfused), expected) < 1e-11);
  }
}

TEST_CASE("memory does not grow with the residuals") {
  Decay decay;
  fg::LevenbergMarquardt<Decay> solver({.max_iter = 1});
  const auto rows = measured(0, 200000);
  CHECK(test::allocations_in([&] {
          fg::least_squares(misfit, decay, solver, fg::rows<2>(rows));
        }).bytes < 20000);
}

TEST_CASE("the Jacobian by a model agrees with finite differences") {
  fg::Rng rng{3};
  Plant plant;
  test::randomise(plant, rng);
  CHECK(fg::parameters_to_vector(plant)[1] == std::get<0>(plant.rates.layers).weight(0, 1));
  CHECK_FAILS(fg::vector_to_parameters(Doubles(3), plant), "29 parameters");

  constexpr auto path = [](const Plant& own, auto u) {
    const auto rows =
        fg::trajectory<3>(u * own.start, [&](auto x, auto t) { return advance(own, x, u - t); });
    return concat(where(u > 0, rows.at(2), fg::log(-u) * rows.at(1)), sum(rows));
  };
  const Doubles inputs = test::random_values<double>(19, rng);
  const auto all = [&](const Plant& own) {
    Doubles values;
    for (const double u : inputs) {
      for (const double value : path(own, fg::Vec<1, double>{u})) values.push_back(value);
    }
    return values;
  };
  const Doubles expected = differences(plant, all);
  const fg::BasicTable<double> table = fg::jacobian(path, plant, fg::rows<1>(inputs));
  CHECK(largest_error({table.data(), table.data() + table.size()}, expected) < 1e-7);
  const fg::Mat<3, 29, double> first = fg::jacobian(path, plant, fg::Vec<1, double>{inputs[0]});
  CHECK(largest_error(flat(first), {expected.begin(), expected.begin() + first.width}) < 1e-7);
}

TEST_CASE("minimize runs to the end at any scale of the loss, within bounds") {
  for (const double scale : {1e-20, 1.0, 1e20}) {
    Pair x{-1.2, 1};
    fg::LBFGS<Pair> lbfgs;
    const fg::SolveReport report = fg::minimize(valley, x, lbfgs, scale);
    INFO(report);
    CHECK(report.converged);
    CHECK(largest_error(flat(x), {1, 1}) < 1e-9);

    lbfgs.bound("", {-2, -2}, {0.5, 2});
    x = {-1.2, 1};
    CHECK(fg::minimize(valley, x, lbfgs, scale).converged);
    CHECK(largest_error(flat(x), {0.5, 0.25}) < 1e-7);
    CHECK_FAILS(fg::train_step(valley, x, lbfgs, scale), "takes no bounds");
  }
  Pair x{-1.2, 1};
  const fg::SolveReport cut = fg::minimize(valley, x, fg::LBFGS<Pair>({.max_iter = 5}), 1.0);
  CHECK((!cut.converged && cut.iterations == 5));
  CHECK_FAILS(fg::minimize(valley, x, fg::LBFGS<Pair>(), test::nan), "not finite at the start");
  CHECK(!fg::minimize([](auto at) { return sum(at); }, x, fg::LBFGS<Pair>()).converged);
}

TEST_CASE("minimize does not take a ridge for a minimum") {
  // On the diagonal, neither parameter can go downhill alone.
  const auto ridge = [](auto x) {
    return 1 + fg::abs(x[0] - x[1]) + square(x[0] + x[1] - 8) / 100;
  };
  fg::Rng rng{4};
  for (int trial = 0; trial < 20; ++trial) {
    fg::Vec<2> x;
    test::randomise(x, rng);
    const fg::SolveReport report = fg::minimize(ridge, x, fg::LBFGS<fg::Vec<2>>());
    INFO(report);
    CHECK((report.converged ? report.cost < 1 + 1e-5 : mentions(report.reason, "kink")));
  }
}

TEST_CASE("minimize obeys an option that is set to a step's default") {
  const auto run = [](const fg::LBFGSOptions& options, double scale) {
    Pair x{-1.2, 1};
    return fg::minimize(valley, x, fg::LBFGS<Pair>(options), scale);
  };
  CHECK(run({}, 1).iterations > 21);
  for (const int most : {19, 20, 21}) CHECK(run({.max_iter = most}, 1).iterations == most);
  // At this scale, the start is within either tolerance.
  CHECK(run({}, 1e-12).iterations > 21);
  CHECK(run({.tolerance_grad = 1e-7}, 1e-12).iterations == 0);
  CHECK(run({.tolerance_change = 1e-9}, 1e-12).iterations <= 1);
  for (const int most : {1, 7, 30}) CHECK(mentions(run({.max_eval = most}, 1).reason, "max_eval"));
}

TEST_CASE("minimize agrees with least squares, and L-BFGS keeps frozen parts") {
  const auto loss = [](const Decay& m, auto row) { return 35 * square(misfit(m, row)); };
  Decay decay;
  fg::LBFGS<Decay> lbfgs;
  check_fit("plain", decay, fg::minimize(loss, decay, lbfgs, fg::rows<2>(measured())));
  lbfgs.bound("size", 0, 2.9), lbfgs.bound("rate", 0.8, 5);
  check_fit("bounded", decay, fg::minimize(loss, decay = {}, lbfgs, fg::rows<2>(measured())));

  lbfgs = {};
  lbfgs.freeze("rate");
  fg::train_step(loss, decay = {}, lbfgs, fg::rows<2>(measured()));
  CHECK(fg::minimize(loss, decay, lbfgs, fg::rows<2>(measured())).converged);
  CHECK((decay.rate[0] == 1 && decay.size[0] > 2));
}
