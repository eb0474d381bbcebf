// The chain workloads: the value and the gradients of sum(tanh(a*b + c) * exp(-a*a) + log(1 +
// b*b)).
#pragma once

#include <cmath>
#include <cstddef>
#include <random>
#include <string>
#include <vector>

namespace bench {

// Not inline, so that units built with different flags keep their own copies.
constexpr auto chain_sum = [](auto a, auto b, auto c) {
  return sum(tanh(a * b + c) * exp(-a * a) + log(1 + b * b));
};

// 0 for any other workload.
inline std::size_t chain_length(const std::string& workload) {
  return workload == "chain-cache" ? 4096 : workload == "chain-memory" ? std::size_t{1} << 24 : 0;
}

struct Chain {
  std::vector<float> a, b, c;
  std::vector<float> by_a, by_b, by_c;
  float value = 0;

  explicit Chain(std::size_t length) : by_a(length), by_b(length), by_c(length) {
    std::minstd_rand rng;
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (std::vector<float>* input : {&a, &b, &c}) {
      input->resize(length);
      for (float& element : *input) element = uniform(rng);
    }
  }

  // Leaves the value out, because summing 2^24 floats in order loses most of it.
  double digest() const {
    double total = 0;
    for (std::size_t i = 0; i < a.size(); ++i)
      total += std::fabs(by_a[i] + 2 * by_b[i] + 3 * by_c[i]);
    return total;
  }
};

}  // namespace bench
