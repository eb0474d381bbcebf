// Lets one example build for the processor, for MPI (DEMO_MPI) and, under nvcc, for one GPU or
// several (DEMO_NCCL).
#pragma once

#if defined(DEMO_MPI)
#include <fusegrad/mpi.hpp>
#elif defined(DEMO_NCCL)
#include <fusegrad/nccl.hpp>
#else
#include <fusegrad/fusegrad.hpp>
#endif

#include <stdexcept>
#include <utility>
#include <vector>

namespace demo {

// What the command line asks for.
struct Placement {
  long long threads = 1;  // 0 stands for every processor, or under MPI for one
  std::vector<int> gpus{};
};

inline std::vector<int> first_gpu_if(bool wanted) { return std::vector<int>(wanted ? 1 : 0); }

#if defined(__CUDACC__) || defined(FG_CUDA_SHIM)

inline auto make_policy(const Placement& asked) {
  if (asked.threads > 1) throw std::invalid_argument("--threads and --gpu exclude each other");
#if defined(DEMO_NCCL)
  return fg::Gpus(asked.gpus);
#else
  return fg::Cuda{0};
#endif
}

auto placed(const auto& gpus, const auto& object) { return fg::to_device(gpus, object); }
auto fetched(const auto& model) { return fg::to_host(model); }

#else

inline auto make_policy(const Placement& asked) {
  if (!asked.gpus.empty())
    throw std::invalid_argument("this build has no GPU code; run it through scripts/demo");
#if defined(DEMO_MPI)
  static const fg::Threads pool{asked.threads == 0 ? 1 : asked.threads};
  return fg::Mpi().with(pool);
#else
  return asked.threads == 0 ? fg::Threads() : fg::Threads(asked.threads);
#endif
}

template <class Object>
Object placed(const auto& /*policy*/, Object&& object) {
  return std::forward<Object>(object);
}
const auto& fetched(const auto& model) { return model; }

#endif

using Policy = decltype(make_policy({}));

// Of several ranks, only the first prints and plots.
bool reports(const auto& policy) {
  if constexpr (requires { policy.rank(); }) {
    return policy.rank() == 0;
  } else {
    return true;
  }
}

}  // namespace demo
