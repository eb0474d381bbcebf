// Spreads independent tasks over the threads of a policy.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <exception>
#include <utility>

#include "fusegrad/backends/cpu/runtime/team.hpp"
#include "fusegrad/base/limits.hpp"

namespace fg {

/// Calls task(0), ..., task(count - 1), spread over the threads. All are called even if some throw,
/// and then the failure of the lowest is thrown again.
template <detail::ThreadPolicy Policy, std::integral Count, class Task>
void parallel_for(const Policy& policy, Count count, const Task& task) {
  if (count < 1) return;
  detail::check_size("tasks", count);
  const auto end = static_cast<std::size_t>(count);
  const detail::Team team = team_of(policy);
  const detail::Job job{[](const void* context, std::size_t i) {
                          (*static_cast<const Task*>(context))(static_cast<Count>(i));
                        },
                        &task};
  const std::size_t shares = team.size < end ? team.size : end;
  std::atomic<std::size_t> next{shares};
  std::atomic_flag failing;
  std::size_t lowest = end;
  std::exception_ptr failure;
  team.for_each_share(shares, [&](std::size_t share) {
    for (std::size_t i = share; i < end; i = next++) {
      std::exception_ptr thrown = detail::attempt(job, i);
      if (!thrown) continue;
      while (failing.test_and_set()) {
      }
      if (i < lowest) lowest = i, failure = std::move(thrown);
      failing.clear();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace fg
