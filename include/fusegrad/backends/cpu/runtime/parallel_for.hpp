// Spreads independent tasks over the threads of a policy.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <utility>

#include "fusegrad/backends/cpu/runtime/team.hpp"
#include "fusegrad/base/atomic.hpp"
#include "fusegrad/base/compiled.hpp"
#include "fusegrad/base/limits.hpp"

namespace fg {
namespace detail {

FG_FUNC void run_tasks(const Team& team, std::size_t count, Job task);

#if !defined(FG_COMPILED) || defined(FG_SRC_CORE)
FG_FUNC void run_tasks(const Team& team, std::size_t count, Job task) {
  const std::size_t shares = team.size < count ? team.size : count;
  Atomic<std::size_t> next(shares);
  Atomic<bool> failing;
  std::size_t lowest = count;
  std::exception_ptr failure;
  team.for_each_share(shares, [&](std::size_t share) {
    for (std::size_t i = share; i < count; i = next.fetch_add(1)) {
      std::exception_ptr thrown = attempt(task, i);
      if (!thrown) continue;
      while (failing.exchange(true)) {
      }
      if (i < lowest) lowest = i, failure = std::move(thrown);
      failing.store(false);
    }
  });
  if (failure) std::rethrow_exception(failure);
}
#endif

}  // namespace detail

/// Calls task(0), ..., task(count - 1), spread over the threads. All are called even if some throw,
/// and then the failure of the lowest is thrown again.
template <detail::ThreadPolicy Policy, std::integral Count, class Task>
void parallel_for(const Policy& policy, Count count, const Task& task) {
  if (count < 1) return;
  detail::check_size("tasks", count);
  const auto call = [](const void* context, std::size_t i) {
    (*static_cast<const Task*>(context))(static_cast<Count>(i));
  };
  detail::run_tasks(team_of(policy), static_cast<std::size_t>(count), {call, &task});
}

}  // namespace fg
