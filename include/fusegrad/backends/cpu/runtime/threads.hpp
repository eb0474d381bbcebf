// The execution policy that spreads a batch over threads.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "fusegrad/backends/cpu/runtime/team.hpp"
#include "fusegrad/backends/cpu/tuning.hpp"
#include "fusegrad/base/atomic.hpp"
#include "fusegrad/base/compiled.hpp"
#include "fusegrad/base/extremes.hpp"
#include "fusegrad/base/limits.hpp"

// A standard library for a microcontroller has no threads.
#if (!defined(__GLIBCXX__) || defined(_GLIBCXX_HAS_GTHREADS)) && \
    (__has_include(<pthread.h>) || defined(_WIN32))

namespace fg {
namespace detail {

class Helper;

}  // namespace detail

/// A pool of `count` threads, the caller's among them. Results do not depend on the count.
/// A call that finds the pool at work, or is made in a forked child, runs on its own thread.
class Threads {
 public:
  /// One thread for each processor.
  FG_FUNC Threads();

  template <std::integral Count>
  explicit Threads(Count count) {
    if (count < 1) detail::fail("Threads needs a positive count, but got ", count);
    if (static_cast<std::uint64_t>(count) > detail::most_threads)
      detail::fail("too many threads: ", count, ", but the limit is ", detail::most_threads);
    start(static_cast<std::size_t>(count));
  }

  ~Threads() { stop(); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

  std::size_t size() const { return team_.size; }

  friend detail::Team team_of(const Threads& pool) {
    return {pool.at_work_.load() ? 1 : pool.size(), &pool, pool.team_.run};
  }

 private:
  FG_FUNC void start(std::size_t count);
  FG_FUNC void stop();
  FG_FUNC bool is_inherited() const;
  FG_FUNC static void run(const void* self, detail::Job job, std::size_t shares);

  detail::Team team_;
  detail::Helper* helpers_ = nullptr;
  long process_ = 0;
  mutable detail::Atomic<bool> at_work_;
};

}  // namespace fg

#if !defined(FG_COMPILED) || defined(FG_SRC_THREADS)
// In libstdc++ these also declare steady_clock, for a fraction of the time that <chrono> takes to
// compile.
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#if !defined(__GLIBCXX__)
#include <chrono>
#endif

#include "fusegrad/base/host/process.hpp"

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

  FG_FUNC void await(std::uint64_t count) {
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

  Atomic<std::uint64_t> count_;
  Atomic<bool> sleeping_;
  std::mutex mutex_;
  std::condition_variable raised_;
};

// One thread of a pool.
class Helper {
 public:
  FG_FUNC Helper()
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
  FG_FUNC std::exception_ptr finish() {
    finished_.await(jobs_);
    return std::exchange(failure_, nullptr);
  }

 private:
  FG_FUNC void serve() {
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

FG_FUNC Threads::Threads() {
  start(detail::clamped<std::size_t>(std::thread::hardware_concurrency(), 1, detail::most_threads));
}

FG_FUNC void Threads::start(std::size_t count) {
  team_ = {count, this, run};
  process_ = detail::process_number();
  helpers_ =
      detail::within_memory("a pool of threads", [&] { return new detail::Helper[count - 1]; });
}

FG_FUNC void Threads::stop() {
  if (!is_inherited()) delete[] helpers_;  // Those of the parent could never be joined.
}

// A child of fork has a copy of the pool, but none of its threads.
FG_FUNC bool Threads::is_inherited() const { return detail::process_number() != process_; }

// Waits for every share, and then rethrows the failure of the lowest. It never waits for the
// pool, whose present job may be waiting for this one, through other pools, threads or libraries.
FG_FUNC void Threads::run(const void* self, detail::Job job, std::size_t shares) {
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

}  // namespace fg
#endif

#endif
