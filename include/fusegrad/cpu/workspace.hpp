// Memory that calls reuse. It only grows, so a repeated call allocates nothing. Standard containers
// would do, but would add a tenth to the time that every program takes to compile.
#pragma once

#include <cstddef>
#include <cstring>
#include <new>
#include <utility>

#include "fusegrad/cpu/lease.hpp"

namespace fg::detail {

// Uninitialised bytes that start on a cache line.
class Arena {
 public:
  Arena() = default;
  ~Arena() { release(bytes_); }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  std::byte* data() const { return bytes_; }

  // Keeps the first `keep` bytes when it has to move.
  std::byte* reserve(std::size_t size, std::size_t keep = 0) {
    if (size > capacity_) grow(size, keep);
    return bytes_;
  }

 private:
  static constexpr std::align_val_t alignment{64};
  static void release(std::byte* bytes) { ::operator delete(bytes, alignment); }

  [[gnu::noinline]] void grow(std::size_t size, std::size_t keep) {
    if (keep == 0) {
      release(std::exchange(bytes_, nullptr));
      capacity_ = 0;
    } else if (size < 2 * capacity_) {
      size = 2 * capacity_;  // so that appending stays linear
    }
    auto* larger = static_cast<std::byte*>(
        within_memory("a call's working memory", [&] { return ::operator new(size, alignment); }));
    if (keep != 0) std::memcpy(larger, bytes_, keep);
    release(std::exchange(bytes_, larger));
    capacity_ = size;
  }

  std::byte* bytes_ = nullptr;
  std::size_t capacity_ = 0;
};

// Objects that are made on demand, and never move.
template <class T>
class Shelf {
 public:
  Shelf() = default;
  [[gnu::noinline]] ~Shelf() {
    while (count_ > 0) delete &(*this)[--count_];
  }
  Shelf(const Shelf&) = delete;
  Shelf& operator=(const Shelf&) = delete;

  T& operator[](std::size_t i) const { return *reinterpret_cast<T**>(pointers_.data())[i]; }

  void provide(std::size_t count) {
    for (; count_ < count; ++count_) {
      std::byte* pointers = pointers_.reserve(count * sizeof(void*), count_ * sizeof(void*));
      reinterpret_cast<T**>(pointers)[count_] =
          within_memory("a call's working memory", [] { return new T(); });
    }
  }

  // Frees the objects without destroying them.
  void abandon() {
    while (count_ > 0) ::operator delete(&(*this)[--count_], std::align_val_t{alignof(T)});
  }

 private:
  Arena pointers_;
  std::size_t count_ = 0;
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
struct alignas(64) Workspace : Subtrees {
  Arena memory;
  Shelf<Tape> tapes;
  alignas(64) std::size_t extra_chunks =
      0;  // claimed by this thread or the next, after their first
};

// The calling thread owns the workspaces of its helpers too, so their results outlive the job.
class Workspaces {
 public:
  const Shelf<Workspace>& provide(std::size_t count, std::size_t loops) const {
    shelf_->provide(count);
    for (std::size_t i = 0; i < count; ++i) (*shelf_)[i].tapes.provide(loops);
    return *shelf_;
  }

 private:
  Lease<Shelf<Workspace>> shelf_;
};

}  // namespace fg::detail
