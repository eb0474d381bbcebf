// All that the kernels ask of CUDA. The tests supply the same names on the host (FG_CUDA_SHIM).
#pragma once

#if !defined(FG_CUDA_SHIM)
#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>
#include <mma.h>
#endif

#include <cstddef>
#include <type_traits>

#include "fusegrad/base/values.hpp"
#include "fusegrad/language/calls/update_error.hpp"

#define FG_DEVICE __device__ __forceinline__

// Without a count, it unrolls the whole loop, which keeps the arrays that it indexes in registers.
#if defined(__CUDA_ARCH__)
#define FG_DEVICE_UNROLL(count) FG_EXPANDED_PRAGMA(unroll count)
#else
#define FG_DEVICE_UNROLL(count)
#endif

namespace fg::detail {

// The first error that a stream's kernels have met. While it stands, no update is made.
struct Verdict {
  unsigned error;
  unsigned of_peers;  // not 0 if a GPU that shares the work has one
  Index first;
  Index second;
  double real;  // in place of `first`
};

// The shared memory that a block may have on every GPU that this translation unit is compiled for.
constexpr int shared_memory_limit() {
#if defined(FG_CUDA_SHARED_BYTES)
  return FG_CUDA_SHARED_BYTES;
#elif defined(__CUDA_ARCH_LIST__)
  int least = 227;  // in KiB, as is each architecture's own
  for (const int arch : {__CUDA_ARCH_LIST__}) {
    const int own = arch < 800 ? 64 : arch >= 900 && arch < 1200 ? 227 : 99;
    if (own < least) least = own;
  }
  return least * 1024;
#else
  return 64 * 1024;
#endif
}

// Whether every GPU that this translation unit is compiled for multiplies in bfloat16.
constexpr bool has_tensor_cores() {
#if defined(__CUDA_ARCH_LIST__)
  for (const int arch : {__CUDA_ARCH_LIST__}) {
    if (arch < 800) return false;
  }
#endif
  return true;
}

// A launch's arguments: one Call for each model, which is a row of the grid. A single small one
// travels with the launch, and others are copied to the device.
template <class Call>
struct Calls {
  static constexpr bool travels = sizeof(Call) <= 32764 - 32;  // CUDA's limit, less `many`

  std::conditional_t<travels, Call, char> one;
  const Call* many;

  FG_DEVICE const Call& own() const {
    if constexpr (travels) {
      if (many == nullptr) return one;
    }
    return many[blockIdx.y];
  }
};

}  // namespace fg::detail

namespace fg::detail::gpu {

inline constexpr int warp_size = 32;

inline constexpr int shared_alignment = 32;  // as tensor cores need it

namespace wmma = nvcuda::wmma;
using Accumulator = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

FG_DEVICE int thread() { return static_cast<int>(threadIdx.x); }
FG_DEVICE int warp() { return thread() / warp_size; }

FG_DEVICE std::byte* shared_memory() {
#if defined(FG_CUDA_SHIM)
  return shim::shared_memory();
#else
  extern __shared__ __align__(shared_alignment) std::byte fg_shared_memory[];
  return fg_shared_memory;
#endif
}

// Combines the values of Lanes neighbouring threads, in a fixed order. All of them must call it.
template <int Lanes, class Op, class T>
FG_DEVICE T across_lanes(T value) {
  if constexpr (Lanes > 1) {
    const unsigned group = ~0U >> (warp_size - Lanes) << (thread() % warp_size / Lanes * Lanes);
    FG_DEVICE_UNROLL()
    for (int apart = Lanes / 2; apart > 0; apart /= 2) {
      value = Op::value(value, __shfl_xor_sync(group, value, apart));
    }
  }
  return value;
}

template <class Why, class Number>
  requires std::is_same_v<Why, KernelError> || std::is_same_v<Why, UpdateError>
FG_DEVICE void raise(Verdict* verdict, Why why, Number first, Index second = 0) {
  if (atomicCAS(&verdict->error, 0U, static_cast<unsigned>(why)) != 0) return;
  if constexpr (std::is_integral_v<Number>) {
    verdict->first = first;
  } else {
    verdict->real = first;
  }
  verdict->second = second;
}

}  // namespace fg::detail::gpu
