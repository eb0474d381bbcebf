// The entry of one build's shared library, which BENCH_BUILD names.
#include "contender.hpp"

#if !defined(BENCH_BUILD)
#define BENCH_BUILD native_build
#endif

extern "C" [[gnu::visibility("default")]] bench::Form* BENCH_BUILD(const char* workload) {
  bench::Forms forms;
  bench::add_fusegrad(workload, forms);
  bench::add_robot(workload, forms);
  return new bench::Form(forms.at(0));
}
