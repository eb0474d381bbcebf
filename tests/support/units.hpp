// Random changes of units, under which a solver's answer must stay the same.
#pragma once

#include <cmath>
#include <type_traits>

#include "fusegrad/fusegrad.hpp"

namespace test {

// A power of ten: up to 1e±6 in float, and 1e±12 in double.
template <class T>
T random_unit(fg::Rng& rng) {
  constexpr int most = std::is_same_v<T, float> ? 6 : 12;
  return static_cast<T>(std::pow(10.0, static_cast<int>(rng.below(2 * most + 1)) - most));
}

template <int N, class T>
fg::Vec<N, T> random_units(fg::Rng& rng) {
  fg::Vec<N, T> units;
  for (int i = 0; i < N; ++i) units[i] = random_unit<T>(rng);
  return units;
}

}  // namespace test
