// One training step on a GPU against the processor's, in both precisions. A small and a large batch
// have different kernels, and each ends in a short tile.
#include <cmath>
#include <cstdio>
#include <fusegrad/cuda.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "../../examples/support/command_line.hpp"
#include "../models.hpp"

namespace {

using Net = fg::Mlp<fg::Tanh, 4, 64, 64, 1>;

double distance(const Net& a, const Net& b) {
  std::vector<double> values[2];
  for (int i = 0; i < 2; ++i) {
    fg::for_each_parameter(i == 0 ? a : b, [&](const std::string& /*key*/, const auto& array) {
      values[i].insert(values[i].end(), array.data(), array.data() + array.size());
    });
  }
  double sum = 0;
  for (std::size_t i = 0; i < values[0].size(); ++i)
    sum += std::pow(values[0][i] - values[1][i], 2);
  return std::sqrt(sum);
}

bool agrees(const fg::Cuda& gpu, const auto& policy, const char* precision, std::size_t batch,
            double tolerance) {
  fg::Rng rng{1};
  const Net start = fg::init<Net>(rng);
  const auto x = random_rows<4>(batch, rng);
  const auto y = random_rows<1>(batch, rng);
  fg::SGD<Net> sgd({.lr = 1});  // Its step is the gradient, so it shows any error there.

  auto net = fg::to_device(gpu, start);
  auto optimizer = fg::to_device(gpu, sgd);
  const float loss = fg::train_step(policy, regression, net, optimizer, fg::to_device(gpu, x),
                                    fg::to_device(gpu, y));
  Net expected = start;
  const float expected_loss = fg::train_step(regression, expected, sgd, x, y);

  const double loss_error = std::fabs(loss / expected_loss - 1);
  const double step_error = distance(fg::to_host(net), expected) / distance(start, expected);
  const bool same = loss_error <= tolerance && step_error <= tolerance;
  std::printf(
      "%s, batch %zu: %s the processor; relative error of the loss %.1e, of the step %.1e\n",
      precision, batch, same ? "agrees with" : "differs from", loss_error, step_error);
  return same;
}

void check(demo::CommandLine& line) {
  line.finish();
  const fg::Cuda gpu{0};
  int multiprocessors = 0;
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, gpu.device());
  const int batches[] = {8 * multiprocessors + 3, 200 * multiprocessors + 3};
  bool same = true;
  for (const int batch : batches) same &= agrees(gpu, gpu, "float", batch, 1e-4);
  for (const int batch : batches) same &= agrees(gpu, fg::Bfloat16{gpu}, "bfloat16", batch, 3e-2);
  if (!same) throw std::runtime_error("the GPU's step is not the processor's");
}

}  // namespace

int main(int argc, char** argv) { return demo::run(argc, argv, "usage: gpu_step", check); }
