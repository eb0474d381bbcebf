// Made-up numbers that all contenders of a workload get alike, so that their results must agree.
#pragma once

#include <cmath>
#include <cstddef>
#include <random>
#include <vector>

namespace bench {

class Numbers {
 public:
  double next(double low, double high) {
    return low + (high - low) * static_cast<double>(random_()) / std::minstd_rand::modulus;
  }

  // In storage order, within the bound.
  void fill(auto& array, double bound) {
    for (auto *at = array.data(), *end = at + array.size(); at != end; ++at)
      *at = static_cast<std::remove_reference_t<decltype(*at)>>(next(-bound, bound));
  }

  template <class T>
  std::vector<T> take(std::size_t count, double bound = 1) {
    std::vector<T> values(count);
    fill(values, bound);
    return values;
  }

  // Its `weight` lies as [input][output].
  void fill_layer(auto& layer) {
    const double bound = 1 / std::sqrt(static_cast<double>(layer.weight.cols()));
    fill(layer.weight, bound);
    if constexpr (requires { layer.bias.data(); }) fill(layer.bias, bound);
  }

 private:
  std::minstd_rand random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): all contenders get the same
};

// The sum of the magnitudes of all their elements.
double magnitude(const auto&... arrays) {
  double total = 0;
  const auto add = [&](const auto& array) {
    for (auto *at = array.data(), *end = at + array.size(); at != end; ++at)
      total += std::fabs(*at);
  };
  (add(arrays), ...);
  return total;
}

// The three shares of the population that each rollout starts from.
inline std::vector<float> epidemic_starts(std::size_t count, Numbers& numbers) {
  std::vector<float> starts;
  while (starts.size() < 3 * count) {
    const auto infected = static_cast<float>(numbers.next(0, 0.1));
    const auto recovered = static_cast<float>(numbers.next(0, 0.3));
    starts.insert(starts.end(), {1 - infected - recovered, infected, recovered});
  }
  return starts;
}

// The sizes of the workloads in patterns.cpp.
inline constexpr int plant_rows = 4096, normalised_rows = 1024, polynomial_rows = 8192;
inline constexpr int polynomial_terms = 64, stream_length = 256;
inline constexpr double plant_period = 0.05;

}  // namespace bench
