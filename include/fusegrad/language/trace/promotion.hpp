// The rules that give a result its element type and its width.
#pragma once

#include <type_traits>

#include "fusegrad/language/trace/mistakes.hpp"
#include "fusegrad/language/trace/operands.hpp"

namespace fg::detail {

// A refusal has a function of its own, which constant expressions name but never run. Its caller
// then stays valid, and no further errors follow from the first.
template <class... S>
constexpr void refuse_mixed_types() {
  static_assert(never<S...>,
                "fg: operands must have one element type, but float met double; convert one with "
                "fg::cast<float> or fg::cast<double>");
}

// Integers yield to weak numbers, and both yield to float or double.
template <class... S>
constexpr auto common_scalar() {
  if constexpr (is_among<float, S...> && is_among<double, S...>) {
    if (!std::is_constant_evaluated()) refuse_mixed_types<S...>();
  }
  using Lesser = std::conditional_t<is_among<Weak, S...>, Weak, Index>;
  return std::conditional_t<is_among<float, S...>, float,
                            std::conditional_t<is_among<double, S...>, double, Lesser>>{};
}

template <class... A>
using CommonScalar = decltype(common_scalar<ScalarOf<A>...>());

// For a function that gives no integers.
template <class... A>
using RealScalar = std::conditional_t<Real<CommonScalar<A...>>, CommonScalar<A...>, Weak>;

template <int... Widths>
inline constexpr int first_wide = [] {
  int first = 1;
  ((first = first == 1 ? Widths : first), ...);
  return first;
}();

}  // namespace fg::detail
