// As much of CUDA as the back end uses, on the host. A block is real threads, and blocks run one
// after another. Only a barrier orders a block's accesses, so that TSan reports a missing one.
// Under ASan, device memory can be touched only by kernels and copies.
#pragma once

#define FG_CUDA_SHIM

#include <sanitizer/asan_interface.h>

#if defined(__linux__)
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <thread>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming,performance-enum-size): CUDA's names

#if defined(THRUST_DEVICE_SYSTEM)
// Even for its host system, Thrust includes the toolkit's types and its runtime. Ours replaces
// that.
#include <vector_types.h>
#define __CUDA_RUNTIME_API_H__
#define CUDART_VERSION 13000
#define CCCL_DISABLE_FP16_SUPPORT
#undef __host__
#undef __device__
#undef __global__
#undef __forceinline__
#undef __grid_constant__
#undef __launch_bounds__
#else
struct dim3 {
  unsigned x, y;
  dim3(unsigned columns = 1, unsigned rows = 1) : x(columns), y(rows) {}
};
#endif

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

inline thread_local dim3 threadIdx, blockIdx, gridDim;

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorStubLibrary,
  cudaErrorInsufficientDriver,
  cudaErrorLaunchOutOfResources,
};
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum {
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaMemPoolAttrReleaseThreshold,
  cudaMemAccessFlagsProtReadWrite,
  cudaFuncAttributeMaxDynamicSharedMemorySize,
};

struct cudaMemPoolProps {
  int allocType;
  struct {
    int type, id;
  } location;
};
struct cudaMemAccessDesc {
  struct {
    int type, id;
  } location;
  int flags;
};
struct cudaPointerAttributes {
  int device;
};

// Each holds the number of its device.
using cudaStream_t = int*;
using cudaMemPool_t = int*;

namespace shim {

// What the tests may set, and what they may count.
struct Machine {
  cudaError_t driver = cudaSuccess;
  cudaError_t next_launch = cudaSuccess;
  int devices = 2;
  int multiprocessors = 2;
  int shared_bytes = 227 * 1024;
  std::size_t memory_bytes = std::size_t{1} << 30;

