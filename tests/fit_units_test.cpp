// A fit finds the same answer in any units and from any origin, or says that it has failed.
#include "support/check.hpp"
#include "support/units.hpp"

namespace {

// A row has four factors, the sizes of two decays, a time, the value there, and the row's unit.
constexpr int first_decay = 4, second_decay = 5, when = 6, value = 7, unit = 8, columns = 9;

constexpr auto curve(auto q, auto row) {
  return dot(q, fg::slice<0, 4>(row)) + row[first_decay] * q[0] * fg::exp(-row[when] * q[1]) +
         row[second_decay] * q[2] * fg::exp(-row[when] * q[3]);
}

constexpr auto residual = [](auto p, auto row, auto units, auto origins) {
  return (curve(p / units - origins, row) - row[value]) * row[unit];
};

constexpr auto loss = [](auto p, auto row, auto units, auto origins) {
  return square(residual(p, row, units, origins));
};

enum class Kind : unsigned char {
  linear,
  far_start,   // linear, from up to a million times the answer in float, and 1e12 in double
  decay,       // on a sloping floor
  two_groups,  // two decays, each in its own unit, which start from a size of 0
  equations,   // four, mildly nonlinear, each in its own unit
  outliers,    // a decay, and two values of 1e37 that pull against each other
};

// Its minimum is `answer` by construction: noise comes in opposite pairs, and a bound lies either
// clear of the answer, or at it with a row that pulls against it.
template <class T>
struct Problem {
  using Point = fg::Vec<4, T>;
  using Row = fg::Vec<columns, T>;

  Point answer, units, origins, p;
  fg::Vec<4, double> lower, upper;
  std::vector<Row> rows;
  T common_unit = 1;

  Problem(Kind kind, bool bounded, fg::Rng& rng) : units(test::random_units<4, T>(rng)) {
    if (kind != Kind::outliers) common_unit = test::random_unit<T>(rng);
    for (int i = 0; i < 4; ++i) {
      answer[i] = static_cast<T>(rng.uniform(0.5, 1.5));
      origins[i] = rng.below(2) == 0 ? 0 : static_cast<T>(rng.uniform(-30, 30));
      double start = answer[i] * rng.uniform(0.7, 1.4);
      if (kind == Kind::far_start) start *= test::random_unit<T>(rng);
      if (kind == Kind::two_groups && i % 2 == 0) start = 0;
      p[i] = converted(i, start);
      lower[i] = -test::infinity, upper[i] = test::infinity;
    }
    add_rows(kind, rng);
    for (int i = 0; bounded && i < 4; ++i) {
      lower[i] = converted(i, answer[i] - 0.4), upper[i] = converted(i, answer[i] + 2);
      if (kind == Kind::equations || rng.below(2) == 0) continue;
      lower[i] = converted(i, answer[i]);
      Row pull;
      pull[i] = 1, pull[value] = answer[i] - 1, pull[unit] = rows[i / 2 * 2][unit];
      rows.push_back(pull);
    }
  }

  T converted(int i, double q) const { return static_cast<T>((q + origins[i]) * units[i]); }

  void add_rows(Kind kind, fg::Rng& rng) {
    const T other_unit = test::random_unit<T>(rng);
    const T noise = rng.below(2) == 0 ? 0 : T(0.0625);
    for (int k = 0; k < (kind == Kind::equations ? 4 : 8); ++k) {
      Row row;
      row[when] = static_cast<T>(k * k) / 12, row[unit] = common_unit;
      if (kind == Kind::linear || kind == Kind::far_start) row[when] = 0;
      if (kind == Kind::two_groups) {
        row[first_decay + k % 2] = 1;
        if (k % 2 == 1) row[unit] = other_unit;
      } else if (kind == Kind::decay || kind == Kind::outliers) {
        row[first_decay] = 1, row[2] = 1, row[3] = static_cast<T>(k % 2);
      } else {
        for (int i = 0; i < 4; ++i) row[i] = static_cast<T>(rng.uniform(-1, 1) + (i == k ? 3 : 0));
      }
      if (kind == Kind::equations) row[first_decay] = 1, row[unit] = test::random_unit<T>(rng);
      const T exact = curve(answer, row);
      const T off = kind == Kind::equations ? 0 : noise;
      for (const T side : {off, -off}) row[value] = exact + side, rows.push_back(row);
      if (kind != Kind::outliers || k != 3) continue;
      for (const T outlier : {T(1e37), T(-1e37)}) row[value] = outlier, rows.push_back(row);
    }
  }

