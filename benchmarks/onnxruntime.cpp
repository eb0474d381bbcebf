// The policy in ONNX Runtime, on one thread, with its tensors made once.
#include <memory>

#include "contender.hpp"
#include "onnxruntime.hpp"

namespace {

struct Policy {
  Ort::Env environment{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session{environment, BENCH_POLICY_FILE, on_one_thread()};
  std::vector<float> x = std::vector(48, 0.5F), y = std::vector(12, 0.F);
  Ort::Value input = tensor_of(x, {1, 48}), output = tensor_of(y, {1, 12});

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
