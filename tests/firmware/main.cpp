// Runs on a Cortex-M4: the library's own one-sample path, beside the export of the same policy.
#include "policy.hpp"

extern "C" void run_exported(const float* in, float* out);

constexpr fg::Linear<3, 2> known = [] {
  fg::Linear<3, 2> layer;
  layer.weight = fg::Mat<2, 3>{1, 2, 3, 4, 5, 6};
  layer.bias = {0.5, -0.5};
  return layer;
}();
static_assert(known(fg::Vec<3>{1, 0, -1}) == fg::Vec<2>{-1.5, -2.5});

constexpr fg::Vec<3> state{0.5F, -1, 2};
constexpr fg::Vec<2> at_compile_time = constant_policy(state);
static_assert(at_compile_time[0] != 0 && fg::max(abs(at_compile_time)) < 2);

int main() {
  fg::Vec<3> x = state;
  const Policy* policy = &constant_policy;
  asm volatile("" : "+m"(x), "+r"(policy));  // so that the work is done at run time
  fg::Vec<2> in_c;
  run_exported(x.data(), in_c.data());
  const auto errors = fg::concat((*policy)(x)-at_compile_time, in_c - at_compile_time);
  return fg::max(abs(errors)) < 1e-5F ? 0 : 1;
}
