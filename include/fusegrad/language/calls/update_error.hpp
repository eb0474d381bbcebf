// Why an optimizer's step is refused, on any back end.
#pragma once

#include "fusegrad/compiler/ops/kernel_error.hpp"

namespace fg::detail {

enum class UpdateError : unsigned char {
  none,
  gradient = first_other_error,
  update,
  vanished_moment
};

// `array` says which parameters it is about.
[[gnu::cold]] inline void report_update_error(UpdateError why, const char* array) {
  switch (why) {
    case UpdateError::none:
      return;
    case UpdateError::gradient:
      fail("the gradient is not finite (NaN or infinity in ", array,
           "), so nothing was updated; set .skip_non_finite to pass over such steps");
    case UpdateError::update:
      fail("the update of ", array, " or of its moments is not finite, so nothing was updated; ",
           "clip the gradient, lower lr or raise eps");
    case UpdateError::vanished_moment:
      fail("a gradient in ", array, " is above eps, but too small to be squared, so nothing was ",
           "updated; raise eps, or scale the loss up");
  }
}

}  // namespace fg::detail
