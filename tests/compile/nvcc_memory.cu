// nvcc's memory must grow with a graph's size, not with its square; see compiler/plan/entries.hpp.
// This graph has 2,000 nodes. It takes 1.5 GB, and took 7 GB when each instruction read all the
// code.
#include <fusegrad/cuda.hpp>

using Number = fg::Vec<1, double>;

fg::Device<Number> slope(const fg::Cuda& gpu, const fg::Device<Number>& damping) {
  const auto end = [](auto mu) {
    const auto rate = [](auto x, auto m) {
      return concat(x[1], m * (1 - x[0] * x[0]) * x[1] - x[0]);
    };
    return fg::odeint(rate, fg::lift(mu, fg::Vec<2, double>{2, 0}), 500, {.stiff = true}, mu)[0];
  };
  return fg::value_and_grad(gpu, end, damping).gradient;
}