  double error() const {
    return test::largest_error(test::flat(p / units - origins), test::flat(answer));
  }
};

template <class T>
void check_any_units(std::initializer_list<Kind> kinds, auto solve) {
  fg::Rng rng{1};
  for (const Kind kind : kinds) {
    int failures = 0;
    for (int trial = 0; trial < 40; ++trial) {
      Problem<T> problem(kind, trial % 2 == 1, rng);
      const fg::SolveReport report = solve(problem, kind);
      INFO("kind ", static_cast<int>(kind), ", trial ", trial, ": ", report);
      if (report.converged) CHECK(problem.error() < (sizeof(T) == 4 ? 1e-3 : 1e-5));
      failures += report.converged ? 0 : 1;
    }
    INFO("kind ", static_cast<int>(kind));
    CHECK(failures <= 1);
  }
}

}  // namespace

TEST_CASE_TEMPLATE("least_squares in any units", T, float, double) {
  using enum Kind;
  check_any_units<T>({linear, far_start, decay, two_groups, equations, outliers},
                     [](Problem<T>& problem, Kind kind) {
                       fg::LevenbergMarquardt<fg::Vec<4, T>> solver;
                       if (kind == outliers) solver.options.loss = fg::RobustLoss::huber;
                       solver.bound("", problem.lower, problem.upper);
                       return fg::least_squares(residual, problem.p, solver,
                                                fg::rows<columns>(problem.rows), problem.units,
                                                problem.origins);
                     });
}

TEST_CASE_TEMPLATE("minimize in any units", T, float, double) {
  using enum Kind;
  check_any_units<T>({linear, far_start, decay, two_groups}, [](Problem<T>& problem, Kind) {
    fg::LBFGS<fg::Vec<4, T>> solver;
    solver.bound("", problem.lower, problem.upper);
    return fg::minimize(loss, problem.p, solver, fg::rows<columns>(problem.rows), problem.units,
                        problem.origins);
  });
}

TEST_CASE("minimize in any units, with too many parameters to probe one by one") {
  using Point = fg::Vec<40, double>;
  const auto chain = [](auto p, auto units, auto answer) {
    const auto off = p / units - answer;
    return sum(square(fg::slice<1, 39>(off) - fg::slice<0, 39>(off))) + sum(fg::exp(off) - off);
  };
  fg::Rng rng{2};
  for (int trial = 0; trial < 5; ++trial) {
    const Point units = test::random_units<40, double>(rng);
    Point answer, p;
    test::randomise(answer, rng);
    CHECK(fg::minimize(chain, p, fg::LBFGS<Point>(), units, answer).converged);
    CHECK(test::largest_error(test::flat(p / units), test::flat(answer)) < 1e-9);
  }
}

TEST_CASE("a residual that is lost beside a far larger one is not called converged") {
  fg::Rng rng{3};
  Problem<double> problem(Kind::linear, false, rng);
  problem.rows[0][unit] *= 1e12;
  problem.rows[5][value] += 1, problem.rows[4][value] -= 1;  // No point makes them all vanish.
  fg::LevenbergMarquardt<fg::Vec<4, double>> solver;
  const fg::SolveReport report = fg::least_squares(
      residual, problem.p, solver, fg::rows<columns>(problem.rows), problem.units, problem.origins);
  CHECK(!report.converged);
  CHECK(test::mentions(report.reason, "far larger"));
}
