// The layer that drops elements while training.
#pragma once

#include "fusegrad/language/functions/kit.hpp"
#include "fusegrad/toolboxes/nn/setting.hpp"

namespace fg {

/// With noise, it zeroes each element with probability P, and scales the rest to keep the mean.
/// Without, it does nothing.
template <Setting P = 0.5>
struct Dropout {
  static_assert(P.value >= 0 && P.value <= 1, "fg: Dropout needs a probability from 0 to 1");

  template <class X>
  FG_PER_ISA constexpr auto operator()(const X& x) const {
    return +x;
  }

  template <class X, class Source>
  FG_PER_ISA constexpr auto operator()(const X& x, Source&& noise) const {
    if constexpr (P.value == 0) {
      return +x;
    } else {
      return mul(x,
                 where(uniform_like(x, noise) < P.value, 0, P.value < 1 ? 1 / (1 - P.value) : 0));
    }
  }
};

}  // namespace fg
