// Compares an imported model with ONNX Runtime, on one thread, with its tensors made once.
// onnx_race.py defines Policy and WIDTHS, the widths of its float inputs.
#include <cmath>
#include <cstdio>
#include <fusegrad/fusegrad.hpp>

#include "../tests/support/allocations.hpp"
#include "onnxruntime.hpp"
#include "timing.hpp"

#if defined(WIDTHS)
#include "Policy.hpp"
#else
#define WIDTHS 2
using Policy = fg::Linear<2, 1>;
#endif

class Runtime {
 public:
  explicit Runtime(const char* file) : session_(environment_, file, on_one_thread()) {
    for (const std::string& name : names_[0] = session_.GetInputNames())
      in_.push_back(name.c_str());
    for (const std::string& name : names_[1] = session_.GetOutputNames())
      out_.push_back(name.c_str());
    outputs_.resize(out_.size());
  }

  void bind(float* values, std::size_t count) {
    auto shape = session_.GetInputTypeInfo(inputs_.size()).GetTensorTypeAndShapeInfo().GetShape();
    for (std::int64_t& extent : shape) extent = std::abs(extent);  // A symbolic one is -1.
    inputs_.push_back(tensor_of({values, count}, shape));
  }

  void run() {
    session_.Run(options_, in_.data(), inputs_.data(), in_.size(), out_.data(), outputs_.data(),
                 out_.size());
  }

  // Relative to that output's largest element.
  double error_of(std::size_t output, const auto& ours) const {
    const auto* theirs = outputs_[output].GetTensorData<float>();
    double error = 0, scale = 1e-30;
    for (const float element : ours) {
      error = std::isnan(element) ? INFINITY : std::max<double>(error, std::abs(element - *theirs));
      scale = std::max<double>(scale, std::abs(*theirs++));
    }
    return error / scale;
  }

 private:
  Ort::Env environment_{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session_;
  Ort::RunOptions options_;
  std::vector<std::string> names_[2];
  std::vector<const char*> in_, out_;
  std::vector<Ort::Value> inputs_, outputs_;
};

template <int... Width>
void race(const char* file) {
  static Policy policy;
  fg::load("Policy.safetensors", policy);
  Runtime runtime(file);
  std::tuple<fg::Vec<Width>...> inputs;
  std::apply([&](auto&... x) { (runtime.bind(x.data(), x.size()), ...); }, inputs);

  fg::Rng rng{1};
  const auto error_at = [&](double deviation) {
    double error = 0;
    for (int trial = 0; trial < 100; ++trial) {
      inputs = {(deviation * fg::normal<Width>(rng))...};
      runtime.run();
      std::size_t output = 0;
      auto results = std::apply(policy, inputs);
      fg::detail::for_each_part(
          results, [&](const auto& y) { error = std::max(error, runtime.error_of(output++, y)); });
    }
    return error;
  };
  const double wide_error = error_at(3), error = error_at(1);
  const auto ours = [&](int calls) {
    while (calls-- > 0) {
      bench::touch(&inputs), bench::touch(&policy);
      const auto results = std::apply(policy, inputs);
      bench::touch(&results);
    }
  };
  const auto theirs = [&](int calls) {
    while (calls-- > 0) runtime.run();
  };
  const auto times = bench::time_in_turns({{"fusegrad", ours}, {"onnxruntime", theirs}});
  std::printf(
      "%s: %.3g us; ONNX Runtime takes %.2f times that; error %.1e on standard normal inputs, "
      "and %.1e on three times those; %zu heap calls\n",
      file, times[0].median_us, times[1].median_us / times[0].median_us, error, wide_error,
      test::allocations_in([&] { ours(1); }).calls);
}

int main(int /*argc*/, char** argv) { race<WIDTHS>(argv[1]); }
