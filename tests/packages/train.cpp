// A consumer's program. tests/packages/check builds it by each route, and these macros add hazards:
// MACROS_FIRST, MACROS_AFTER_STANDARD, NEIGHBOURS_FIRST, NEIGHBOURS_LAST and WITH_MPI.
#if defined(MACROS_FIRST)
#include "host_macros.hpp"
#endif

#if defined(NEIGHBOURS_FIRST)
#include "neighbours.hpp"
#endif

#if defined(MACROS_AFTER_STANDARD)
#include <algorithm>

#include "host_macros.hpp"
#endif

#if __has_include("fusegrad.hpp")
#include "fusegrad.hpp"
#elif defined(WITH_MPI)
#include <fusegrad/mpi.hpp>
#else
#include <fusegrad/fusegrad.hpp>
#endif

#if defined(NEIGHBOURS_FIRST) || defined(NEIGHBOURS_LAST)
#include "neighbour_calls.hpp"
#endif

#include <cstdio>
#include <vector>

#if defined(MACROS_FIRST) || defined(MACROS_AFTER_STANDARD)
static_assert(min(1, 2) == 1 && max(1, 2) == 2 && I == 7, "the host's macros must come back");
#endif
static_assert(FG_VERSION >= 10000);

#if defined(FG_USES_XSIMD)
static_assert(xsimd::is_batch<fg::detail::cpu::simd::Lanes<float>::Register>::value);
#else
#define XSIMD_ORIGIN "nowhere"
#endif

#if !defined(XSIMD_ORIGIN)  // The check's stand-ins for other copies of xsimd define it.
#define XSIMD_ORIGIN "system"
#endif

int main() {
  using Net = fg::Linear<1, 1>;
  const std::vector<float> inputs{-1, 0, 1, 2};
  const std::vector<float> targets{-1, 1, 3, 5};
  const auto loss = [](const Net& model, auto x, auto y) {
    return fg::mse((fg::max)(model(x), -9), y);
  };
  Net net;
  fg::SGD<Net> sgd({.lr = 0.1});
  for (int step = 0; step < 200; ++step)
    fg::train_step(loss, net, sgd, fg::rows<1>(inputs), fg::rows<1>(targets));

#if defined(FG_COMPILED)
  fg::save("net.safetensors", net);
  net = {};
  fg::load("net.safetensors", net);
#endif

  const float predicted = net(fg::Vec<1>{3})[0];
  if (!(predicted > 6.99f && predicted < 7.01f)) return std::puts("it did not learn"), 1;
#if defined(NEIGHBOURS_FIRST) || defined(NEIGHBOURS_LAST)
  if (!neighbours_keep_their_calls()) return std::puts("a neighbour's result is wrong"), 1;
#endif
#if defined(WITH_MPI)
  if (int started = 0; MPI_Initialized(&started) != MPI_SUCCESS) return 1;  // It is linked.
#endif
  std::printf("%d.%d.%d learned on xsimd from %s\n", FG_VERSION_MAJOR, FG_VERSION_MINOR,
              FG_VERSION_PATCH, XSIMD_ORIGIN);
}
