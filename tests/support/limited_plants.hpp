// The problems with limits of reference/generate_limits.py.
#pragma once

#include <cmath>
#include <fusegrad/control.hpp>
#include <limits>
#include <numbers>

namespace plants::limited {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double pi = std::numbers::pi;
inline constexpr int starts = 6, ticks = 70;

template <int N>
using Vec = fg::Vec<N, double>;

// Its members are as in the script. Each plant adds its rates and its limits.
template <int N, int M>
struct Figures {
  Vec<N> start{}, goal{}, weights{}, last_weights{};
  Vec<M> effort{}, guess{}, lower{}, upper{}, rest{};
  double dt = 0, spread = 0.1;
  int substeps = 1;
};

template <int N>
constexpr Vec<N> all(double value) {
  return Vec<N>{} + value;
}

constexpr auto inside(auto x, double a, double b, double radius) {
  return radius - fg::sqrt(fg::square(x[0] - a) + fg::square(x[1] - b));
}

// Makes limits `first` and on hold the last state at these values.
void fix_end(auto& limits, int first, const auto& values) {
  for (int i = 0; i < values.width; ++i) {
    for (int t = 0; t + 1 < limits.upper.rows(); ++t) limits.upper(t, first + i) = infinity;
    const int last = limits.upper.rows() - 1;
    limits.lower(last, first + i) = limits.upper(last, first + i) = values[i];
  }
}

struct CarObstacles {
  static constexpr const char* name = "car_obstacles";
  static constexpr int horizon = 40, limits = 5;
  static constexpr Figures<4, 2> figures{.start = {0, 0, 0, 7},
                                         .goal = {0, 0, 0, 10},
                                         .weights = {0, 1, 1, 1},
                                         .last_weights = {0, 10, 10, 10},
                                         .effort = {0.1, 10},
                                         .lower = {-4, -0.5},
                                         .upper = {2, 0.5},
                                         .dt = 0.1,
                                         .spread = 0.4};

  static constexpr auto rates(auto x, auto u) {
    return fg::concat(x[3] * fg::cos(x[2]), x[3] * fg::sin(x[2]), x[3] * fg::tan(u[1]) / 2.7, u[0]);
  }
  static constexpr auto limited(auto x) {
    return fg::concat(inside(x, 12, 0.5, 2), inside(x, 24, -0.7, 2), inside(x, 45, 0.4, 2), x[1],
                      x[3]);
  }
  static void bound(auto& limits) {
    for (int t = 0; t < horizon; ++t)
      limits.lower(t, 3) = -1.8, limits.upper(t, 3) = 1.8, limits.upper(t, 4) = 9;
  }
};

template <class Plant>
struct WithFixedEnd {
  static constexpr auto limited(auto x) { return x; }
  static void bound(auto& limits) { fix_end(limits, 0, Plant::figures.goal); }

 private:
  friend Plant;
  WithFixedEnd() = default;
};

struct Pendulum : WithFixedEnd<Pendulum> {
  static constexpr const char* name = "pendulum";
  static constexpr int horizon = 50, limits = 2;
  static constexpr Figures<2, 1> figures{.goal = {pi, 0},
                                         .weights = all<2>(3e-5),
                                         .last_weights = all<2>(0.5),
                                         .effort = {3e-5},
                                         .guess = {0.1},
                                         .lower = {-3},
                                         .upper = {3},
                                         .dt = 0.06};

  static constexpr auto rates(auto x, auto u) {
    return fg::concat(x[1], 4 * u[0] - 19.62 * fg::sin(x[0]) - 0.4 * x[1]);
  }
};

struct CartPole : WithFixedEnd<CartPole> {
  static constexpr const char* name = "cart_pole";
  static constexpr int horizon = 100, limits = 4;
  static constexpr Figures<4, 1> figures{.goal = {0, pi, 0, 0},
                                         .weights = all<4>(2.5e-4),
                                         .last_weights = all<4>(50),
                                         .effort = {2.5e-3},
                                         .guess = {0.01},
                                         .lower = {-3},
                                         .upper = {3},
                                         .dt = 0.05};

  static constexpr auto rates(auto x, auto u) {
    const auto s = fg::sin(x[1]), c = fg::cos(x[1]);
    const auto push = (u[0] + 0.2 * s * (0.5 * x[3] * x[3] + 9.81 * c)) / (1 + 0.2 * s * s);
    return fg::concat(x[2], x[3], push, -2 * (9.81 * s + push * c));
  }
};

struct Acrobot : WithFixedEnd<Acrobot> {
  static constexpr const char* name = "acrobot";
  static constexpr int horizon = 100, limits = 4;
  static constexpr Figures<4, 1> figures{.start = {-pi / 2, 0, 0, 0},
                                         .goal = {pi / 2, 0, 0, 0},
                                         .weights = all<4>(0.025),
                                         .last_weights = all<4>(50),
                                         .effort = {2.5e-4},
                                         .lower = {-15},
                                         .upper = {15},
                                         .dt = 0.05};

