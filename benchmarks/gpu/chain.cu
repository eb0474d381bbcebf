// Times a chain on a GPU, fused and unfused, beside Thrust by hand, after checking that all agree.
#include <thrust/fill.h>
#include <thrust/inner_product.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <fusegrad/cuda.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "rows.hpp"
#include "thrust_chain.hpp"

namespace {

using bench::DeviceChain;
using bench::Vector;

struct Assignments {
  const fg::Cuda& gpu;

  void add(Vector& out, Vector& x, Vector& y) const {
    fg::assign(gpu, out, fg::array(x) + fg::array(y));
  }
  void multiply(Vector& out, Vector& x, Vector& y) const {
    fg::assign(gpu, out, fg::array(x) * fg::array(y));
  }
  void divide(Vector& out, Vector& x, Vector& y) const {
    fg::assign(gpu, out, fg::array(x) / fg::array(y));
  }
  void affine(Vector& out, float slope, Vector& x, float offset) const {
    fg::assign(gpu, out, slope * fg::array(x) + offset);
  }
  void tanh(Vector& out, Vector& x) const { fg::assign(gpu, out, fg::tanh(fg::array(x))); }
  void exp(Vector& out, Vector& x) const { fg::assign(gpu, out, fg::exp(fg::array(x))); }
  void log(Vector& out, Vector& x) const { fg::assign(gpu, out, fg::log(fg::array(x))); }
  float sum(Vector& x) const { return fg::value(gpu, fg::sum(fg::array(x))); }
};

float fused(const fg::Cuda& gpu, DeviceChain& chain) {
  return fg::value_and_grad(gpu, bench::chain_sum, fg::array(chain.a).grad_into(chain.by_a),
                            fg::array(chain.b).grad_into(chain.by_b),
                            fg::array(chain.c).grad_into(chain.by_c));
}

struct Differ {
  __host__ __device__ int operator()(float x, float y) const {
    return fabsf(x - y) <= 1e-5F ? 0 : 1;
  }
};

// The results of the first form, which the others must have too.
class Agreement {
 public:
  // It clears the gradients, so that the next form must write them all.
  void check(float value, DeviceChain& chain) {
    const std::vector<Vector*> gradients{&chain.by_a, &chain.by_b, &chain.by_c};
    if (gradients_.empty()) value_ = value, gradients_ = {chain.by_a, chain.by_b, chain.by_c};
    int differing = 0;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      Vector& own = *gradients[i];
      differing += thrust::inner_product(own.begin(), own.end(), gradients_[i].begin(), 0,
                                         thrust::plus<int>{}, Differ{});
      thrust::fill(own.begin(), own.end(), 0.F);
    }
    if (differing == 0 && std::fabs(value - value_) <= 1e-4 * std::fabs(value_)) return;
    throw std::runtime_error("it differs from the first form: " + std::to_string(value) +
                             " against " + std::to_string(value_) + ", and in " +
                             std::to_string(differing) + " elements of the gradients");
  }

 private:
  float value_ = 0;
  std::vector<Vector> gradients_;
};

void measure(demo::CommandLine& line) {
  const std::string workload = line.positional("the workload");
  bench::GpuRows rows(workload.c_str(), line);
  line.finish();
  std::size_t length = bench::chain_length(workload);
  if (length == 0) throw std::invalid_argument("\"" + workload + "\" is no chain; see --help");
#if defined(FG_CUDA_SHIM)
  length = std::min<std::size_t>(length, 1 << 14);  // The host's Thrust sums floats one by one.
#endif
  const fg::Cuda gpu{0};
  DeviceChain chain{bench::Chain(length)};
  const bench::by_hand::Thrust by_hand(gpu.stream());
  const std::pair<const char*, std::function<float()>> contenders[] = {
      {"float thrust-fused", [&] { return by_hand.fused<1>(chain); }},
      {"float thrust-fused", [&] { return by_hand.fused<4>(chain); }},
      {"float thrust-unfused", [&] { return bench::unfused_chain(by_hand, chain); }},
      {"float fused", [&] { return fused(gpu, chain); }},
      {"float unfused", [&] { return bench::unfused_chain(Assignments{gpu}, chain); }}};

  rows.attempt_alone(workload, [&] {
    Agreement agreement;
    bench::Forms forms;
    for (const auto& contender : contenders) {
      rows.attempt(contender.first, [&] {
        agreement.check(contender.second(), chain);
        forms.push_back({contender.first, [call = contender.second](int calls) {
                           while (calls-- > 0) call();
                         }});
      });
    }
    rows.time(length, forms);
  });
  rows.finish();
}

}  // namespace

int main(int argc, char** argv) {
  return demo::run(argc, argv, "usage: bench_gpu_chain chain-cache | chain-memory [--wait]",
                   measure);
}
