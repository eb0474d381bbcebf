// The controllers and the filter give the same answer in any units, and from any origin.
#include <fusegrad/control.hpp>

#include "support/check.hpp"
#include "support/units.hpp"

namespace {

using Triple = fg::Vec<3, double>;
using Pair = fg::Vec<2, double>;
using Square = fg::Mat<3, 3, double>;

template <class T>
constexpr bool is_float = std::is_same_v<T, float>;

template <int Rows, int Cols>
fg::Mat<Rows, Cols, double> random_matrix(fg::Rng& rng) {
  return fg::reshape<Rows, Cols>(fg::normal<Rows * Cols, double>(rng));
}

// Of this rank.
Square random_covariance(fg::Rng& rng, int rank) {
  Square sum;
  for (int i = 0; i < rank; ++i) {
    const Triple column = fg::normal<3, double>(rng);
    sum = sum + outer(column, column);
  }
  return sum;
}

template <int N, class T>
fg::Vec<N, double> units_for(fg::Rng& rng) {
  return fg::cast<double>(test::random_units<N, T>(rng));
}

// NaN if any element is.
double largest(const auto& errors) {
  const std::vector<double> all = test::flat(+errors);
  double most = 0;
  for (const double error : all)
    most = std::isnan(most) || most > std::fabs(error) ? most : std::fabs(error);
  return most;
}

// A nonlinear plant with two limited controls. A value is origin + unit * that of the plain
// problem.
template <class T>
struct Problem {
  fg::Mat<3, 5, T> links;
  fg::Vec<5, T> unit, origin, price;
  fg::Vec<3, T> goal;
  fg::Vec<1, T> constant;
};

constexpr auto plain_point = [](auto x, auto u, const auto& p) {
  return (concat(x, u) - p.origin) / p.unit;
};
constexpr auto plant = [](auto x, auto u, const auto& p) {
  return x + fg::slice<0, 3>(fg::lift(x, p.unit)) * (p.links * fg::sin(plain_point(x, u, p)));
};
// It is not convex, and couples a state with a control.
constexpr auto stage_cost = [](auto x, auto u, auto /*t*/, const auto& p) {
  const auto z = plain_point(x, u, p);
  const auto more =
      square(fg::slice<0, 3>(z) - p.goal) + fg::concat(z[0] * z[3], fg::cos(2.2 * z[1]), 0);
  return p.constant + dot(p.price, z * z) + dot(fg::slice<0, 3>(fg::lift(z, p.price)), more);
};
constexpr auto final_cost = [](auto x, const auto& p) {
  const auto z = plain_point(x, fg::slice<0, 2>(x), p);
  return sum(fg::slice<0, 3>(p.price * z * z));
};

constexpr int horizon = 6;
constexpr double limit = 0.3;
using Plan = fg::Mat<horizon, 2, double>;

// The plan in plain units.
template <class T>
std::pair<fg::SolveReport, Plan> planned(const Problem<T>& p, const Triple& start) {
  const auto unit = fg::slice<3, 2>(p.unit), origin = fg::slice<3, 2>(p.origin);
  fg::Ilqr<3, 2, horizon, T> mpc;
  mpc.lower = origin - limit * unit, mpc.upper = origin + limit * unit;
  mpc.controls = fg::as_rows<horizon>(origin);
  const auto x = fg::slice<0, 3>(p.origin) + fg::slice<0, 3>(p.unit) * fg::cast<T>(start);
  const fg::SolveReport report = mpc.solve(plant, stage_cost, final_cost, x, p);
  return {report, fg::cast<double>((mpc.controls - fg::as_rows<horizon>(origin)) /
                                   fg::as_rows<horizon>(unit))};
}

// How far a step against the gradient moves the plan within its limits, by differences.
double stationarity(const Problem<double>& p, const Triple& start, const Plan& plan) {
  const std::vector<double> slopes = test::finite_differences(plan, [&](const Plan& tried) {
    Triple x = start;
    double cost = 0;
    for (int t = 0; t < horizon; ++t)
      cost += stage_cost(x, tried.at(t), t, p)[0], x = plant(x, tried.at(t), p);
    return cost + final_cost(x, p);
  });
  Plan moved = plan;
  for (int i = 0; i < Plan::width; ++i) moved.data()[i] -= slopes[i];
  return largest(fg::clamp(moved, -limit, limit) - plan);
}

constexpr auto drift = [](auto x, auto push, auto a) { return a * x + push; };
constexpr auto sense = [](auto x, auto h) { return h * x; };

struct Gaussian {
  Triple mean;
  Square covariance;
};

struct Record {
  Square a, q, first;
  fg::Mat<2, 3, double> h;
  Pair variances{1, 1};
  std::vector<Pair> ys{};

