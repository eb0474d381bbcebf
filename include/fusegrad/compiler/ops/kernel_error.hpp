// The errors that kernels find. A GPU cannot throw, so it records one of these and two numbers.
#pragma once

#include <cstdint>

#include "fusegrad/base/config.hpp"
#include "fusegrad/base/error.hpp"
#include "fusegrad/base/limits.hpp"

namespace fg::detail {

enum class KernelError : unsigned char {
  none,
  index,
  division,
  deferred,
  logits,
  step_count,
  tape,
  trajectory,
};

// On a GPU, the codes from here on are for the errors of other enumerations.
inline constexpr unsigned char first_other_error = 128;

// Those that count only where a result depends on them. They travel through a graph as numbers, so
// the kernel that raises one cannot know the function that it came from, and their messages are
// here.
enum class DeferredError : unsigned char {
  singular = 1,
  indefinite,
  unfinished,
  no_root,
  too_many_steps
};

template <class Number>
[[gnu::cold, gnu::noinline]] void report_kernel_error(KernelError why, Number first,
                                                      std::int64_t second) {
  switch (why) {
    case KernelError::none:
      return;
    case KernelError::index:
      return check_index(static_cast<std::int64_t>(first), second);
    case KernelError::division:
      fail("integer division by zero: ", first, " / 0");
    case KernelError::deferred:
      if (first == static_cast<Number>(DeferredError::unfinished))
        fail("a while_loop has not stopped within its max_steps");
      if (first == static_cast<Number>(DeferredError::no_root))
        fail("find_root has not converged; there may be no root, none near the guess, or a ",
             "singular Jacobian");
      if (first == static_cast<Number>(DeferredError::too_many_steps))
        fail("odeint has not reached the end within its max_steps. The system may be stiff (set ",
             ".stiff), blow up or give NaN, or max_step or the tolerances may be too small");
      if (first == static_cast<Number>(DeferredError::indefinite))
        fail("cholesky needs a positive-definite matrix, but met a pivot of 0 or less");
      fail(
          "a matrix is singular to the precision of its type, so it has no inverse, and no solve, ",
          "logdet or derivative of det");
    case KernelError::logits:
      fail("cannot sample from logits that hold NaN or infinity, or are all -infinity");
    case KernelError::step_count:
      if (first > 0) fail("a scan of ", first, " steps is too long: the limit is 10^12");
      fail("a scan's step count must not be negative, but is ", first);
    case KernelError::tape:
      fail("a scan has ", first, " steps on the GPU, but ", second,
           " by the host's rounding; compute the count beforehand, and pass it as an integer");
    case KernelError::trajectory:
      fail("a trajectory of ", first, " steps cannot be written to sequences of length ", second);
  }
}

// GPU kernels ask an operation's `refuses` first, and so never get here.
template <class Number>
FG_HOST_DEVICE void refuse([[maybe_unused]] KernelError why, [[maybe_unused]] Number first,
                           [[maybe_unused]] std::size_t second = 0) {
#if !defined(__CUDA_ARCH__)
  report_kernel_error(why, first, static_cast<std::int64_t>(second));
#endif
  __builtin_unreachable();
}

FG_HOST_DEVICE constexpr bool is_step_count(std::int64_t steps) {
  return steps >= 0 && steps <= most_items;
}

constexpr void check_step_count(std::int64_t steps) {
  if (!is_step_count(steps)) refuse(KernelError::step_count, steps);
}

}  // namespace fg::detail