  static constexpr auto rates(auto x, auto u) {
    const auto s = fg::sin(x[1]), c = fg::cos(x[1]), outer = 9.81 * fg::cos(x[0] + x[1]);
    const auto first = (2 * x[2] + x[3]) * x[3] * s - x[2] - 19.62 * fg::cos(x[0]) - outer;
    const auto second = u[0] - s * x[2] * x[2] - x[3] - outer;
    const auto determinant = 6 - c * c;
    return fg::concat(x[2], x[3], (2 * first - (2 + c) * second) / determinant,
                      ((5 + 2 * c) * second - (2 + c) * first) / determinant);
  }
};

struct Unicycle {
  static constexpr int horizon = 100;

  static constexpr auto rates(auto x, auto u) {
    return fg::concat(u[0] * fg::cos(x[2]), u[0] * fg::sin(x[2]), u[1]);
  }
};

struct Parking : Unicycle {
  static constexpr const char* name = "parking";
  static constexpr int limits = 3;
  static constexpr Figures<3, 2> figures{.goal = {0, 1.5, 0},
                                         .weights = all<3>(1.5e-4),
                                         .last_weights = all<3>(50),
                                         .effort = all<2>(1.5e-4),
                                         .guess = {0.1, 0.1},
                                         .lower = {-2, -2},
                                         .upper = {2, 2},
                                         .dt = 0.03};

  static constexpr auto limited(auto x) { return x; }
  static void bound(auto& limits) {
    fix_end(limits, 0, figures.goal);
    for (int t = 0; t + 1 < horizon; ++t) {
      limits.lower(t, 0) = -0.25, limits.upper(t, 0) = 0.25;
      limits.lower(t, 1) = -0.001, limits.upper(t, 1) = 1.501;
    }
  }
};

struct Slalom : Unicycle {
  static constexpr const char* name = "slalom";
  static constexpr int limits = 6;
  static constexpr Figures<3, 2> figures{.goal = {3, 3, 0},
                                         .weights = all<3>(0.025),
                                         .last_weights = all<3>(5),
                                         .effort = all<2>(0.0125),
                                         .guess = {0.01, 0.01},
                                         .lower = {0, -3},
                                         .upper = {3, 3},
                                         .dt = 0.05};

  static constexpr auto limited(auto x) {
    return fg::concat(inside(x, 0.75, 0.75, 0.425), inside(x, 1.5, 1.5, 0.425),
                      inside(x, 2.25, 2.25, 0.425), x);
  }
  static void bound(auto& limits) { fix_end(limits, 3, figures.goal); }
};

struct Quadrotor {
  static constexpr const char* name = "quadrotor";
  static constexpr int horizon = 100, limits = 9;
  static constexpr Figures<13, 4> figures{
      .start = {0, 0, 1, 1, 0, 0, 0, 0, 4},
      .goal = {0, 20, 1, 1},
      .weights = {1e-3, 1e-3, 1e-3, 0.05, 0.05, 0.05, 0.05, 1e-3, 1e-3, 1e-3, 1e-3, 1e-3, 1e-3},
      .last_weights = all<13>(5),
      .effort = all<4>(0.01),
      .guess = all<4>(9.81 / 8),
      .upper = all<4>(3),
      .rest = all<4>(9.81 / 8),
      .dt = 0.05};

