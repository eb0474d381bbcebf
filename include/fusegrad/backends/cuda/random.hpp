// Generators of noise and of mini-batches whose state is on a GPU, where a replay advances it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/backends/cuda/device.hpp"
#include "fusegrad/language/calls/batches.hpp"

namespace fg {
namespace detail {

// The indices of a batch, on a GPU.
struct DrawnIndices {
  Residence indices;
  std::size_t size = 0;
  std::size_t count = 0;  // which they are all below
};

// As a ledger, it has a copy for the second of two kernels, which changes the original.
struct EpochPosition {
  unsigned long long epoch, position;
  unsigned long long epoch_now, position_now;
  unsigned long long linked_epochs;  // 1 more than the last epoch whose lists are made
};

namespace gpu {

struct KeyDraw {
  Rng* rng;
  std::uint64_t* key;
};

template <class Draw>
__global__ void draw_key(const __grid_constant__ Calls<Draw> calls) {
  Rng& rng = *calls.own().rng;
  *calls.own().key = random_bits(rng.seed, rng.counter++);
}

// Batches shuffles by steps: step i puts i at `target(i)`, and what was there at i. So a position
// holds the last step that aimed at it, or else what its own step found. With a list of the steps
// that aim at each position, every thread finds its index by itself. A batch may reach into
// the next epoch, so even and odd epochs have lists of their own.
struct Shuffle {
  using Link = unsigned long long;  // a step, plus `count` for each epoch so far and one more

  EpochPosition* place;
  Link* lists;
  Index* indices;
  std::uint64_t key, count, batch;

  static constexpr std::size_t links_per_sample = 4;
  FG_DEVICE Link* heads(std::uint64_t epoch) const { return lists + epoch % 2 * count; }
  FG_DEVICE Link* links(std::uint64_t epoch) const { return heads(epoch) + 2 * count; }

  // 1 more than the epoch of the batch's last sample.
  FG_DEVICE std::uint64_t epochs_reached(std::uint64_t epoch, std::uint64_t position) const {
    return epoch + (position + batch > count ? 2 : 1);
  }

  // Rng::below would draw again once in 2^64 / count draws, and the order would be another.
  FG_DEVICE std::uint64_t target(std::uint64_t epoch, std::uint64_t step) const {
    return random_bits(random_bits(key, epoch), step) % (step + 1);
  }

  FG_DEVICE std::uint64_t index_at(std::uint64_t epoch, std::uint64_t position) const {
    const Link first = (epoch + 1) * count;
    for (Link end = first + count;; position = target(epoch, position)) {
      Link last = 0;
      for (Link step = heads(epoch)[position]; step >= first; step = links(epoch)[step - first])
        last = step < end && step > last ? step : last;
      if (last != 0) return last - first;
      end = first + position;
    }
  }
};

inline constexpr int shuffle_threads = 128;

template <class Visit>
FG_DEVICE void across_grid(std::uint64_t count, Visit visit) {
  for (std::uint64_t i = blockIdx.x * std::uint64_t{shuffle_threads} + thread(); i < count;
       i += gridDim.x * std::uint64_t{shuffle_threads})
    visit(i);
}

template <class D>
__global__ void link_steps(const __grid_constant__ Calls<D> calls) {
  const D& call = calls.own();
  EpochPosition& place = *call.place;
  across_grid(1, [&](std::uint64_t) {
    place.epoch_now = place.epoch, place.position_now = place.position;
  });
  for (std::uint64_t epoch = place.epoch; epoch < call.epochs_reached(place.epoch, place.position);
       ++epoch) {
    if (epoch < place.linked_epochs) continue;
    across_grid(call.count, [&](std::uint64_t step) {
      call.links(epoch)[step] =
          atomicExch(call.heads(epoch) + call.target(epoch, step), (epoch + 1) * call.count + step);
    });
  }
}

template <class D>
__global__ void draw_indices(const __grid_constant__ Calls<D> calls) {
  const D& call = calls.own();
  EpochPosition& place = *call.place;
  across_grid(call.batch, [&](std::uint64_t i) {
    const std::uint64_t at = place.position_now + i;
    call.indices[i] =
        static_cast<Index>(call.index_at(place.epoch_now + at / call.count, at % call.count));
  });
  across_grid(1, [&](std::uint64_t) {
    const std::uint64_t end = place.position_now + call.batch;
    place.linked_epochs = call.epochs_reached(place.epoch_now, place.position_now);
    place.epoch = place.epoch_now + end / call.count;
    place.position = end % call.count;
  });
}

}  // namespace gpu
}  // namespace detail

/// Draws the batches that Batches draws. A replay cannot change its size, so a captured `next`
/// fills an epoch's last batch with the first samples of the next epoch.
template <>
class Device<Batches> {
 public:
  using host_type = Batches;

