// Memory that calls reuse. It only grows, so a repeated call allocates nothing.
#pragma once

#include <cstddef>
#include <cstring>
#include <new>
#include <utility>

#include "fusegrad/backends/cpu/runtime/lease.hpp"
#include "fusegrad/backends/cpu/tuning.hpp"
#include "fusegrad/base/compiled.hpp"

namespace fg::detail {

// Uninitialised bytes that start on a cache line.
class Arena {
 public:
  Arena() = default;
  Arena(Arena&& other) noexcept { *this = std::move(other); }
  Arena& operator=(Arena&& other) noexcept {
    other.bytes_ = std::exchange(bytes_, other.bytes_);
    other.capacity_ = std::exchange(capacity_, other.capacity_);
    return *this;
  }
  ~Arena() { release(bytes_); }

  std::byte* data() const { return bytes_; }

  // Keeps the first `keep` bytes when it has to move.
  std::byte* reserve(std::size_t size, std::size_t keep = 0) {
    if (size > capacity_) grow(size, keep);
    return bytes_;
  }

 private:
  static constexpr std::align_val_t alignment{cache_line};

  static void release(std::byte* bytes) { ::operator delete(bytes, alignment); }
  FG_FUNC [[gnu::cold, gnu::noinline]] void grow(std::size_t size, std::size_t keep);

  std::byte* bytes_ = nullptr;
  std::size_t capacity_ = 0;
};

// An array that only grows.
template <class T>
class Reused {
 public:
  Reused() = default;
  Reused(Reused&& other) noexcept { *this = std::move(other); }
  Reused& operator=(Reused&& other) noexcept {
    other.items_ = std::exchange(items_, other.items_);
    other.size_ = std::exchange(size_, other.size_);
    return *this;
  }
  ~Reused() { delete[] items_; }

  T* data() const { return items_; }

  T* provide(std::size_t count) {
    if (count > size_) grow(count);
    return items_;
  }

 private:
  [[gnu::cold, gnu::noinline]] void grow(std::size_t count) {
    Reused larger;
    larger.items_ = within_memory("a call's working memory", [&] { return new T[count]; });
    larger.size_ = count;
    for (std::size_t i = 0; i < size_; ++i) larger.items_[i] = std::move(items_[i]);
    *this = std::move(larger);
  }

  T* items_ = nullptr;
  std::size_t size_ = 0;
};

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
  Reused<Tape> tapes;
  // Claimed by this thread or the next, after their first.
  alignas(cache_line) std::size_t extra_chunks = 0;
};

// The calling thread owns the workspaces of its helpers too, so their results outlive the job.
class Workspaces {
 public:
  Workspace* get(std::size_t count, std::size_t loops) const {
    Workspace* const all = all_->provide(count);
    for (std::size_t i = 0; i < count; ++i) all[i].tapes.provide(loops);
    return all;
  }

 private:
  Lease<Reused<Workspace>> all_;
};

#if !defined(FG_COMPILED) || defined(FG_SRC_CORE)
FG_FUNC void Arena::grow(std::size_t size, std::size_t keep) {
  if (keep == 0) {
    release(bytes_);
    bytes_ = nullptr;
    capacity_ = 0;
  } else if (size < 2 * capacity_) {
    size = 2 * capacity_;  // so that appending stays linear
  }
  void* const larger =
      within_memory("a call's working memory", [&] { return ::operator new(size, alignment); });
  if (keep != 0) std::memcpy(larger, bytes_, keep);
  release(bytes_);
  bytes_ = static_cast<std::byte*>(larger);
  capacity_ = size;
}
#endif

}  // namespace fg::detail
