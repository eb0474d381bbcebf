// As misuse.cpp, for where things live. It is compiled against the shims.
#include <fusegrad/nccl.hpp>
#include <vector>

using Layer = fg::Linear<3, 2>;

void misuse(const fg::Cuda& gpu, Layer& layer, std::vector<float>& data) {
  const auto f = [](const auto& net, auto v) { return sum(net(v)); };
  const auto x = fg::rows<3>(data);
  fg::Adam<Layer> adam;
  auto gpu_layer = fg::to_device(gpu, layer);
  auto gpu_adam = fg::to_device(gpu, adam);
  const auto gpu_x = fg::to_device(gpu, x);
  static_cast<void>(f);

// expect HOST_DATA: got data on the host
#if defined(HOST_DATA)
  fg::train_step(gpu, f, gpu_layer, gpu_adam, x);
// expect HOST_OUTPUT: got data on the host
#elif defined(HOST_OUTPUT)
  fg::map(gpu, f, fg::rows<1>(data), gpu_layer, gpu_x);
// expect HOST_MODEL: got a model on the host
#elif defined(HOST_MODEL)
  fg::train_step(gpu, f, layer, adam, x);
// expect HOST_OPTIMIZER: fg::to_device(gpu, fg::Adam
#elif defined(HOST_OPTIMIZER)
  fg::train_step(gpu, f, gpu_layer, adam, gpu_x);
// expect DEVICE_DATA: fg::Cuda as the first argument
#elif defined(DEVICE_DATA)
  fg::value_and_grad(f, layer, gpu_x);
// expect DEVICE_MODEL: fg::Cuda as the first argument
#elif defined(DEVICE_MODEL)
  fg::train_step(f, gpu_layer, gpu_adam, gpu_x);
// expect DEVICE_CALL: fg::to_host(model)
#elif defined(DEVICE_CALL)
  gpu_layer(fg::Vec<3>{});
// expect DEVICE_VECTOR: fg::rows<N>(data)
#elif defined(DEVICE_VECTOR)
  fg::to_device(gpu, data);
// expect MAP_ON_GPUS: or on one GPU
#elif defined(MAP_ON_GPUS)
  const fg::Gpus gpus{0, 1};
  fg::map(gpus, f, fg::to_device(gpus, fg::rows<1>(data)), fg::to_device(gpus, layer), gpu_x);
// expect EVAL_ON_GPUS: eval does not share its work
#elif defined(EVAL_ON_GPUS)
  fg::Gpus gpus{0, 1};
  fg::eval(gpus, f, fg::to_device(gpus, layer), fg::Vec<3>{});
// expect DEVICE_STEPS: step count must follow from numbers on the host
#elif defined(DEVICE_STEPS)
  const auto power = [](auto a, auto n) {
    return fg::scan(n, a, [&](auto s, auto) { return a * s; });
  };
  fg::value_and_grad(gpu, power, fg::to_device(gpu, fg::Vec<1>{2}), fg::to_device(gpu, 3));
#endif
}