  Device() = default;
  Device(detail::Stream& stream, const Batches& host)
      : count_(host.count_),
        batch_size_(host.batch_size_),
        key_(host.key_),
        position_(host.position_) {
    if (count_ == 0) detail::fail("this Batches is empty; give it a count and a batch size");
    place_ = detail::copied_to(stream, detail::EpochPosition{host.epoch_, position_, 0, 0, 0});
    const std::size_t bytes =
        (detail::gpu::Shuffle::links_per_sample * count_ + batch()) * sizeof(Index);
    lists_ = stream.allocate(bytes);
    stream.clear(lists_.get(), bytes);
  }
  Device(Device&&) = default;
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): as that of its member
  Device& operator=(Device&&) = default;

  /// What `select` takes, valid until the next call. Two launches. It waits only where replays
  /// may have changed the size of the batch that is next.
  template <class Shuffle = detail::gpu::Shuffle>  // or every translation unit gets the kernels
  detail::DrawnIndices next() {
    using namespace detail::gpu;
    detail::Stream& stream = detail::home_of(place_);
    const std::size_t size = next_size(stream);
    auto* const lists = reinterpret_cast<typename Shuffle::Link*>(lists_.get());
    auto* const indices = reinterpret_cast<Index*>(lists + Shuffle::links_per_sample * count_);
    const Shuffle call{reinterpret_cast<detail::EpochPosition*>(residence_of(place_).on(stream)),
                       lists,
                       indices,
                       key_,
                       count_,
                       size};
    const auto launch = [&](detail::Stream::Kernel<Shuffle> kernel, std::size_t items) {
      const auto blocks =
          (std::min<std::size_t>)((items - 1) / shuffle_threads + 1, stream.multiprocessors());
      stream.launch<Shuffle>(kernel, {&call, 1}, static_cast<int>(blocks), shuffle_threads, 0);
    };
    launch(link_steps<Shuffle>, count_);
    launch(draw_indices<Shuffle>, size);
    position_ = (position_ + size) % count_;
    return {{{lists_, reinterpret_cast<std::byte*>(indices)}, &stream}, size, count_};
  }

  /// The number of epochs completed. It waits for the GPU.
  std::size_t epoch() const { return to_host(place_).epoch; }
  std::size_t per_epoch() const { return count_ == 0 ? 0 : (count_ - 1) / batch_size_ + 1; }

  friend void to_host_into(Batches& out, const Device& batches) { out = batches.fetched(); }
  friend Device placed_beside(const Device& other, const Batches& host) {
    return {detail::home_of(other.place_), host};
  }

 private:
  std::size_t batch() const { return (std::min)(batch_size_, count_); }

  std::size_t next_size(const detail::Stream& stream) {
    const bool capturing = stream.is_capturing();
    was_captured_ = was_captured_ || capturing;
    if (capturing || (count_ % batch() == 0 && position_ % batch() == 0)) return batch();
    if (was_captured_) position_ = to_host(place_).position;
    return (std::min)(batch(), count_ - position_);
  }

  Batches fetched() const {
    const detail::EpochPosition place = to_host(place_);
    Batches host;
    host.count_ = count_, host.batch_size_ = batch_size_, host.key_ = key_;
    host.epoch_ = place.epoch, host.position_ = place.position;
    return host;
  }

  std::size_t count_ = 0;
  std::size_t batch_size_ = 0;
  std::uint64_t key_ = 0;
  std::size_t position_ = 0;  // as far as the host knows, which sees no replay
  bool was_captured_ = false;
  Device<detail::EpochPosition> place_;
  detail::DeviceMemory lists_;
};

inline Device<Batches> to_device(const Cuda& gpu, const Batches& batches) {
  return {stream_of(gpu), batches};
}

/// A call draws its key from that as it would on the host, with one more launch.
inline Device<Rng> to_device(const Cuda& gpu, const Rng& rng) {
  return detail::copied_to(stream_of(gpu), rng);
}

}  // namespace fg
