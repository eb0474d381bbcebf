// What a loop of calls needs to run under any policy on processors, on one rank or on several.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "fusegrad/language/calls/bfloat16.hpp"

namespace fg::kit {

template <class Policy>
inline constexpr bool runs_on_gpu = detail::BackEnd<Policy>::on_gpu;

/// This rank's own threads, in the same precision.
template <detail::ExecutionPolicy Policy>
decltype(auto) on_this_rank(const Policy& policy) {
  if constexpr (!detail::BackEnd<Policy>::is_collective) {
    return policy;
  } else if constexpr (detail::is_bfloat16<Policy>) {
    return Bfloat16<>(detail::BackEnd<Policy>(policy).own_team());
  } else {
    return detail::BackEnd<Policy>(policy).own_team();
  }
}

template <detail::ExecutionPolicy Policy>
bool is_first_rank([[maybe_unused]] const Policy& policy) {
  if constexpr (detail::BackEnd<Policy>::is_collective)
    return detail::BackEnd<Policy>(policy).rank() == 0;
  return true;
}

/// Calls work(first, end) with this rank's share of `count` things. If one rank throws, all do.
template <detail::ExecutionPolicy Policy, class Work>
void share_out([[maybe_unused]] const Policy& policy, std::size_t count, Work work) {
  if constexpr (detail::BackEnd<Policy>::is_collective) {
    detail::BackEnd<Policy>(policy).share_out(count, work);
  } else {
    work(std::size_t{0}, count);
  }
}

/// After that, it gives every rank the others' items, of which each thing has as many. They travel
/// as bytes, or with AsSaved as `save` would write them.
template <bool AsSaved = false, detail::ExecutionPolicy Policy, class Items>
void gather([[maybe_unused]] const Policy& policy, [[maybe_unused]] std::size_t count,
            [[maybe_unused]] Items& items) {
  static_assert(AsSaved || std::is_trivially_copyable_v<typename Items::value_type>,
                "fg: gather copies bytes, but these items are no plain values; use gather<true>");
  if constexpr (detail::BackEnd<Policy>::is_collective)
    detail::BackEnd<Policy>(policy).template gather<AsSaved>(count, std::span(items));
}

}  // namespace fg::kit
