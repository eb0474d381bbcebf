// Memory for calls that is allocated ahead of them.
#pragma once

#include <cstddef>

#include "fusegrad/backends/cpu/runtime/workspace.hpp"

namespace fg {

/// It has `bytes` for each of a call's threads, and grows only if a call needs more.
class WorkingMemory {
 public:
  explicit WorkingMemory(std::size_t bytes = std::size_t{4} << 20, std::size_t threads = 1)
      : bytes_(bytes), threads_(threads) {
    detail::check_size("bytes of working memory", bytes, threads);
    detail::Workspace* const all = own_.object.provide(threads);
    for (std::size_t i = 0; i < threads; ++i) {
      all[i].memory.reserve(bytes);
      all[i].tapes.provide(usual_loops);
    }
    partial_means_.object.reserve(bytes);
  }
  WorkingMemory(const WorkingMemory& other) : WorkingMemory(other.bytes_, other.threads_) {}
  WorkingMemory(WorkingMemory&&) = default;
  WorkingMemory& operator=(const WorkingMemory& other) { return *this = WorkingMemory(other); }
  WorkingMemory& operator=(WorkingMemory&&) = default;
  ~WorkingMemory() = default;

  /// Returns work(), whose calls on this thread use this memory in place of the thread's own.
  template <class Work>
  decltype(auto) lend(Work work) {
    const Lease::Loan loan(own_);
    const detail::Lease<detail::Arena>::Loan second_loan(partial_means_);
    return work();
  }

 private:
  using Lease = detail::Lease<detail::Reused<detail::Workspace>>;
  static constexpr std::size_t usual_loops = 64;

  std::size_t bytes_;
  std::size_t threads_;
  Lease::Item own_;
  detail::Lease<detail::Arena>::Item partial_means_;
};

}  // namespace fg