  // The smoother of Bryson and Frazier, which inverts no covariance of the state.
  std::vector<Gaussian> smoothed() const {
    std::vector<Gaussian> all;
    Gaussian now{{}, first};
    const auto weight = [&](const Gaussian& prior) {
      return transpose(h) * inverse(h * prior.covariance * transpose(h) + diag(variances));
    };
    for (const Pair& y : ys) {
      all.push_back(now);
      const auto gain = now.covariance * weight(now);
      now = {a * (now.mean + gain * (y - h * now.mean)),
             a * (now.covariance - gain * h * now.covariance) * transpose(a) + q};
      now.covariance = (now.covariance + transpose(now.covariance)) / 2;
    }
    Gaussian back;
    for (std::size_t t = ys.size(); t-- > 0;) {
      const auto [x, p] = all[t];
      const auto w = weight(all[t]);
      const Square onward = a - a * p * w * h;
      back = {w * (ys[t] - h * x) + transpose(onward) * back.mean,
              w * h + transpose(onward) * back.covariance * onward};
      all[t] = {x + p * back.mean, p - p * back.covariance * p};
    }
    return all;
  }

  // The first state from the measurements alone, by the backward information filter.
  Gaussian first_without_prior() const {
    Square information;
    Triple weighted;
    for (std::size_t t = ys.size(); t-- > 0;) {
      const Square back = transpose(a) * inverse(fg::eye<3, double>() + information * q);
      information = back * information * a + transpose(h) * diag(1 / variances) * h;
      weighted = back * weighted + transpose(h) * (ys[t] / variances);
    }
    return {inverse(information) * weighted, inverse(information)};
  }
};

// The library's smoother on that record, in random units and from a random origin.
template <class T>
std::vector<Gaussian> smoothed_in_units(const Record& record, fg::Rng& rng) {
  const Triple x = units_for<3, T>(rng);
  const Triple origin = (is_float<T> ? 3 : 1e3) * fg::normal<3, double>(rng);
  const Pair y = units_for<2, T>(rng);
  const auto a = fg::cast<T>(mul(record.a, outer(x, 1 / x)));
  const auto h = fg::cast<T>(mul(record.h, outer(y, 1 / x)));
  const std::vector pushes(record.ys.size(), fg::cast<T>(x * (origin - record.a * origin)));
  fg::Ekf<3, 2, T> ekf;
  ekf.process_noise = fg::cast<T>(mul(record.q, outer(x, x)));
  ekf.measurement_noise = fg::cast<T>(diag(record.variances * y * y));
  ekf.reset(x * origin, mul(record.first, outer(x, x)));
  std::vector<typename fg::Ekf<3, 2, T>::Estimate> beliefs;
  for (const Pair& seen : record.ys) {
    ekf.update(sense, y * (seen + record.h * origin), h);
    beliefs.push_back(ekf.belief);
    ekf.predict(drift, pushes[0], a);
  }
  ekf.smooth(drift, beliefs, pushes, a);
  std::vector<Gaussian> all;
  for (const auto& belief : beliefs) {
    all.push_back({fg::cast<double>(belief.mean) / x - origin,
                   fg::cast<double>(belief.covariance()) / outer(x, x)});
  }
  return all;
}

double distance(const std::vector<Gaussian>& got, const std::vector<Gaussian>& expected) {
  std::vector<double> errors;
  for (std::size_t t = 0; t < got.size(); ++t) {
    errors.push_back(largest(
        concat(got[t].mean - expected[t].mean, got[t].covariance - expected[t].covariance)));
  }
  return test::largest_error(errors, std::vector<double>(expected.size()));
}

}  // namespace

TEST_CASE_TEMPLATE("dlqr in any units is the limit of Riccati's recursion", T, float, double) {
  fg::Rng rng{1};
  for (int trial = 0; trial < 24; ++trial) {
    Square a = 0.7 * random_matrix<3, 3>(rng);
    auto b = random_matrix<3, 2>(rng);
    if (trial % 2 == 0) set_row(b, 0, Pair{});
    if (trial % 4 == 0) set_row(a, 0, Triple{0.5, 0, 0});  // No control reaches it.
    const Square q = random_covariance(rng, 3 - trial % 3);
    const auto r = diag(Pair{trial % 6 == 3 ? 0.0 : 1.0, 0.3});
    Square p = fg::eye<3, double>();
    fg::Mat<2, 3, double> k;
    for (double change = 1; change > 1e-13 * largest(p);) {
      k = inverse(r + transpose(b) * p * b) * transpose(b) * p * a;
      const Square next = q + transpose(k) * r * k + transpose(a - b * k) * p * (a - b * k);
      change = largest(next - p), p = next;
    }

    const Triple x = units_for<3, T>(rng);
    const Pair u = units_for<2, T>(rng);
    const double price = test::random_unit<T>(rng);
    const auto [gain, cost] =
        fg::dlqr(fg::cast<T>(mul(a, outer(x, 1 / x))), fg::cast<T>(mul(b, outer(x, 1 / u))),
                 fg::cast<T>(price * q / outer(x, x)), fg::cast<T>(price * r / outer(u, u)));
    const double allowed = is_float<T> ? 1e-4 : 1e-9;
    CAPTURE(trial);
    CHECK(largest(mul(fg::cast<double>(gain), outer(1 / u, x)) - k) < allowed * largest(k));
    CHECK(largest(mul(fg::cast<double>(cost), outer(x, x)) / price - p) < allowed * largest(p));
  }
}