  static constexpr auto rates(auto x, auto u) {
    constexpr double roll_inertia = 0.0023, yaw_inertia = 0.004;
    const auto w = x[3], a = x[4], b = x[5], c = x[6], p = x[10], q = x[11], r = x[12];
    const auto lift = 2 * (u[0] + u[1] + u[2] + u[3]), gyro = (yaw_inertia - roll_inertia) * r;
    return fg::concat(x[7], x[8], x[9], -0.5 * (a * p + b * q + c * r),
                      0.5 * (w * p + b * r - c * q), 0.5 * (w * q + c * p - a * r),
                      0.5 * (w * r + a * q - b * p), 2 * lift * (a * c + w * b),
                      2 * lift * (b * c - w * a), lift * (1 - 2 * (a * a + b * b)) - 9.81,
                      (0.175 * (u[1] - u[3]) - gyro * q) * (1 / roll_inertia),
                      (0.175 * (u[2] - u[0]) + gyro * p) * (1 / roll_inertia),
                      0.0245 / yaw_inertia * (u[0] - u[1] + u[2] - u[3]));
  }
  static constexpr auto limited(auto x) {
    return fg::concat(inside(x, 0.6, 5, 1.5), inside(x, -1.2, 10, 1.5), inside(x, 0.9, 15, 1.5),
                      fg::slice<0, 3>(x), fg::slice<7, 3>(x));
  }
  static void bound(auto& limits) {
    fix_end(limits, 3, Vec<6>{0, 20, 1});
    for (int t = 0; t + 1 < horizon; ++t) limits.lower(t, 5) = 0.5;
  }
};

struct Chain {
  static constexpr const char* name = "chain";
  static constexpr int horizon = 40, limits = 4;
  static constexpr Vec<21> rest{
      0.191465970343027, 0, -0.516537669821115, 0.396, 0, -0.700468580866485,
      0.600534029656973, 0, -0.516537669821115, 0.792};
  static constexpr Vec<21> weights = all<21>(1) + Vec<21>{0, 0, 0, 0, 0, 0, 0, 0, 0, 3, 3, 3};
  static constexpr Figures<21, 3> figures{.start = rest,
                                          .goal = rest,
                                          .weights = weights,
                                          .last_weights = weights,
                                          .effort = all<3>(0.01),
                                          .lower = all<3>(-1),
                                          .upper = all<3>(1),
                                          .dt = 0.2,
                                          .spread = 0.02,
                                          .substeps = 2};
  static constexpr Vec<3> shake{-1, 1, 1};  // for five steps before the start

  static constexpr auto rates(auto x, auto u) {
    const auto pull = [](auto span) { return (1 / 0.033 - 1 / fg::sqrt(dot(span, span))) * span; };
    const auto a = fg::slice<0, 3>(x), b = fg::slice<3, 3>(x), c = fg::slice<6, 3>(x);
    const auto pulls = fg::concat(pull(a), pull(b - a), pull(c - b), pull(fg::slice<9, 3>(x) - c));
    constexpr Vec<9> gravity{0, 0, 9.81, 0, 0, 9.81, 0, 0, 9.81};
    return fg::concat(fg::slice<12, 9>(x), u,
                      fg::slice<3, 9>(pulls) - fg::slice<0, 9>(pulls) - gravity);
  }
  static constexpr auto limited(auto x) { return -0.05 - fg::concat(x[1], x[4], x[7], x[10]); }
  static void bound(auto& /*limits*/) {}
};

// A plant's functions and its controller.
template <class Plant, class T = double>
struct Problem {
  static constexpr auto& figures = Plant::figures;
  static constexpr int n = figures.start.width, m = figures.guess.width;
  using State = fg::Vec<n, T>;

  static constexpr auto step = [](auto x, auto u) {
    const auto rates = [&](auto at) { return Plant::rates(at, u); };
    for (int i = 0; i < figures.substeps; ++i)
      x = fg::rk4_step(rates, x, figures.dt / figures.substeps);
    return x;
  };
  static constexpr auto stage_cost = [](auto x, auto u, auto /*t*/) {
    return dot(fg::cast<T>(figures.weights), square(x - fg::cast<T>(figures.goal))) +
           dot(fg::cast<T>(figures.effort), square(u - fg::cast<T>(figures.rest)));
  };
  static constexpr auto final_cost = [](auto x) {
    return dot(fg::cast<T>(figures.last_weights), square(x - fg::cast<T>(figures.goal)));
  };
  static constexpr auto limited = [](auto next, auto /*u*/, auto /*t*/) {
    return Plant::limited(next);
  };

  fg::Ilqr<n, m, Plant::horizon, T, Plant::limits> mpc;

  Problem() {
    mpc.lower = fg::cast<T>(figures.lower), mpc.upper = fg::cast<T>(figures.upper);
    Plant::bound(mpc.limits);
  }

  static State start(int number) {
    State x = fg::cast<T>(figures.start);
    if constexpr (requires { Plant::shake; }) {
      for (int t = 0; t < 5; ++t) x = step(x, fg::cast<T>(Plant::shake));
    }
    x[0] += static_cast<T>(figures.spread * std::sin(1.7 * number));
    x[1] += static_cast<T>(figures.spread * std::fabs(std::sin(2.3 * number)));
    return x;
  }

  fg::SolveReport solve(const State& x) {
    return mpc.solve(step, stage_cost, final_cost, limited, x);
  }

  fg::SolveReport solve_cold(const State& x) {
    mpc.controls = fg::as_rows<Plant::horizon>(fg::cast<T>(figures.guess));
    return solve(x);
  }
};

}  // namespace plants::limited