  long launches = 0;
  long waits = 0;
};
inline Machine machine;

struct Allocation {
  std::size_t bytes;
  int device;
};
inline std::map<const std::byte*, Allocation> allocations;
inline std::set<std::pair<int, int>> peer_access;  // from a device to another's pool
inline thread_local int current_device = 0;

inline const Allocation* allocation_of(const void* address, std::size_t bytes = 1) {
  const auto* first = static_cast<const std::byte*>(address);
  auto found = allocations.upper_bound(first);
  if (found == allocations.begin()) return nullptr;
  --found;
  return first + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

// While it lives, one device's memory may be touched.
class Reachable {
 public:
  explicit Reachable(int device) {
    for (const auto& [first, own] : allocations) {
      if (own.device == device) ASAN_UNPOISON_MEMORY_REGION(first, own.bytes);
    }
  }
  ~Reachable() {
    for (const auto& [first, own] : allocations) ASAN_POISON_MEMORY_REGION(first, own.bytes);
  }
  Reachable(const Reachable&) = delete;
  Reachable& operator=(const Reachable&) = delete;
};

// All ones, which read as NaN: memory on a GPU starts with anything.
inline std::byte* garbage(std::size_t bytes) {
  return static_cast<std::byte*>(
      std::memset(::operator new(bytes, std::align_val_t{256}), 0xFF, bytes));
}
inline void release(void* memory) { ::operator delete(memory, std::align_val_t{256}); }

// The standard's barriers spin, and share state through which TSan would see more order than there
// is.
class Barrier {
 public:
  explicit Barrier(unsigned threads) : threads_(threads) {}

  void arrive_and_wait() {
    const unsigned phase = phase_.load(std::memory_order_relaxed);
    const bool last = arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 == threads_;
    if (last) {
      arrived_.store(0, std::memory_order_relaxed);
      phase_.store(phase + 1, std::memory_order_release);
    }
#if defined(__linux__)
    if (last) syscall(SYS_futex, &phase_, FUTEX_WAKE_PRIVATE, INT_MAX);
    while (phase_.load(std::memory_order_acquire) == phase)
      syscall(SYS_futex, &phase_, FUTEX_WAIT_PRIVATE, phase, nullptr);
#else
    while (phase_.load(std::memory_order_acquire) == phase) std::this_thread::yield();
#endif
  }

 private:
  unsigned threads_;
  std::atomic<unsigned> arrived_ = 0;
  std::atomic<unsigned> phase_ = 0;
};

struct Block {
  Block(unsigned threads, std::size_t shared_bytes)
      : barrier(threads), shared(garbage(shared_bytes), release), mail(threads * 32) {}

  Barrier barrier;
  std::unique_ptr<std::byte, void (*)(void*)> shared;
  std::vector<std::atomic<std::uint64_t>> mail;  // by receiver and distance; 0 while empty
};
inline thread_local Block* block = nullptr;

inline std::byte* shared_memory() { return block->shared.get(); }

// Relaxed, as a shuffle orders no other access.
inline std::uint32_t exchange(std::uint32_t word, int apart) {
  constexpr auto relaxed = std::memory_order_relaxed;
  auto& out = block->mail[(threadIdx.x ^ apart) * 32 + apart];
  auto& in = block->mail[threadIdx.x * 32 + apart];
  while (out.load(relaxed) != 0) std::this_thread::yield();
  out.store(std::uint64_t{1} << 32 | word, relaxed);
  while (in.load(relaxed) == 0) std::this_thread::yield();
  return static_cast<std::uint32_t>(in.exchange(0, relaxed));
}

// Threads that outlive a launch, as starting hundreds takes longer than most kernels.
class Crew {
 public:
  explicit Crew(unsigned threads) : gate_(threads + 1) {
    for (unsigned thread = 0; thread < threads; ++thread) {
      threads_.emplace_back([this, thread] {
        for (threadIdx = thread; gate_.arrive_and_wait(), work_; gate_.arrive_and_wait()) work_();
      });
    }
  }
  ~Crew() {
    gate_.arrive_and_wait();
    for (std::thread& thread : threads_) thread.join();
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  void run(std::function<void()> work) {
    work_ = std::move(work);
    gate_.arrive_and_wait();
    gate_.arrive_and_wait();
    work_ = nullptr;
  }

 private:
  Barrier gate_;
  std::function<void()> work_;
  std::vector<std::thread> threads_;
};

inline void run_grid(dim3 grid, unsigned threads, std::size_t shared_bytes,
                     const std::function<void()>& kernel) {
  static std::map<unsigned, Crew> crews;
  Crew& crew = crews.try_emplace(threads, threads).first->second;
  // Last to first, as nothing may rely on their order.
  for (unsigned index = grid.x * grid.y; index-- > 0;) {
    Block own(threads, shared_bytes);
    crew.run([&] {
      block = &own;
      gridDim = grid;
      blockIdx = {index % grid.x, index / grid.x};
      kernel();
    });
  }
}

// Beyond 48 KiB, a kernel must have asked for its shared memory.
inline std::map<std::uintptr_t, std::size_t> granted_bytes;

}  // namespace shim

inline void __syncthreads() { shim::block->barrier.arrive_and_wait(); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int apart) {
  const unsigned lane = threadIdx.x % 32;
  if (apart >= 32 || (mask >> lane & mask >> (lane ^ apart) & 1) == 0) std::abort();
  std::uint32_t words[sizeof(T) / 4];
  std::memcpy(words, &value, sizeof value);
  for (std::uint32_t& word : words) word = shim::exchange(word, apart);
  std::memcpy(&value, words, sizeof value);
  return value;
}

inline unsigned atomicCAS(unsigned* address, unsigned expected, unsigned desired) {
  __atomic_compare_exchange_n(address, &expected, desired, false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
  return expected;
}

inline unsigned long long atomicExch(unsigned long long* address, unsigned long long value) {
  return __atomic_exchange_n(address, value, __ATOMIC_RELAXED);
}

inline const char* cudaGetErrorString(cudaError_t /*status*/) { return "simulated"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) {
  return *device = shim::current_device, cudaSuccess;
}
inline cudaError_t cudaSetDevice(int device) { return shim::current_device = device, cudaSuccess; }

inline cudaError_t cudaGetDeviceCount(int* count) {
  if (shim::machine.driver == cudaSuccess) *count = shim::machine.devices;
  return shim::machine.driver;
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*device*/) {
  *value = which == cudaDevAttrMultiProcessorCount ? shim::machine.multiprocessors
                                                   : shim::machine.shared_bytes;
  return cudaSuccess;
}

inline cudaError_t cudaMemGetInfo(std::size_t* unused, std::size_t* total) {
  return *unused = *total = shim::machine.memory_bytes, cudaSuccess;
}

// What Thrust's host system allocates counts as device 0's.
inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                            const void* address) {
  const shim::Allocation* found = shim::allocation_of(address);
  return attributes->device = found != nullptr ? found->device : 0, cudaSuccess;
}

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return *stream = new int(shim::current_device), cudaSuccess;
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) { return delete stream, cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  return ++shim::machine.waits, cudaSuccess;
}
inline cudaError_t cudaDeviceSynchronize() { return ++shim::machine.waits, cudaSuccess; }

inline cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return *pool = new int(properties->location.id), cudaSuccess;
}
inline cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return delete pool, cudaSuccess; }
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, int /*which*/, void* /*value*/) {
  return cudaSuccess;
}

