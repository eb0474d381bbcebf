// The kernels that gpu_code.sh examines: a width-64 network's step, in float and on tensor cores.
#include <fusegrad/cuda.hpp>

using Net = fg::Mlp<fg::ReLU, 32, 64, 64, 64, 16>;
using X = fg::Device<fg::Rows<32, float>>;
using Y = fg::Device<fg::Rows<16, float>>;

constexpr auto loss = [](const Net& net, auto x, auto y) { return fg::mse(net(x), y); };

template <class Policy>
void step(const Policy& policy, fg::Device<Net>& net, fg::Device<fg::Adam<Net>>& adam, X x, Y y) {
  using namespace fg::detail;
  using Program = GradientProgram<Policy, decltype(loss), fg::Device<Net>, X, Y>;
  using Plan = typename gpu::TileLaunch<Program, fg::Device<Net>, X, Y>::P;
  constexpr int of_multiprocessor = 228 * 1024, reserved = 1024;
  static_assert(2 * (Plan::shared.bytes + reserved) <= of_multiprocessor && Plan::resident == 2);
  static_assert(Plan::shared.scratch != none && Plan::shared.sums != none && Plan::tile >= 32);
  fg::train_step(policy, loss, net, adam, x, y);
}

void steps(const fg::Cuda& gpu, fg::Device<Net>& net, fg::Device<fg::Adam<Net>>& adam, X x, Y y) {
  step(gpu, net, adam, x, y);
  step(fg::Bfloat16{gpu}, net, adam, x, y);
}

__global__ void formulas(float* x) {
  x[0] = fg::detail::simd::pow(x[0], x[1]) + fg::detail::simd::sin(x[2]) +
         fg::detail::simd::cos(x[3]) + fg::detail::simd::tan(x[4]);
}
