// CUDA's errors, and the calling thread's current device.
#pragma once

#include <new>
#include <string>

#include "fusegrad/backends/cuda/platform.hpp"

namespace fg::detail {

template <class... Part>
void check_cuda(cudaError_t status, const Part&... doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that the host program does not meet it again
  fail(status == cudaErrorMemoryAllocation ? "the GPU is out of memory: " : "the GPU failed: ",
       message_of(doing...), " (", cudaGetErrorString(status), ")");
}

// Of a query's answer, which the host program must not meet as an error.
inline bool is_pending(cudaError_t status) {
  return status == cudaErrorNotReady && (cudaGetLastError(), true);
}

// Why that device cannot be used, or nothing.
inline std::string obstacle_to(int device) {
  int count = 0, has_pools = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    cudaGetLastError();
    const bool driver = status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary;
    return message_of(
        "no GPU: ", driver ? "no NVIDIA driver for this CUDA is installed" : "CUDA finds none",
        " (", cudaGetErrorString(status), ")");
  }
  if (device < 0 || device >= count)
    return message_of("no GPU number ", device, ": this machine has ", count, ", numbered from 0");
  cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, device);
  return has_pools != 0 ? "" : message_of("no GPU: device ", device, " has no memory pools");
}

// Only the driver knows. The runtime hands out its function, so that no program has to link it.
inline bool has_context(int device) {
  using GetState = int (*)(int device, unsigned* flags, int* active);
  static const auto get_state = [] {
    void* found = nullptr;
    cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxGetState", &found, 12000,
                                     cudaEnableDefault);
    return reinterpret_cast<GetState>(found);
  }();
  unsigned flags = 0;
  int active = 1;
  if (get_state != nullptr) get_state(device, &flags, &active);
  return active != 0;
}

// The host program keeps its own current device, if it has used that. Going back to any other would
// open it, and take some hundred megabytes there.
class OnDevice {
 public:
  explicit OnDevice(int device) : OnDevice(device, std::nothrow) {
    check_cuda(status_, "opening device ", device);
  }
  // For destructors.
  OnDevice(int device, std::nothrow_t /*tag*/) : status_(cudaGetDevice(&callers_)) {
    if (status_ != cudaSuccess || callers_ == device) return;
    restores_ = has_context(callers_);
    status_ = cudaSetDevice(device);
  }
  ~OnDevice() {
    if (restores_) cudaSetDevice(callers_);
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  int callers_ = 0;
  cudaError_t status_;
  bool restores_ = false;
};

// Whether its work goes into a CUDA graph, and does not run now.
inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream, &status);
  return status != cudaStreamCaptureStatusNone;
}

// Whether a stream of the current device is captured that takes turns with the default one, as ours
// do. Waiting for the whole GPU would spoil that capture.
inline bool is_any_capturing() {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return cudaStreamIsCapturing(cudaStreamLegacy, &status) == cudaErrorStreamCaptureImplicit &&
         (cudaGetLastError(), true);
}

// While it lives, this thread may allocate, and wait for a stream that is not captured. CUDA
// otherwise refuses both during any capture in its global mode, and spoils that.
class BesideCaptures {
 public:
  BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace fg::detail