inline cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return *can = device != peer ? 1 : 0, cudaSuccess;
}
inline cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* access,
                                        std::size_t /*count*/) {
  return shim::peer_access.emplace(access->location.id, *pool), cudaSuccess;
}

inline cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t pool,
                                           cudaStream_t /*stream*/) {
  if (bytes > shim::machine.memory_bytes) return cudaErrorMemoryAllocation;
  std::byte* first = shim::garbage(bytes);
  shim::allocations[first] = {bytes, *pool};
  ASAN_POISON_MEMORY_REGION(first, bytes);
  return *memory = first, cudaSuccess;
}

inline cudaError_t cudaFreeAsync(void* memory, cudaStream_t /*stream*/) {
  if (shim::allocations.erase(static_cast<std::byte*>(memory)) == 0) std::abort();
  return shim::release(memory), cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes,
                                   cudaStream_t stream) {
  const shim::Reachable reachable(*stream);
  return std::memset(memory, value, bytes), cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes,
                                   cudaMemcpyKind kind, cudaStream_t stream) {
  if ((shim::allocation_of(to, bytes) != nullptr) == (kind == cudaMemcpyDeviceToHost))
    return cudaErrorInvalidValue;
  shim::machine.waits += kind == cudaMemcpyDeviceToHost ? 1 : 0;
  const shim::Reachable reachable(*stream);
  return std::memcpy(to, from, bytes), cudaSuccess;
}

template <class Arguments>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Arguments), int /*which*/, int bytes) {
  return shim::granted_bytes[reinterpret_cast<std::uintptr_t>(kernel)] = bytes, cudaSuccess;
}

template <class Arguments>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks,
                                                          void (* /*kernel*/)(Arguments),
                                                          int /*threads*/,
                                                          std::size_t /*shared_bytes*/) {
  return *blocks = 1, cudaSuccess;
}

template <class Arguments>
cudaError_t cudaLaunchKernel(void (*kernel)(Arguments), dim3 grid, dim3 threads, void** parameters,
                             std::size_t shared_bytes, cudaStream_t stream) {
  static_assert(sizeof(Arguments) <= 4096 && std::is_trivially_copyable_v<Arguments>);
  const std::size_t granted = shim::granted_bytes[reinterpret_cast<std::uintptr_t>(kernel)];
  if (grid.x == 0 || grid.y == 0 || *stream != shim::current_device ||
      shared_bytes > std::max<std::size_t>(granted, 48 * 1024)) {
    return cudaErrorInvalidValue;
  }
  if (shim::machine.next_launch != cudaSuccess)
    return std::exchange(shim::machine.next_launch, cudaSuccess);
  ++shim::machine.launches;
  const shim::Reachable reachable(*stream);
  shim::run_grid(grid, threads.x, shared_bytes,
                 [&] { kernel(*static_cast<Arguments*>(parameters[0])); });
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming,performance-enum-size)
