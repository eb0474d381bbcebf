// The policy in ONNX Runtime, on one thread, with its tensors made once.
#include <onnxruntime_cxx_api.h>

#include <memory>

#include "contender.hpp"

namespace {

Ort::SessionOptions on_one_thread() {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
  return options;
}

struct Policy {
  Ort::Env environment{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session{environment, BENCH_POLICY_FILE, on_one_thread()};
  std::vector<float> x = std::vector(48, 0.5F), y = std::vector(12, 0.F);
  Ort::Value input = tensor(x), output = tensor(y);

  static Ort::Value tensor(std::vector<float>& values) {
    const std::int64_t shape[] = {1, std::ssize(values)};
    return Ort::Value::CreateTensor(
        Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault), values.data(),
        values.size(), shape, 2);
  }

  void run(int calls) {
    const char* names[] = {"x", "y"};
    const Ort::RunOptions options;
    while (calls-- > 0) session.Run(options, names, &input, 1, names + 1, &output, 1);
  }
};

}  // namespace

void bench::add_onnxruntime(const std::string& workload, Forms& forms) {
  if (workload != "policy") return;
  forms.push_back(
      {"onnxruntime", [policy = std::make_shared<Policy>()](int calls) { policy->run(calls); }});
}
