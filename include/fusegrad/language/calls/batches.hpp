// Draws shuffled indices for mini-batches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "fusegrad/base/extremes.hpp"
#include "fusegrad/base/limits.hpp"
#include "fusegrad/base/members.hpp"
#include "fusegrad/base/random.hpp"
#include "fusegrad/base/values.hpp"

namespace fg {

template <class T>
class Device;

/// Each epoch draws every index below `count` once, in a new order. Its last batch may be short.
/// The order is a function of the key and the epoch, so a few integers are the whole state.
class Batches {
 public:
  Batches() = default;
  Batches(std::size_t count, std::size_t batch_size, Rng& rng)
      : count_(count), batch_size_(batch_size) {
    if (count == 0 || batch_size == 0) {
      detail::fail("Batches needs a positive count and batch size, but got ", count, " and ",
                   batch_size);
    }
    detail::check_size("samples", count);
    key_ = rng();
  }

  /// The indices of the next batch, valid until the next call.
  std::span<const Index> next() {
    if (count_ == 0) detail::fail("this Batches is empty; give it a count and a batch size");
    if (position_ == 0 || order_.size() != count_) shuffle();
    const std::span<const Index> batch(&order_[position_],
                                       detail::min_of(batch_size_, count_ - position_));
    position_ += batch.size();
    if (position_ == count_) {
      position_ = 0;
      ++epoch_;
    }
    return batch;
  }

  /// The number of epochs completed.
  std::size_t epoch() const { return epoch_; }
  std::size_t per_epoch() const { return count_ == 0 ? 0 : (count_ - 1) / batch_size_ + 1; }

  void list_saved(auto file) {
    const auto members = [](auto own, Batches& copy) {
      own.add("count", copy.count_);
      own.add("batch_size", copy.batch_size_);
      own.add("key", copy.key_);
      own.add("epoch", copy.epoch_);
      own.add("position", copy.position_);
    };
    file.add_copy(*this, *this, members, [](auto own, Batches& copy) {
      if (copy.count_ > 0 && (copy.batch_size_ == 0 || copy.position_ >= copy.count_))
        own.refuse("has a batch size of 0, or a position beyond its count");
      detail::check_size("samples", copy.count_);
      copy.order_.clear();
      return std::move(copy);
    });
  }

 private:
  friend Device<Batches>;

  void shuffle() {
    Rng rng{detail::random_bits(key_, epoch_)};
    detail::within_memory("the order of the samples", [&] { order_.resize(count_); });
    for (std::size_t i = 0; i < count_; ++i) {
      order_[i] = static_cast<Index>(i);
      std::swap(order_[i], order_[rng.below(i + 1)]);
    }
  }

  std::size_t count_ = 0;
  std::size_t batch_size_ = 0;
  std::uint64_t key_ = 0;
  std::size_t epoch_ = 0;
  std::size_t position_ = 0;
  std::vector<Index> order_;
};

}  // namespace fg
