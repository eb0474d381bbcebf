// Trains on data that lies in thrust::device_vectors. Thrust makes it, a network learns it, and a
// whole-array expression scores the predictions. Only that score comes to the host.
#include <thrust/device_vector.h>
#include <thrust/tabulate.h>

#include <cstdio>
#include <fusegrad/cuda.hpp>

#include "support/command_line.hpp"

namespace {

constexpr int side = 12, points = side * side;

// Elements 2i and 2i + 1 are the coordinates of point i, on a grid over [-1, 1]².
struct Grid {
  __host__ __device__ float operator()(int element) const {
    const int point = element / 2;
    return static_cast<float>(element % 2 == 0 ? point / side : point % side) * 2 / (side - 1) - 1;
  }
};

struct Surface {
  __host__ __device__ float operator()(int point) const {
    return sinf(2 * Grid{}(2 * point)) * cosf(2 * Grid{}(2 * point + 1));
  }
};

using Net = fg::Mlp<fg::Tanh, 2, 16, 1>;

void train(demo::CommandLine& line) {
  fg::Rng rng(line.seed());
  line.finish();
  const fg::Cuda gpu{0};

  thrust::device_vector<float> inputs(2 * points), targets(points), predictions(points);
  thrust::tabulate(inputs.begin(), inputs.end(), Grid{});
  thrust::tabulate(targets.begin(), targets.end(), Surface{});
  const auto x = fg::rows<2>(inputs);  // views, which copy nothing
  const auto y = fg::rows<1>(targets);

  auto net = fg::to_device(gpu, fg::init<Net>(rng));
  auto adam = fg::to_device(gpu, fg::Adam<Net>({.lr = 0.05}));
  const auto loss = [](const Net& model, auto in, auto out) { return fg::mse(model(in), out); };
  for (int step = 0; step < 150; ++step) fg::train_step(gpu, loss, net, adam, x, y);

  const auto predict = [](const Net& model, auto in) { return model(in); };
  fg::map(gpu, predict, fg::rows<1>(predictions), net, x);
  const float mse = fg::value(gpu, mean(square(fg::array(predictions) - fg::array(targets))));
  gpu.synchronize();  // throws if a step was refused
  std::printf("result: mse=%g\n", mse);
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(argc, argv, "usage: device_vector [--seed N]", train);
}
