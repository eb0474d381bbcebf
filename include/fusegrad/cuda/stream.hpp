// One GPU's stream, with its memory and its launches. Only `finish` and `read` wait.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/cuda/platform.hpp"

namespace fg {
namespace detail {

template <class... Part>
void check_cuda(cudaError_t status, const Part&... doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that the host program does not meet it again
  fail(status == cudaErrorMemoryAllocation ? "the GPU is out of memory: " : "the GPU failed: ",
       message_of(doing...), " (", cudaGetErrorString(status), ")");
}

// Why there is no such device, or nothing.
inline std::string obstacle_to(int device) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    cudaGetLastError();
    const bool driver = status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary;
    return message_of(
        "no GPU: ", driver ? "no NVIDIA driver for this CUDA is installed" : "CUDA finds none",
        " (", cudaGetErrorString(status), ")");
  }
  if (device >= 0 && device < count) return {};
  return message_of("no GPU number ", device, ": this machine has ", count, ", numbered from 0");
}

// The host program keeps its own current device.
class OnDevice {
 public:
  explicit OnDevice(int device) : own_(device) {
    if (cudaGetDevice(&callers_) == cudaSuccess && callers_ != own_) cudaSetDevice(own_);
  }
  ~OnDevice() {
    if (callers_ != own_) cudaSetDevice(callers_);
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  int own_;
  int callers_ = 0;
};

// Keeps its stream alive, and is given back in the order of that stream's work.
using DeviceMemory = std::shared_ptr<std::byte>;

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  // It delegates, so that a failure here runs the destructor.
  explicit Stream(int device) : Stream() {
    if (const std::string why = obstacle_to(device); !why.empty()) fail(why);
    const OnDevice current(device_ = device);
    const auto opening = [&](cudaError_t status) { check_cuda(status, "opening device ", device); };
    opening(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, device));
    opening(
        cudaDeviceGetAttribute(&shared_bytes_, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    std::size_t unused = 0;
    opening(cudaMemGetInfo(&unused, &memory_bytes_));
    // With the default flags, it takes turns with Thrust's work on the default stream.
    opening(cudaStreamCreate(&stream_));
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    opening(cudaMemPoolCreate(&pool_, &properties));
    std::uint64_t kept = std::uint64_t{64} << 20;  // By default, every wait would unmap the pool.
    opening(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept));
    verdict_ = reinterpret_cast<Verdict*>(take(sizeof(Verdict)));
    clear(verdict_, sizeof(Verdict));
  }

