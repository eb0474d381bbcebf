// The optimal control problems of reference/generate_solvers.py.
#pragma once

#include <fusegrad/fusegrad.hpp>

namespace plants {

struct CartPole {
  static constexpr const char* name = "cart_pole";
  static constexpr int horizon = 40;
  static constexpr fg::Vec<4, double> start{0, 0.4, 0, 0};
  static constexpr fg::Vec<1, double> limits{6};

  constexpr auto operator()(auto x, auto u) const {
    const auto s = fg::sin(x[1]), c = fg::cos(x[1]);
    const auto push = (u[0] + 0.2 * s * (0.5 * x[3] * x[3] - 9.81 * c)) / (1 + 0.2 * s * s);
    return fg::concat(x[2], x[3], push, (9.81 * s - push * c) / 0.5);
  }
};

struct Car {
  static constexpr const char* name = "car";
  static constexpr int horizon = 50;
  static constexpr fg::Vec<4, double> start{-6, 2, 0.5, 1};
  static constexpr fg::Vec<2, double> limits{0.5, 2};

  constexpr auto operator()(auto x, auto u) const {
    return fg::concat(x[3] * fg::cos(x[2]), x[3] * fg::sin(x[2]), x[3] * fg::tan(u[0]) / 2, u[1]);
  }
};

struct Quadrotor {
  static constexpr const char* name = "quadrotor";
  static constexpr int horizon = 30;
  static constexpr fg::Vec<12, double> start{2, -1, 1.5, 0, 0, 0.5};
  static constexpr fg::Vec<4, double> limits{1.5, 1.5, 1.5, 1.5};

  constexpr auto operator()(auto x, auto u) const {
    const auto s = fg::sin(fg::slice<3, 3>(x)), c = fg::cos(fg::slice<3, 3>(x));
    const auto thrust = 9.81 + sum(u);
    return fg::concat(fg::slice<6, 6>(x), thrust * (c[2] * s[1] * c[0] + s[2] * s[0]),
                      thrust * (s[2] * s[1] * c[0] - c[2] * s[0]), thrust * c[1] * c[0] - 9.81,
                      8 * (u[1] - u[3]), 8 * (u[2] - u[0]), u[0] - u[1] + u[2] - u[3]);
  }
};

template <class Rates>
inline constexpr auto step =
    [](auto x, auto u) { return x + 0.05 * Rates{}(x + 0.025 * Rates{}(x, u), u); };

inline constexpr auto stage_cost = [](auto x, auto u, auto /*t*/, const auto&... /*model*/) {
  return (dot(x, x) + 0.1 * dot(u, u)) / 2;
};
inline constexpr auto final_cost = [](auto x, const auto&... /*model*/) { return 5 * dot(x, x); };

}  // namespace plants