TEST_CASE_TEMPLATE("iLQR finds one plan in any units, whatever its weights and its constant", T,
                   float, double) {
  fg::Rng rng{2};
  constexpr int trials = 30;
  int failures = 0;
  for (int trial = 0; trial < trials; ++trial) {
    // In every other plant, the second state and the second control are a system of their own.
    const fg::Vec<5, double> apart = trial % 2 * fg::Vec<5, double>{0, 1, 0, 0, 1};
    const auto linked = fg::as_columns<5>(fg::slice<0, 3>(apart)) == fg::as_rows<3>(apart);
    const Problem<double> plain{mul(0.2 * random_matrix<3, 5>(rng), linked),
                                {1, 1, 1, 1, 1},
                                {},
                                {1, 1, 1, 1, 1},
                                0.5 * fg::normal<3, double>(rng),
                                {}};
    const Triple start = 0.5 * fg::normal<3, double>(rng);
    const Plan best = planned(plain, start).second;
    CAPTURE(trial);
    CHECK(stationarity(plain, start, best) < 1e-3);

    Problem<T> scaled{fg::cast<T>(plain.links),
                      test::random_units<5, T>(rng),
                      {},
                      {},
                      fg::cast<T>(plain.goal),
                      {}};
    const T price = test::random_unit<T>(rng);
    scaled.price = price * where(fg::cast<T>(apart), test::random_unit<T>(rng), 1);
    scaled.origin = (is_float<T> ? 30 : 1e6) * scaled.unit * fg::normal<5, T>(rng);
    if (trial % 3 == 0) scaled.constant = price * test::random_unit<T>(rng) * 1e4;
    const auto [report, plan] = planned(scaled, start);
    failures += report.converged ? 0 : 1;
    if (report.converged) CHECK(largest(plan - best) < (is_float<T> ? 5e-3 : 5e-4));
  }
  CHECK(failures <= trials / 30);
}

TEST_CASE_TEMPLATE("the smoother is right in any units, at any rank of the covariances", T, float,
                   double) {
  fg::Rng rng{3};
  for (int trial = 0; trial < 12; ++trial) {
    // Its modes decay at different rates, or at one, which keeps tied states so.
    const Square mixing = fg::eye<3, double>() + 0.2 * random_matrix<3, 3>(rng);
    const Triple rates = trial % 2 == 0 ? Triple{1, 0.6, 0.1} : Triple{0.95, 0.95, 0.95};
    Record record{mixing * diag(rates) * inverse(mixing), 0.1 * random_covariance(rng, trial % 3),
                  random_covariance(rng, 1 + trial / 4 % 3), random_matrix<2, 3>(rng)};
    if (trial % 6 == 1) record.q = 0.1 * record.first;
    while (record.ys.size() < 40) record.ys.push_back(fg::normal<2, double>(rng));
    CAPTURE(trial);
    CHECK(distance(smoothed_in_units<T>(record, rng), record.smoothed()) <
          (is_float<T> ? 1e-2 : 1e-5));
  }
}

TEST_CASE_TEMPLATE("a sensor that repeats what is known exactly, or tells nothing, changes nothing",
                   T, float, double) {
  fg::Rng rng{4};
  for (int trial = 0; trial < 6; ++trial) {
    // The plant conserves the first sensor's value, which is 0.
    const auto h = random_matrix<2, 3>(rng);
    const Square across = fg::eye<3, double>() - outer(h.at(0), h.at(0)) / dot(h.at(0), h.at(0));
    const auto within = [&](const Square& matrix) { return across * matrix * across; };
    Record record{fg::eye<3, double>() + within(0.05 * random_matrix<3, 3>(rng)) - 0.2 * across,
                  within(0.1 * random_covariance(rng, 1 + trial % 2)),
                  within(random_covariance(rng, 3)), h};
    while (record.ys.size() < 20) record.ys.push_back({0, rng.normal()});
    const std::vector<Gaussian> expected = record.smoothed();
    record.variances[0] = trial % 3 == 0 ? test::infinity : 0;
    if (trial % 3 == 0) record.ys[5][0] = test::nan;
    CAPTURE(trial);
    CHECK(distance(smoothed_in_units<T>(record, rng), expected) < (is_float<T> ? 1e-2 : 1e-5));
  }
}

TEST_CASE_TEMPLATE("a vague start gives way to the data, however vague", T, float, double) {
  fg::Rng rng{5};
  for (int trial = 0; trial < 6; ++trial) {
    Record record{0.9 * fg::eye<3, double>() + 0.1 * random_matrix<3, 3>(rng),
                  0.1 * random_covariance(rng, trial % 4),
                  {},
                  random_matrix<2, 3>(rng)};
    while (record.ys.size() < 12) record.ys.push_back(fg::normal<2, double>(rng));
    record.first = std::pow(is_float<T> ? 1e3 : 1e20, 3 + trial % 5) * fg::eye<3, double>();
    CAPTURE(trial);
    CHECK(distance({smoothed_in_units<T>(record, rng)[0]}, {record.first_without_prior()}) <
          (is_float<T> ? 1e-2 : 1e-5));
  }
}
