// The memory of one stream: on its GPU, and on the host for what is on its way there. What a CUDA
// graph may have captured lasts as long as this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <set>
#include <utility>
#include <vector>

#include "fusegrad/backends/cuda/runtime.hpp"

namespace fg::detail {

// Its device is current in every call. It is destroyed after the stream's last work.
class StreamMemory {
 public:
  StreamMemory(int device, cudaStream_t stream) : stream_(stream) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    check_cuda(cudaMemPoolCreate(&pool_, &properties), "opening device ", device);
  }

  ~StreamMemory() {
    keep(workspace_);
    for (void* memory : lasting_) cudaFree(memory);
    for (const Source& source : sources_) cudaEventDestroy(source.read);
    cudaMemPoolDestroy(pool_);
  }
  StreamMemory(const StreamMemory&) = delete;
  StreamMemory& operator=(const StreamMemory&) = delete;

  cudaMemPool_t pool() const { return pool_; }

  std::byte* take(std::size_t bytes) {
    const BesideCaptures allowed;
    void* memory = nullptr;
    if (is_capturing(stream_)) {
      // From the pool it would belong to the graph, which could then be launched only once.
      check_cuda(cudaMalloc(&memory, bytes + 1), "allocating ", bytes, " bytes");
      keep(memory);
    } else {
      check_cuda(cudaMallocFromPoolAsync(&memory, bytes == 0 ? 1 : bytes, pool_, stream_),
                 "allocating ", bytes, " bytes");
      set_live(live_bytes_ + bytes);
    }
    return static_cast<std::byte*>(memory);
  }

  void give_back(void* memory, std::size_t bytes) {
    if (is_capturing(stream_)) keep(memory);
    if (memory == nullptr || lasting_.contains(memory)) return;
    const BesideCaptures allowed;
    cudaFreeAsync(memory, stream_);
    set_live(live_bytes_ - bytes);
  }

  void keep(void* memory) { lasting_.insert(memory); }

  // Valid until the next call asks for it.
  std::byte* workspace(std::size_t bytes) {
    if (bytes > workspace_bytes_) {
      give_back(std::exchange(workspace_, nullptr), std::exchange(workspace_bytes_, 0));
      workspace_ = take(bytes);
      workspace_bytes_ = bytes;
    }
    if (is_capturing(stream_)) keep(workspace_);
    return workspace_;
  }
  std::size_t workspace_bytes() const { return workspace_bytes_; }

  // CUDA may read the source of a copy at any time until the stream has come to it.
  void send(void* to, const void* from, std::size_t bytes) {
    const auto sending = [&](cudaError_t status) {
      check_cuda(status, "copying ", bytes, " bytes");
    };
    const auto* const first = static_cast<const std::byte*>(from);
    if (is_capturing(stream_)) {
      const auto& source = captured_sources_.emplace_back(first, first + bytes);
      return sending(cudaMemcpyAsync(to, source.data(), bytes, cudaMemcpyHostToDevice, stream_));
    }
    const BesideCaptures allowed;
    for (; !sources_.empty() && !is_pending(cudaEventQuery(sources_.front().read));
         sources_.pop_front()) {
      cudaEventDestroy(sources_.front().read);
    }
    Source source{{first, first + bytes}};
    sending(cudaEventCreateWithFlags(&source.read, cudaEventDisableTiming));
    const Source& kept = sources_.emplace_back(std::move(source));
    sending(cudaMemcpyAsync(to, kept.bytes.data(), bytes, cudaMemcpyHostToDevice, stream_));
    sending(cudaEventRecord(kept.read, stream_));
  }

 private:
  struct Source {
    std::vector<std::byte> bytes;
    cudaEvent_t read = nullptr;
  };

  // At each wait, a pool unmaps what it holds beyond its threshold, counting what is in use.
  void set_live(std::size_t bytes) {
    constexpr std::uint64_t spare = std::uint64_t{64} << 20;
    live_bytes_ = bytes;
    std::uint64_t kept = (bytes / spare + 2) * spare;
    if (std::exchange(threshold_, kept) != kept)
      cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept);
  }

  cudaStream_t stream_;
  cudaMemPool_t pool_ = nullptr;
  std::size_t live_bytes_ = 0;
  std::uint64_t threshold_ = 0;
  std::byte* workspace_ = nullptr;
  std::size_t workspace_bytes_ = 0;
  std::set<void*> lasting_;
  std::deque<Source> sources_;
  std::deque<std::vector<std::byte>> captured_sources_;
};

}  // namespace fg::detail