  ~Stream() {
    if (stream_ == nullptr) return;
    give_back(workspace_);
    give_back(verdict_);
    const OnDevice current(device_);
    cudaStreamSynchronize(stream_);
    if (pool_ != nullptr) cudaMemPoolDestroy(pool_);
    cudaStreamDestroy(stream_);
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  int device() const { return device_; }
  cudaStream_t handle() const { return stream_; }
  int multiprocessors() const { return multiprocessors_; }
  std::size_t memory_bytes() const { return memory_bytes_; }
  Verdict* verdict() const { return verdict_; }
  std::uint64_t errors_thrown() const { return errors_thrown_; }

  DeviceMemory allocate(std::size_t bytes) {
    return {take(bytes),
            [self = shared_from_this()](std::byte* memory) { self->give_back(memory); }};
  }

  // Valid until the next call asks for it.
  std::byte* workspace(std::size_t bytes) {
    if (bytes > workspace_bytes_) {
      give_back(std::exchange(workspace_, nullptr));
      workspace_bytes_ = 0;
      workspace_ = take(bytes);
      workspace_bytes_ = bytes;
    }
    return workspace_;
  }

  void clear(void* memory, std::size_t bytes) const {
    const OnDevice current(device_);
    check_cuda(cudaMemsetAsync(memory, 0, bytes, stream_), "clearing ", bytes, " bytes");
  }

  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const {
    if (bytes == 0) return;
    const OnDevice current(device_);
    check_cuda(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copying ", bytes, " bytes");
  }

  // CUDA has read ordinary memory when this returns, but reads pinned memory later.
  DeviceMemory upload(const void* from, std::size_t bytes) {
    DeviceMemory memory = allocate(bytes);
    copy(memory.get(), from, bytes, cudaMemcpyHostToDevice);
    return memory;
  }

  void wait() const {
    const OnDevice current(device_);
    check_cuda(cudaStreamSynchronize(stream_), "running a kernel");
  }

  void read(void* to, const void* from, std::size_t bytes) const {
    copy(to, from, bytes, cudaMemcpyDeviceToHost);
    wait();
  }

  // Waits, and throws what the kernels have refused, on its peers too. Later updates are then made
  // again.
  void finish() {
    Verdict found = take_verdict();
    for (const std::weak_ptr<Stream>& link : peers_) {
      const std::shared_ptr<Stream> peer = link.lock();
      const Verdict theirs = peer ? peer->take_verdict() : Verdict{};
      // A gradient that is not finite may only follow from another refusal.
      const bool yields =
          found.refusal == 0 || found.refusal == static_cast<unsigned>(Refusal::gradient);
      if (yields && theirs.refusal != 0) found = theirs;
    }
    const auto why = static_cast<Refusal>(found.refusal);
    if (why == Refusal::pivot || (why == Refusal::flaw && found.real != 0))
      report_refusal(why, found.real, found.second);
    report_refusal(why, found.first, found.second);
  }

  // They share their errors. NCCL may reach into a peer's buffers, which a pool must allow.
  void add_peer(const std::shared_ptr<Stream>& peer) {
    peers_.push_back(peer);
    int reaches = 0;
    const auto joining = [&](cudaError_t status) {
      check_cuda(status, "opening device ", device_, " to device ", peer->device_);
    };
    joining(cudaDeviceCanAccessPeer(&reaches, peer->device_, device_));
    cudaMemAccessDesc access{};
    access.location.type = cudaMemLocationTypeDevice;
    access.location.id = peer->device_;
    access.flags = cudaMemAccessFlagsProtReadWrite;
    if (reaches != 0) joining(cudaMemPoolSetAccess(pool_, &access, 1));
  }

  template <class Call>
  using Kernel = void (*)(Calls<Call>);

  // Readies a kernel for its shared memory, and returns how many of its blocks run at once.
  template <class Call>
  int capacity(Kernel<Call> kernel, int threads, int shared_bytes) {
    const auto key = reinterpret_cast<std::uintptr_t>(kernel);
    for (const auto& [known, blocks] : capacities_) {
      if (known == key) return blocks;
    }
    if (shared_bytes > shared_bytes_) {
      fail("a kernel needs ", shared_bytes, " bytes of shared memory, but this GPU has ",
           shared_bytes_, "; compile with its -arch, or define FG_CUDA_SHARED_BYTES");
    }
    const OnDevice current(device_);
    int each = 0;
    const auto loading = [](cudaError_t status) {
      check_cuda(status,
                 "loading a kernel. Compile with this GPU's -arch, and in the function give each "
                 "`+=` and its kin a statement with a plain variable on its left");
    };
    loading(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    loading(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared_bytes));
    return capacities_.emplace_back(key, (std::max)(each, 1) * multiprocessors_).second;
  }

  template <class Call>
  void launch(Kernel<Call> kernel, std::span<const Call> calls, int blocks, int threads,
              int shared_bytes) {
    constexpr std::size_t most_rows = 65535;
    if (calls.size() > most_rows) {
      fail("one launch takes ", most_rows, " models, but got ", calls.size());
    }
    Calls<Call> arguments{};
    DeviceMemory table;
    if constexpr (Calls<Call>::travels) arguments.one = calls[0];
    if (!Calls<Call>::travels || calls.size() > 1) {
      table = upload(calls.data(), calls.size_bytes());
      arguments.many = reinterpret_cast<const Call*>(table.get());
    }
    void* parameters[] = {&arguments};
    const OnDevice current(device_);
    check_cuda(cudaLaunchKernel(kernel, dim3(blocks, static_cast<unsigned>(calls.size())),
                                dim3(threads), parameters, shared_bytes, stream_),
               "launching a kernel");
  }

  // A number that no earlier step of this stream had.
  std::uint64_t next_serial() { return ++serial_; }

 private:
  Stream() = default;

  Verdict take_verdict() {
    Verdict found{};
    read(&found, verdict_, sizeof found);
    if (found.refusal == 0 && found.of_peers == 0) return found;
    clear(verdict_, sizeof found);
    ++errors_thrown_;
    return found;
  }

  std::byte* take(std::size_t bytes) const {
    const OnDevice current(device_);
    void* memory = nullptr;
    check_cuda(cudaMallocFromPoolAsync(&memory, bytes == 0 ? 1 : bytes, pool_, stream_),
               "allocating ", bytes, " bytes");
    return static_cast<std::byte*>(memory);
  }

  void give_back(void* memory) const {
    if (memory == nullptr) return;
    const OnDevice current(device_);
    cudaFreeAsync(memory, stream_);
  }

  int device_ = 0;
  int multiprocessors_ = 0;
  int shared_bytes_ = 0;
  std::size_t memory_bytes_ = 0;
  cudaStream_t stream_ = nullptr;
  cudaMemPool_t pool_ = nullptr;
  Verdict* verdict_ = nullptr;
  std::byte* workspace_ = nullptr;
  std::size_t workspace_bytes_ = 0;
  std::uint64_t serial_ = 0;
  std::uint64_t errors_thrown_ = 0;
  std::vector<std::pair<std::uintptr_t, int>> capacities_;
  std::vector<std::weak_ptr<Stream>> peers_;
};

}  // namespace detail

/// The execution policy for one GPU. It owns a stream, on which its calls run in their order while
/// the host goes on. One host thread at a time may use it, and what lives on it.
class Cuda {
 public:
  /// Throws if there is no driver, or no such device.
  explicit Cuda(int device = 0) : stream_(std::make_shared<detail::Stream>(device)) {}
  Cuda(Cuda&&) = default;
  Cuda& operator=(Cuda&&) = default;

  static bool available(int device = 0) { return detail::obstacle_to(device).empty(); }

  int device() const { return stream_of(*this).device(); }
  cudaStream_t stream() const { return stream_of(*this).handle(); }

  /// Waits for all calls so far, and throws the first error that they met.
  void synchronize() const { stream_of(*this).finish(); }

  friend detail::Stream& stream_of(const Cuda& gpu) {
    if (!gpu.stream_) detail::fail("this fg::Cuda has been moved from");
    return *gpu.stream_;
  }

 private:
  std::shared_ptr<detail::Stream> stream_;
};

}  // namespace fg
