// The model of the record workload, and the records that it and record-neural are fitted to.
#pragma once

#include <array>
#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

namespace bench::drive {

inline constexpr int steps = 24841, neural_steps = 65062;
inline constexpr std::array<double, 6> guess{-0.3, 0.7, 0.7, 0, 0, 0};

// A load on a motor: its next position and velocity under the force u.
constexpr auto step(const auto& p, auto q, auto v, auto u) {
  using std::exp, std::tanh;
  const auto s = tanh(v / 0.001);
  const auto a = (u - 200 * (p[1] + p[4] * s) * v - 20 * p[2] * s - 3 * p[3]) / (100 * exp(p[0]));
  return std::pair(q + 0.001 * v + 0.5e-6 * a, v + 0.001 * a);
}

// Rows of a force and a position. The load moves to and fro, and sticks at each turn.
inline std::vector<double> record(int length) {
  constexpr std::array<double, 6> truth{-0.05, 1, 1, -1, 0.1, 0};
  std::vector<double> rows;
  double q = 0;
  double v = 0;
  for (int t = 0; t < length; ++t) {
    const double u = 70 * std::sin(0.001 * t) + 25 * std::sin(0.0047 * t);
    rows.insert(rows.end(), {u, q});
    std::tie(q, v) = step(truth, q, v, u);
  }
  return rows;
}

}  // namespace bench::drive
