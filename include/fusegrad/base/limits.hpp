// The limits on run-time sizes, which the manual states, and what happens when memory runs out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "fusegrad/base/error.hpp"

namespace fg::detail {

// Of a batch's samples, a table's or an array's elements, and a scan's steps. Products of it with
// a width cannot overflow, and noise has 40 bits for a sample's number.
inline constexpr std::int64_t most_items = 1'000'000'000'000;
inline constexpr std::int64_t most_differentiated_steps = 100'000'000;
inline constexpr std::size_t most_threads = 4096;

// Refuses a product of sizes above the limit. A negative size arrives here as a huge one.
template <class... Size>
constexpr void check_size(const char* what, Size... sizes) {
  const double count = (static_cast<double>(sizes) * ...);
  if (count > most_items || count > static_cast<double>(PTRDIFF_MAX))
    fail("too many ", what, ": ", count, ", but the limit is 10^12");
}

// Returns work(), and turns the standard library's Failure into an Error.
template <class Failure, class Work>
decltype(auto) reporting([[maybe_unused]] const char* what, Work work) {
#if defined(__cpp_exceptions)
  try {
    return work();
  } catch (const Failure& failure) {
    fail(what, ": ", failure.what());
  }
#else
  return work();
#endif
}

// Returns work(), and turns a failed allocation into an Error.
template <class Work>
decltype(auto) within_memory([[maybe_unused]] const char* purpose, Work work) {
#if defined(__cpp_exceptions)
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail("out of memory for ", purpose);
  }
#else
  return work();
#endif
}

}  // namespace fg::detail
