// Memory that calls reuse. It only grows, so a repeated call allocates nothing.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

#include "fusegrad/backends/cpu/runtime/lease.hpp"
#include "fusegrad/backends/cpu/tuning.hpp"

namespace fg::detail {

// Uninitialised bytes that start on a cache line.
class Arena {
 public:
  std::byte* data() const { return bytes_.get(); }

  // Keeps the first `keep` bytes when it has to move.
  std::byte* reserve(std::size_t size, std::size_t keep = 0) {
    if (size > capacity_) grow(size, keep);
    return data();
  }

 private:
  static constexpr std::align_val_t alignment{cache_line};

  struct Release {
    void operator()(std::byte* bytes) const { ::operator delete(bytes, alignment); }
  };

  [[gnu::noinline]] void grow(std::size_t size, std::size_t keep) {
    if (keep == 0) {
      bytes_.reset();
      capacity_ = 0;
    } else if (size < 2 * capacity_) {
      size = 2 * capacity_;  // so that appending stays linear
    }
    auto* larger = static_cast<std::byte*>(
        within_memory("a call's working memory", [&] { return ::operator new(size, alignment); }));
    if (keep != 0) std::memcpy(larger, data(), keep);
    bytes_.reset(larger);
    capacity_ = size;
  }

  std::unique_ptr<std::byte, Release> bytes_;
  std::size_t capacity_ = 0;
};

template <class T>
void provide(std::vector<T>& items, std::size_t count) {
  if (items.size() < count) [[unlikely]]
    within_memory("a call's working memory", [&] { items.resize(count); });
}

// The frames that a loop leaves for its reversal.
struct Tape {
  Arena frames;
  std::size_t used = 0;
};

// The sums of the chunks [first, first + count), which are a subtree of the fixed tree.
struct PartialSum {
  std::size_t first = 0;
  std::size_t count = 0;
  std::byte* sums = nullptr;
};

struct Subtrees {
  PartialSum stack[32];  // two for each level of the tree
  std::size_t height = 0;
};

// What one thread needs for its share of a batch. Aligned, so that threads share no cache line.
struct alignas(cache_line) Workspace : Subtrees {
  Arena memory;
  std::vector<Tape> tapes;
  // Claimed by this thread or the next, after their first.
  alignas(cache_line) std::size_t extra_chunks = 0;
};

// The calling thread owns the workspaces of its helpers too, so their results outlive the job.
class Workspaces {
 public:
  Workspace* get(std::size_t count, std::size_t loops) const {
    provide(*all_, count);
    for (std::size_t i = 0; i < count; ++i) provide((*all_)[i].tapes, loops);
    return all_->data();
  }

 private:
  Lease<std::vector<Workspace>> all_;
};

}  // namespace fg::detail
