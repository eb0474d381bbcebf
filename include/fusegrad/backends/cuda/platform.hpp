// All that the kernels ask of CUDA. The tests supply the same names on the host (FG_CUDA_SHIM).
#pragma once

#if !defined(FG_CUDA_SHIM)
#include <cuda_bf16.h>
#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>
#endif

#include <cstddef>
#include <type_traits>

#include "fusegrad/base/values.hpp"
#include "fusegrad/language/calls/update_error.hpp"

#define FG_DEVICE __device__ __forceinline__

// Without a count, it unrolls the whole loop, which keeps the arrays that it indexes in registers.
#if defined(__CUDA_ARCH__)
#define FG_DEVICE_UNROLL(count) FG_EXPANDED_PRAGMA(unroll count)
#define FG_DEVICE_ASSUME(condition) __builtin_assume(condition)
#else
#define FG_DEVICE_UNROLL(count)
#define FG_DEVICE_ASSUME(condition)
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
inline constexpr int banks = 32;  // of shared memory, which take its words in turn

inline constexpr int shared_alignment = 16;  // for the widest loads and copies

// The mask shows nvcc that it is not negative, which spares each division by a constant three
// steps.
FG_DEVICE int thread() { return static_cast<int>(threadIdx.x & 1023); }
FG_DEVICE int warp() { return thread() / warp_size; }

// Calls visit(i) for every Stride-th i below Count, from a `first` that is below Stride.
template <int Count, int Stride, class Visit>
FG_DEVICE void for_strided([[maybe_unused]] int first, [[maybe_unused]] Visit visit) {
  if constexpr (Count > Stride) {
    FG_DEVICE_UNROLL(1)
    for (auto i = static_cast<unsigned>(first); i < Count; i += Stride) visit(static_cast<int>(i));
  } else if constexpr (Count > 0) {
    if (Count == Stride || first < Count) visit(first);
  }
}

// nvcc has slower instructions for an address that may be in any memory.
template <class T>
FG_DEVICE T* in_global(T* address) {
  FG_DEVICE_ASSUME(__isGlobal(address));
  return address;
}

FG_DEVICE std::byte* shared_memory() {
#if defined(FG_CUDA_SHIM)
  return shim::shared_memory();
#else
  extern __shared__ __align__(shared_alignment) std::byte fg_shared_memory[];
  return fg_shared_memory;
#endif
}

// Threads that combine their values: Count of them, which lie 1 or 2 Apart. It is much faster if
// their whole warp does the same.
template <int Count, int Apart, bool WholeWarp>
struct LaneGroup {
  static constexpr int count = Count;

  // In a fixed order. All of them must call it.
  template <class Op, class T>
  FG_DEVICE static T combine(T value) {
    constexpr int span = Count * Apart;
    constexpr unsigned first = (Apart == 1 ? ~0U : 0x55555555U) & ~0U >> (warp_size - span);
    const unsigned members =
        WholeWarp ? ~0U : first << (thread() % warp_size / span * span + thread() % Apart);
    FG_DEVICE_UNROLL()
    for (int apart = span / 2; apart >= Apart; apart /= 2)
      value = Op::value(value, __shfl_xor_sync(members, value, apart));
    return value;
  }
};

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
