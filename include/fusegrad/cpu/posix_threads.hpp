// Threads and their locks. The standard's headers for them would add a tenth to the time that a
// small program takes to compile.
#pragma once

#include <cstddef>

// A standard library for a microcontroller has no threads.
#if (!defined(__GLIBCXX__) || defined(_GLIBCXX_HAS_GTHREADS)) && __has_include(<pthread.h>)
#define FG_HAS_THREADS

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <cstring>

#include "fusegrad/core/error.hpp"

namespace fg::detail {

inline std::size_t processor_count() {
#if defined(_WIN32)
  const long count = pthread_num_processors_np();
#else
  const long count = sysconf(_SC_NPROCESSORS_ONLN);
#endif
  return count < 1 ? 1 : static_cast<std::size_t>(count);
}

// A mutex, with a condition to wait for under it.
class Monitor {
 public:
  class Lock {
   public:
    explicit Lock(Monitor& monitor) : monitor_(monitor) { pthread_mutex_lock(&monitor_.mutex_); }
    ~Lock() { pthread_mutex_unlock(&monitor_.mutex_); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    void wait() const { pthread_cond_wait(&monitor_.changed_, &monitor_.mutex_); }
    void notify() const { pthread_cond_signal(&monitor_.changed_); }

   private:
    Monitor& monitor_;
  };

  Monitor() = default;
  ~Monitor() {
    pthread_cond_destroy(&changed_);
    pthread_mutex_destroy(&mutex_);
  }
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t changed_ = PTHREAD_COND_INITIALIZER;
};

// Its destructor waits for it to end.
class Thread {
 public:
  Thread(void* (*run)(void*), void* argument) {
    const int error = pthread_create(&handle_, nullptr, run, argument);
    if (error != 0) fail("a thread could not be started: ", std::strerror(error));
  }
  ~Thread() { pthread_join(handle_, nullptr); }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

 private:
  pthread_t handle_{};
};

}  // namespace fg::detail

#endif
