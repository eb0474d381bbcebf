// The Jacobians by the C that CasADi generates; see generate_peers.py.
#include <memory>

#include "contender.hpp"
#include "quadrotor.hpp"

using Count = long long;

extern "C" {
int jacobian_float(const float** inputs, float** outputs, Count* integers, float* reals,
                   int memory);
int jacobian_double(const double** inputs, double** outputs, Count* integers, double* reals,
                    int memory);
int linearize(const double** inputs, double** outputs, Count* integers, double* reals, int memory);
int linearize_work(Count* inputs, Count* outputs, Count* integers, Count* reals);
}

namespace {

using namespace bench::quadrotor;

template <class T>
bench::Form jacobian(int (*generated)(const T**, T**, Count*, T*, int)) {
  const auto result = std::make_shared<std::array<T, 12 * 16>>();
  const auto run = [=](int calls) {
    std::array<T, 16> point;
    std::copy(start.begin(), start.end(), point.begin());
    const T* input = point.data();
    T* output = result->data();
    while (calls-- > 0) generated(&input, &output, nullptr, nullptr, 0);
  };
  return {"casadi", run, false, [=] { return digest(result->data()); }};
}

bench::Form along_path() {
  const auto result = std::make_shared<std::vector<double>>(path_length * 12 * 16);
  Count sizes[4];
  linearize_work(sizes, sizes + 1, sizes + 2, sizes + 3);
  const auto run = [result, points = path(), weights = residual_weights(),
                    inputs = std::vector<const double*>(sizes[0]),
                    outputs = std::vector<double*>(sizes[1]),
                    integers = std::vector<Count>(sizes[2]),
                    reals = std::vector<double>(sizes[3])](int calls) mutable {
    const double* next = weights.data();
    auto input = inputs.begin();
    for (const int size : {16 * 64, 64, 64 * 64, 64, 64 * 6, 6})
      *++input = std::exchange(next, next + size);
    while (calls-- > 0) {
      for (int i = 0; i < path_length; ++i) {
        inputs[0] = points.data() + i * 16;
        outputs[0] = result->data() + i * 12 * 16;
        linearize(inputs.data(), outputs.data(), integers.data(), reals.data(), 0);
      }
    }
  };
  return {"casadi", run, false, [=] { return digest(result->data(), path_length); }};
}

}  // namespace

void bench::add_casadi(const std::string& workload, Forms& forms) {
  if (workload == "jacobian")
    forms.insert(forms.end(), {jacobian(jacobian_float), jacobian(jacobian_double)});
  if (workload == "linearize") forms.push_back(along_path());
}
