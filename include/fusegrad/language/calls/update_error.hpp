// Why an optimizer's step is refused, on any back end.
#pragma once

#include <cstdint>

#include "fusegrad/compiler/ops/kernel_error.hpp"

namespace fg::detail {

enum class UpdateError : unsigned char {
  none,
  gradient = first_other_error,
  update,
  vanished_moment
};

// `array` counts from 1.
[[gnu::cold]] inline void report_update_error(UpdateError why, std::int64_t array,
                                              std::int64_t arrays) {
  switch (why) {
    case UpdateError::none:
      return;
    case UpdateError::gradient:
      fail("the gradient is not finite (NaN or infinity in parameter array ", array, " of ", arrays,
           "), so nothing was updated; set .skip_non_finite to pass over such steps");
    case UpdateError::update:
      fail("the update of parameter array ", array, " of ", arrays, " or of its moments is not ",
           "finite, so nothing was updated; clip the gradient, lower lr or raise eps");
    case UpdateError::vanished_moment:
      fail("a gradient in parameter array ", array, " of ", arrays, " is above eps, but too small ",
           "to be squared, so nothing was updated; raise eps, or scale the loss up");
  }
}

}  // namespace fg::detail
