#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#if defined(__CUDACC__)
#include <cstdio>
#include <fusegrad/backends/cuda/stream.hpp>
#endif

int main(int argc, char** argv) {
#if defined(__CUDACC__)
  constexpr int skipped = 77;
  if (!fg::Cuda::available()) return std::puts("skipped: no GPU"), skipped;
#endif
  return doctest::Context(argc, argv).run();
}
