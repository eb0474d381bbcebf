// Several GPUs that one thread drives, and the NCCL calls between them.
#pragma once

#if !defined(FG_CUDA_SHIM)
#include <nccl.h>
#endif

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/backends/cuda/stream.hpp"

namespace fg {
namespace detail {

inline std::string nccl_failure(ncclResult_t status, const char* doing) {
  return message_of("NCCL failed: ", doing, " (", ncclGetErrorString(status),
                    "); NCCL_DEBUG=WARN shows why");
}

class Clique {
 public:
  std::vector<Cuda> gpus;

  explicit Clique(std::span<const int> devices) {
    if (devices.empty()) fail("fg::Gpus needs at least one device");
    for (const int device : devices) {
      // NCCL does not support that, and may hang.
      if (std::count(devices.begin(), devices.end(), device) > 1)
        fail("fg::Gpus got device ", device, " twice");
      gpus.emplace_back(device);
    }
    for (const Cuda& gpu : gpus) {
      for (const Cuda& peer : gpus) {
        if (&peer != &gpu) stream_of(gpu).add_peer(stream_of(peer).shared_from_this());
      }
    }
    const OnDevice current(devices[0]);
    std::vector<ncclComm_t> made(devices.size());
    const ncclResult_t status =
        ncclCommInitAll(made.data(), static_cast<int>(made.size()), devices.data());
    if (status != ncclSuccess) fail(nccl_failure(status, "joining the GPUs"));
    communicators_ = std::move(made);
    for (const Cuda& gpu : gpus) stream_of(gpu).set_watch([this] { return poll(); });
  }

  ~Clique() {
    for (const Cuda& gpu : gpus) {
      stream_of(gpu).watch_until_idle();
      stream_of(gpu).set_watch({});
    }
    for (ncclComm_t communicator : communicators_) ncclCommDestroy(communicator);
  }
  Clique(const Clique&) = delete;
  Clique& operator=(const Clique&) = delete;

  // Sums each array in place over the GPUs, on their streams, and tells each of the others'
  // errors. arrays_on(gpu) is a list of Totals.
  template <class Arrays>
  void all_reduce(Arrays arrays_on) {
    if (!failure_.empty()) fail(failure_);
    const std::size_t count = arrays_on(0).size();
    const auto reduce = [&](std::size_t i, std::size_t gpu) {
      const Stream& stream = stream_of(gpus[gpu]);
      if (i == count) {
        return ncclAllReduce(&stream.verdict()->error, &stream.verdict()->of_peers, 1, ncclUint32,
                             ncclMax, communicators_[gpu], stream.handle());
      }
      const auto& array = arrays_on(gpu)[i];
      return ncclAllReduce(array.to, array.to, array.count,
                           array.is_double ? ncclFloat64 : ncclFloat32, ncclSum,
                           communicators_[gpu], stream.handle());
    };
    // One thread must post an operation for all its GPUs within one group, which may hold 2,048.
    const std::size_t per_group = 2048 / gpus.size();
    for (std::size_t first = 0; first <= count; first += per_group) {
      ncclResult_t status = ncclGroupStart();
      for (std::size_t i = first; i <= count && i < first + per_group; ++i) {
        for (std::size_t gpu = 0; gpu < gpus.size() && status == ncclSuccess; ++gpu)
          status = reduce(i, gpu);
      }
      const ncclResult_t ended = ncclGroupEnd();  // also after a failure, or the group stays open
      if (status != ncclSuccess || ended != ncclSuccess)
        fail(give_up(status != ncclSuccess ? status : ended));
    }
  }

 private:
  // A failure that NCCL has met since it was last asked, or nothing.
  std::string poll() {
    for (ncclComm_t communicator : communicators_) {
      ncclResult_t status = ncclSuccess;
      const ncclResult_t asked = ncclCommGetAsyncError(communicator, &status);
      if (asked != ncclSuccess || status != ncclSuccess)
        return give_up(asked != ncclSuccess ? asked : status);
    }
    return {};
  }

  // Only an abort ends the collectives that wait for one that has failed.
  std::string give_up(ncclResult_t status) {
    for (ncclComm_t communicator : std::exchange(communicators_, {})) ncclCommAbort(communicator);
    return failure_ = nccl_failure(status, "adding the GPUs' gradients") +
                      ". Make a new fg::Gpus, and load a checkpoint";
  }

  std::vector<ncclComm_t> communicators_;
  std::string failure_;
};

}  // namespace detail

/// The execution policy for several GPUs of this machine, in any order. Each takes a share of every
/// batch. One host thread at a time may use it, and what lives on it.
class Gpus {
 public:
  explicit Gpus(std::span<const int> devices)
      : clique_(std::make_shared<detail::Clique>(devices)) {}
  Gpus(std::initializer_list<int> devices) : Gpus(std::span(devices.begin(), devices.size())) {}
  Gpus(const Gpus&) = default;  // and no move, which would leave an empty one
  Gpus& operator=(const Gpus&) = default;

  std::size_t size() const { return clique_->gpus.size(); }

  /// By its position in the list.
  const Cuda& operator[](std::size_t position) const {
    return detail::check_index(position, size()), clique_->gpus[position];
  }

  /// Waits for all calls so far, and throws the first error that they met.
  void synchronize() const { clique_->gpus[0].synchronize(); }

  friend detail::Clique& clique_of(const Gpus& gpus) { return *gpus.clique_; }

 private:
  std::shared_ptr<detail::Clique> clique_;
};

}  // namespace fg
