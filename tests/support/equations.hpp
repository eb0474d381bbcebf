// Differential equations for which SciPy's solutions are recorded.
#pragma once

#include <fusegrad/fusegrad.hpp>

namespace test {

inline constexpr auto van_der_pol = [](auto x, auto mu) {
  return fg::concat(x[1], mu * (1 - x[0] * x[0]) * x[1] - x[0]);
};
inline constexpr auto robertson = [](auto x, auto rate) {
  const auto first = 1e4 * x[1] * x[2] - rate * x[0];
  const auto second = 3e7 * x[1] * x[1];
  return fg::concat(first, -first - second, second);
};

}  // namespace test
