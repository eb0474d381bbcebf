// What a batch needs to know of a pool of threads.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>

namespace fg::detail {

struct Job {
  void (*run)(const void* context, std::size_t share) = nullptr;
  const void* context = nullptr;
};

// Returns what the job threw.
inline std::exception_ptr attempt(Job job, std::size_t share) {
#if defined(__cpp_exceptions)
  try {
    job.run(job.context, share);
  } catch (...) {
    return std::current_exception();
  }
#else
  job.run(job.context, share);
#endif
  return nullptr;
}

// By default, the calling thread alone.
struct Team {
  std::size_t size = 1;
  const void* pool = nullptr;
  void (*run)(const void* pool, Job job, std::size_t shares) = nullptr;

  // Calls work(share) for each share below `shares`, which is at most `size`.
  template <class Work>
  void for_each_share(std::size_t shares, const Work& work) const {
    const Job job{
        [](const void* context, std::size_t share) { (*static_cast<const Work*>(context))(share); },
        &work};
    if (shares == 1) return job.run(job.context, 0);
    run(pool, job, shares);
  }

  friend Team team_of(const Team& team) { return team; }
};

template <class Policy>
concept ThreadPolicy = requires(const Policy& policy) {
  { team_of(policy) } -> std::same_as<Team>;
};

}  // namespace fg::detail
