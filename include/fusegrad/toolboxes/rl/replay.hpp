// Keeps the latest steps, to learn from them again.
#pragma once

#include <cstddef>
#include <vector>

#include "fusegrad/toolboxes/rl/episodes.hpp"

namespace fg {

/// A ring of records, which are structs of floats and Vecs. It takes all its memory at once.
template <class Record>
class ReplayBuffer {
 public:
  explicit ReplayBuffer(std::size_t capacity) : capacity_(capacity) {
    if (capacity < 1 || capacity > most_records)
      kit::fail("a replay buffer holds 1 to ", most_records, " records, but got ",
                static_cast<Index>(capacity));
    kit::within_memory("a replay buffer", [&] { records_.resize(capacity); });
    records_.clear();
  }

  std::size_t size() const { return records_.size(); }
  std::size_t capacity() const { return capacity_; }

  /// Once it is full, this replaces the oldest.
  void add(const Record& record) {
    if (size() < capacity_) return records_.push_back(record);
    oldest_ %= size();
    records_[oldest_++] = record;
  }

  /// Rows that are drawn with replacement, and are valid until the next call.
  Records<const Record> sample(std::size_t count, Rng& rng) {
    if (records_.empty()) kit::fail("cannot sample an empty replay buffer");
    picks_.resize(count);
    for (std::size_t& pick : picks_)
      pick = static_cast<std::size_t>(rng.uniform() * static_cast<double>(size()));
    return rows(std::as_const(records_)).select(picks_);
  }

  void list_saved(auto file) {
    file.add("capacity", capacity_), file.add("oldest", oldest_);
    toolbox::rl::add_packed<float>(file, "records", records_);
  }

 private:
  static constexpr std::size_t most_records = 1 << 30;

  std::size_t capacity_;
  std::size_t oldest_ = 0;
  std::vector<Record> records_;
  std::vector<std::size_t> picks_;
};

}  // namespace fg
