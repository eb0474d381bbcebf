// As much of CUDA as the back end uses, on the host. A stream does its work as late as it may, so a
// missing wait or a source that is freed too early shows. Under ASan, device memory can be touched
// only by kernels and copies.
#pragma once

#define FG_CUDA_SHIM

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <set>

#include "tensor_shim.hpp"

// NOLINTBEGIN(readability-identifier-naming,performance-enum-size): CUDA's names

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorStubLibrary,
  cudaErrorInsufficientDriver,
  cudaErrorLaunchOutOfResources,
  cudaErrorLaunchFailure,
  cudaErrorDevicesUnavailable,
  cudaErrorNotReady,
  cudaErrorNotSupported,
  cudaErrorStreamCaptureUnsupported,
  cudaErrorStreamCaptureImplicit,
};
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMemoryPoolsSupported
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed };
enum {
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaMemPoolAttrReleaseThreshold,
  cudaMemAccessFlagsProtReadWrite,
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaEventDisableTiming,
  cudaEnableDefault,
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

namespace shim {

// What the tests may set, and what they may count.
struct Machine {
  cudaError_t driver = cudaSuccess;
  cudaError_t next_launch = cudaSuccess;
  cudaError_t next_wait = cudaSuccess;  // as a kernel that has crashed gives
  int devices = 2;
  int busy_device = -1;
  bool has_pools = true;
  int multiprocessors = 2;
  int shared_bytes = 227 * 1024;
  std::size_t memory_bytes = std::size_t{1} << 30;
  std::size_t free_bytes = memory_bytes;
  bool runs_kernels = true;

  long launches = 0;
  long blocks = 0;  // of the largest launch
  long waits = 0;
  long uploads = 0;
  std::uint64_t release_threshold = 0;
};
inline Machine machine;
inline std::set<int> open_devices;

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

// Beyond 48 KiB, a kernel must have asked for its shared memory.
inline std::map<std::uintptr_t, std::size_t> granted_bytes;

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Stream {
  int device = current_device;
  std::deque<Work> waiting{};
  std::size_t done = 0;
  bool is_stuck = false;  // in a collective that has failed
  std::unique_ptr<Graph> capture{};

  std::size_t end() const { return done + waiting.size(); }

  cudaError_t add(Work work) {
    capture ? capture->push_back(std::move(work)) : waiting.push_back(std::move(work));
#if defined(THRUST_DEVICE_SYSTEM)  // Its host system would not wait for its turn.
    run_until(end());
#endif
    return cudaSuccess;
  }

  void run_until(std::size_t position) {
    if (is_stuck) std::fputs("shim: this wait would never end\n", stderr), std::abort();
    while (done < position) {
      const Work work = std::move(waiting.front());
      waiting.pop_front();
      ++done;
      work();
    }
  }
};
inline std::set<Stream*> streams;
inline cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

inline bool is_any_capturing() {
  return std::ranges::any_of(streams,
                             [](const Stream* stream) { return stream->capture != nullptr; });
}

inline bool forbids_unsafe_calls() {
  return capture_mode != cudaStreamCaptureModeRelaxed && is_any_capturing();
}

inline cudaError_t allocate(void** memory, std::size_t bytes, int device) {
  if (bytes > machine.free_bytes) return cudaErrorMemoryAllocation;
  std::byte* first = garbage(bytes);
  allocations[first] = {bytes, device};
  ASAN_POISON_MEMORY_REGION(first, bytes);
  return *memory = first, cudaSuccess;
}

inline void deallocate(void* memory) {
  if (allocations.erase(static_cast<std::byte*>(memory)) == 0) std::abort();
  release(memory);
}

struct Event {
  const Stream* stream = nullptr;
  std::size_t position = 0;
};

}  // namespace shim

using cudaStream_t = shim::Stream*;
inline constexpr shim::Stream* cudaStreamLegacy = nullptr;
using cudaEvent_t = shim::Event*;
using cudaGraph_t = shim::Graph*;
using cudaGraphExec_t = shim::Graph*;
using cudaMemPool_t = int*;  // the number of its device

inline const char* cudaGetErrorString(cudaError_t /*status*/) { return "simulated"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) {
  return *device = shim::current_device, cudaSuccess;
}
inline cudaError_t cudaSetDevice(int device) {
  if (device == shim::machine.busy_device) return cudaErrorDevicesUnavailable;
  return shim::open_devices.insert(shim::current_device = device), cudaSuccess;
}

// The one function of the driver's that is asked for.
inline cudaError_t cudaGetDriverEntryPointByVersion(const char* /*name*/, void** function,
                                                    unsigned /*version*/, int /*flags*/) {
  *function = reinterpret_cast<void*>(+[](int device, unsigned* /*flags*/, int* active) {
    return *active = shim::open_devices.contains(device) ? 1 : 0, 0;
  });
  return cudaSuccess;
}

inline cudaError_t cudaGetDeviceCount(int* count) {
  if (shim::machine.driver == cudaSuccess) *count = shim::machine.devices;
  return shim::machine.driver;
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*device*/) {
  const int values[] = {shim::machine.multiprocessors, shim::machine.shared_bytes,
                        shim::machine.has_pools ? 1 : 0};
  return *value = values[which], cudaSuccess;
}

inline cudaError_t cudaMemGetInfo(std::size_t* unused, std::size_t* total) {
  return *unused = shim::machine.free_bytes, *total = shim::machine.memory_bytes, cudaSuccess;
}

// What Thrust's host system allocates counts as device 0's.
inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                            const void* address) {
  const shim::Allocation* found = shim::allocation_of(address);
  return attributes->device = found != nullptr ? found->device : 0, cudaSuccess;
}

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  shim::open_devices.insert(shim::current_device);
  return shim::streams.insert(*stream = new shim::Stream), cudaSuccess;
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  stream->run_until(stream->end());
  shim::streams.erase(stream);
  return delete stream, cudaSuccess;
}
inline cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (stream->is_stuck) return cudaErrorNotReady;
  return stream->run_until(stream->end()), cudaSuccess;
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream->capture || shim::forbids_unsafe_calls()) return cudaErrorStreamCaptureUnsupported;
  ++shim::machine.waits;
  stream->run_until(stream->end());
  return std::exchange(shim::machine.next_wait, cudaSuccess);
}
inline cudaError_t cudaDeviceSynchronize() {
  if (shim::is_any_capturing()) std::abort();  // It would spoil the capture.
  for (shim::Stream* stream : shim::streams) {
    if (stream->device == shim::current_device) stream->run_until(stream->end());
  }
  return ++shim::machine.waits, cudaSuccess;
}

inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, int /*flags*/) {
  return *event = new shim::Event, cudaSuccess;
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return *event = {stream, stream->end()}, cudaSuccess;
}
inline cudaError_t cudaEventQuery(cudaEvent_t event) {
  const bool has_passed = event->stream == nullptr || event->stream->done >= event->position;
  return has_passed ? cudaSuccess : cudaErrorNotReady;
}

inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  if (stream == cudaStreamLegacy)
    return shim::is_any_capturing() ? cudaErrorStreamCaptureImplicit : cudaSuccess;
  *status = stream->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
inline cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return std::swap(*mode, shim::capture_mode), cudaSuccess;
}
inline cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return stream->capture = std::make_unique<shim::Graph>(), cudaSuccess;
}
inline cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return *graph = stream->capture.release(), cudaSuccess;
}
inline cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph) {
  return *instance = new shim::Graph(*graph), cudaSuccess;
}
inline cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  for (const shim::Work& work : *instance) stream->add(work);
  return cudaSuccess;
}
inline cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return delete graph, cudaSuccess; }

inline cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (!shim::machine.has_pools) return cudaErrorNotSupported;
  return *pool = new int(properties->location.id), cudaSuccess;
}
inline cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return delete pool, cudaSuccess; }
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, int /*which*/, void* value) {
  return shim::machine.release_threshold = *static_cast<std::uint64_t*>(value), cudaSuccess;
}

inline cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return *can = device != peer ? 1 : 0, cudaSuccess;
}
inline cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* access,
                                        std::size_t /*count*/) {
  return shim::peer_access.emplace(access->location.id, *pool), cudaSuccess;
}

inline cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  if (shim::forbids_unsafe_calls()) return cudaErrorStreamCaptureUnsupported;
  return shim::allocate(memory, bytes, shim::current_device);
}
inline cudaError_t cudaFree(void* memory) {
  if (memory != nullptr) shim::deallocate(memory);
  return cudaSuccess;
}

// A graph's own allocations are not imitated.
inline cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t pool,
                                           cudaStream_t stream) {
  return stream->capture ? cudaErrorStreamCaptureUnsupported : shim::allocate(memory, bytes, *pool);
}
inline cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  if (stream->capture) std::abort();
  return stream->add([memory] { shim::deallocate(memory); });
}

inline cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes,
                                   cudaStream_t stream) {
  return stream->add([=] {
    const shim::Reachable reachable(stream->device);
    std::memset(memory, value, bytes);
  });
}

// Even one to ordinary memory only might wait.
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes,
                                   cudaMemcpyKind kind, cudaStream_t stream) {
  if ((shim::allocation_of(to, bytes) != nullptr) == (kind == cudaMemcpyDeviceToHost))
    return cudaErrorInvalidValue;
  if (kind == cudaMemcpyDeviceToHost && stream->is_stuck) stream->run_until(0);
  shim::machine.uploads += kind == cudaMemcpyHostToDevice ? 1 : 0;
  return stream->add([=] {
    const shim::Reachable reachable(stream->device);
    std::memcpy(to, from, bytes);
  });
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
  static_assert(sizeof(Arguments) <= 32764 && std::is_trivially_copyable_v<Arguments>);
  const std::size_t granted = shim::granted_bytes[reinterpret_cast<std::uintptr_t>(kernel)];
  if (grid.x == 0 || grid.y == 0 || grid.y > 65535 || stream->device != shim::current_device ||
      shared_bytes > std::max<std::size_t>(granted, 48 * 1024)) {
    return cudaErrorInvalidValue;
  }
  if (shim::machine.next_launch != cudaSuccess)
    return std::exchange(shim::machine.next_launch, cudaSuccess);
  ++shim::machine.launches;
  shim::machine.blocks = std::max<long>(shim::machine.blocks, grid.x);
  if (!shim::machine.runs_kernels) return cudaSuccess;
  return stream->add([=, arguments = *static_cast<Arguments*>(parameters[0])] {
    const shim::Reachable reachable(stream->device);
    shim::run_grid(grid, threads.x, shared_bytes, [&] { kernel(arguments); });
  });
}

// NOLINTEND(readability-identifier-naming,performance-enum-size)
