// One GPU's stream, with its copies, launches and waits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/backends/cuda/memory.hpp"

namespace fg {
namespace detail {

// Keeps its stream alive, and is given back in the order of that stream's work.
using DeviceMemory = std::shared_ptr<std::byte>;

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  bool has_captured_step = false;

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
    memory_ = std::make_unique<StreamMemory>(device, stream_);
    verdict_ = reinterpret_cast<Verdict*>(memory_->take(sizeof(Verdict)));
    clear(verdict_, sizeof(Verdict));
  }

  ~Stream() {
    if (stream_ == nullptr) return;
    const OnDevice current(device_, std::nothrow);
    const BesideCaptures allowed;
    if (memory_) memory_->give_back(verdict_, sizeof(Verdict));
    cudaStreamSynchronize(stream_);
    memory_.reset();
    cudaStreamDestroy(stream_);
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  int device() const { return device_; }
  cudaStream_t handle() const { return stream_; }
  int multiprocessors() const { return multiprocessors_; }
  std::size_t memory_bytes() const { return memory_bytes_; }
  Verdict* verdict() const { return verdict_; }

  bool is_capturing() const { return detail::is_capturing(stream_); }

  DeviceMemory allocate(std::size_t bytes) {
    const OnDevice current(device_);
    return {memory_->take(bytes), [self = shared_from_this(), bytes](std::byte* memory) {
              const OnDevice own(self->device_, std::nothrow);
              self->memory_->give_back(memory, bytes);
            }};
  }

  // It then lasts as long as the stream.
  void keep(const DeviceMemory& memory) { memory_->keep(memory.get()); }

  // Valid until the next call asks for it.
  std::byte* workspace(std::size_t bytes) {
    const OnDevice current(device_);
    return memory_->workspace(bytes);
  }

  // As much of `wanted` as leaves half of the free memory to others.
  std::size_t affordable_workspace(std::size_t wanted) const {
    const std::size_t held = memory_->workspace_bytes();
    if (wanted <= held) return wanted;
    const OnDevice current(device_);
    std::size_t free = 0, total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "asking for the free memory");
    return (std::min)(wanted, (std::max)(held, (held + free) / 2));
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

  // The source may change as soon as this returns.
  DeviceMemory upload(const void* from, std::size_t bytes) {
    DeviceMemory memory = allocate(bytes);
    const OnDevice current(device_);
    if (bytes != 0) memory_->send(memory.get(), from, bytes);
    return memory;
  }

  // The same without a copy on the host, for what is large.
  DeviceMemory upload_and_wait(const void* from, std::size_t bytes) {
    const BesideCaptures allowed;
    prepare_to_wait();
    DeviceMemory memory = allocate(bytes);
    copy(memory.get(), from, bytes, cudaMemcpyHostToDevice);
    wait();
    return memory;
  }

  // Before a wait, `watch` is asked for a failure until that is not empty or the stream is idle.
  // A collective that has failed would never end.
  void set_watch(std::function<std::string()> watch) { watch_ = std::move(watch); }

  std::string watch_until_idle() const {
    const BesideCaptures allowed;
    std::string failure;
    while (watch_ && failure.empty() && is_pending(cudaStreamQuery(stream_))) failure = watch_();
    return failure;
  }

  // Whatever waits for this stream calls it first.
  void prepare_to_wait() const {
    if (is_capturing())
      fail(
          "a call cannot wait for the GPU while its stream is captured; make it outside the "
          "capture");
    if (const std::string failure = watch_until_idle(); !failure.empty()) fail(failure);
  }

  void wait() const {
    const OnDevice current(device_);
    const BesideCaptures allowed;
    prepare_to_wait();
    check_cuda(cudaStreamSynchronize(stream_), "running a kernel");
  }

  void read(void* to, const void* from, std::size_t bytes) const {
    const BesideCaptures allowed;
    prepare_to_wait();  // A copy to ordinary memory waits too.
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
      // A gradient that is not finite may only follow from another error.
      const bool yields =
          found.error == 0 || found.error == static_cast<unsigned>(UpdateError::gradient);
      if (yields && theirs.error != 0) found = theirs;
    }
    if (found.error >= first_other_error)
      return report_update_error(
          static_cast<UpdateError>(found.error),
          message_of("parameter array ", found.first, " of ", found.second).c_str());
    const auto why = static_cast<KernelError>(found.error);
    if (why == KernelError::deferred && found.real != 0)
      report_kernel_error(why, found.real, found.second);
    report_kernel_error(why, found.first, found.second);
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
    if (reaches != 0) joining(cudaMemPoolSetAccess(memory_->pool(), &access, 1));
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
      check_cuda(status, "loading a kernel. Compile with this GPU's -arch");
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
    for (; calls.size() > most_rows; calls = calls.subspan(most_rows))
      launch(kernel, calls.first(most_rows), blocks, threads, shared_bytes);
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

 private:
  Stream() = default;

  Verdict take_verdict() {
    Verdict found{};
    read(&found, verdict_, sizeof found);
    if (found.error != 0 || found.of_peers != 0) clear(verdict_, sizeof found);
    return found;
  }

  int device_ = 0;
  int multiprocessors_ = 0;
  int shared_bytes_ = 0;
  std::size_t memory_bytes_ = 0;
  cudaStream_t stream_ = nullptr;
  std::unique_ptr<StreamMemory> memory_;
  Verdict* verdict_ = nullptr;
  std::function<std::string()> watch_;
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
