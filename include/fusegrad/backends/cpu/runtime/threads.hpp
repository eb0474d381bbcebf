// The execution policy that spreads a batch over threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <tuple>
#include <utility>

#include "fusegrad/backends/cpu/runtime/team.hpp"
#include "fusegrad/backends/cpu/tuning.hpp"
#include "fusegrad/base/host/process.hpp"
#include "fusegrad/base/limits.hpp"

// A standard library for a microcontroller has no threads.
#if (!defined(__GLIBCXX__) || defined(_GLIBCXX_HAS_GTHREADS)) && \
    (__has_include(<pthread.h>) || defined(_WIN32))

// In libstdc++ these also declare steady_clock, for a fraction of the time that <chrono> takes to
// compile.
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#if !defined(__GLIBCXX__)
#include <chrono>
#endif

namespace fg {
namespace detail {

// A counter that one thread waits on. It spins first, because training steps follow each other
// faster than a sleeping thread wakes.
class alignas(cache_line) Signal {
 public:
  void raise() {
    count_.fetch_add(1);
    if (!sleeping_.load()) return;
    const std::lock_guard lock(mutex_);
    raised_.notify_one();
  }

  void await(std::uint64_t count) {
    const auto reached = [&] { return count_.load() >= count; };
    constexpr int looks_per_yield = 64;
    const auto give_up = std::chrono::steady_clock::now() + std::chrono::microseconds(500);
    do {
      for (int i = 0; i < looks_per_yield; ++i) {
        if (reached()) return;
        relax();
      }
      std::this_thread::yield();  // There may be more threads than cores.
    } while (std::chrono::steady_clock::now() < give_up);
    std::unique_lock lock(mutex_);
    sleeping_.store(true);
    raised_.wait(lock, reached);
    sleeping_.store(false);
  }

 private:
  static void relax() {
#if defined(__SSE2__)
    asm volatile("pause");
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  std::atomic<std::uint64_t> count_{0};
  std::atomic<bool> sleeping_{false};
  std::mutex mutex_;
  std::condition_variable raised_;
};

// One thread of a pool.
class Helper {
 public:
  Helper()
      : thread_(reporting<std::system_error>("a thread could not be started",
                                             [this] { return std::thread([this] { serve(); }); })) {
  }
  ~Helper() {
    start({}, 0);
    thread_.join();
  }
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;

  void start(Job job, std::size_t share) {
    job_ = job;
    share_ = share;
    ++jobs_;
    started_.raise();
  }

  // Returns what the job threw.
  std::exception_ptr finish() {
    finished_.await(jobs_);
    return std::exchange(failure_, nullptr);
  }

 private:
  void serve() {
    for (std::uint64_t served = 1;; ++served) {
      started_.await(served);
      if (job_.run == nullptr) return;
      failure_ = attempt(job_, share_);
      finished_.raise();
    }
  }

  Signal started_;
  Signal finished_;
  Job job_;
  std::size_t share_ = 0;
  std::uint64_t jobs_ = 0;
  std::exception_ptr failure_;
  std::thread thread_;  // the last to be made
};

}  // namespace detail

/// A pool of `count` threads, the caller's among them. Results do not depend on the count.
/// A call that finds the pool at work, or is made in a forked child, runs on its own thread.
class Threads {
 public:
  /// One thread for each processor.
  Threads()
      : Threads(std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1,
                                        detail::most_threads)) {}

  template <std::integral Count>
  explicit Threads(Count count) {
    if (count < 1) detail::fail("Threads needs a positive count, but got ", count);
    if (static_cast<std::uint64_t>(count) > detail::most_threads)
      detail::fail("too many threads: ", count, ", but the limit is ", detail::most_threads);
    size_ = static_cast<std::size_t>(count);
    helpers_ = detail::within_memory("a pool of threads",
                                     [&] { return std::make_unique<detail::Helper[]>(size_ - 1); });
  }

  ~Threads() {
    if (is_inherited()) std::ignore = helpers_.release();  // They could never be joined.
  }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

  std::size_t size() const { return size_; }

  friend detail::Team team_of(const Threads& pool) {
    return {pool.at_work_.load() ? 1 : pool.size(), &pool, run};
  }

 private:
  // A child of fork has a copy of the pool, but none of its threads.
  bool is_inherited() const { return detail::process_number() != process_; }

  // Waits for every share, and then rethrows the failure of the lowest. It never waits for the
  // pool, whose present job may be waiting for this one, through other pools, threads or libraries.
  static void run(const void* self, detail::Job job, std::size_t shares) {
    const Threads& pool = *static_cast<const Threads*>(self);
    const bool helped = !pool.is_inherited() && !pool.at_work_.exchange(true);
    for (std::size_t share = 1; helped && share < shares; ++share)
      pool.helpers_[share - 1].start(job, share);
    std::exception_ptr failure = detail::attempt(job, 0);
    for (std::size_t share = 1; share < shares; ++share) {
      const std::exception_ptr theirs =
          helped ? pool.helpers_[share - 1].finish() : detail::attempt(job, share);
      if (!failure) failure = theirs;
    }
    if (helped) pool.at_work_.store(false);
    if (failure) std::rethrow_exception(failure);
  }

  std::size_t size_ = 1;
  std::unique_ptr<detail::Helper[]> helpers_;
  long process_ = detail::process_number();
  mutable std::atomic<bool> at_work_{false};
};

}  // namespace fg

#endif
