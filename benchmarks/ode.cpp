// The gradient through a batch of neural ODEs, for ode.py. For each of its tolerances it prints the
// median time in µs, the loss, and the gradient's norm.
#include <cmath>
#include <cstdio>
#include <fusegrad/fusegrad.hpp>
#include <string>
#include <vector>

#include "timing.hpp"

namespace {

using Field = fg::Mlp<fg::Tanh, 4, 32, 32, 4>;

float pattern(int i, double scale) { return static_cast<float>(scale * std::sin(1 + 0.7 * i * i)); }

template <int Digits>
void report(const Field& field, const std::vector<float>& starts) {
  const auto loss = [](const Field& own, auto start) {
    constexpr double rtol = Digits == 3 ? 1e-3 : 1e-5;
    return sum(square(fg::odeint(own, start, 2, {.rtol = rtol, .atol = rtol / 100})));
  };
  Field gradient;
  float value = 0;
  const auto run = [&](int calls) {
    while (calls-- > 0) value = fg::value_and_grad_into(gradient, loss, field, fg::rows<4>(starts));
  };
  const double us = bench::time_in_turns({{"fusegrad", run}}, 2e5)[0].median_us;
  std::printf("%.1f %.7g %.7g\n", us, value, fg::clip_grad_norm(gradient, 1));
}

}  // namespace

int main() {
  Field field;
  fg::for_each_parameter(field, [](const std::string& /*key*/, auto& parameter) {
    if constexpr (requires { parameter.cols(); }) {
      const int inputs = parameter.cols();
      for (int i = 0; i < parameter.width; ++i)
        parameter(i / inputs, i % inputs) = pattern(i, 2 / std::sqrt(inputs));
    }
  });
  std::vector<float> starts(4096);
  for (int i = 0; i < 4096; ++i) starts[i] = pattern(i, 1);
  report<3>(field, starts);
  report<5>(field, starts);
}
