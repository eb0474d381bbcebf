// The rules that give a result its element type and its width.
#pragma once

#include <type_traits>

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

// The compiler prints both widths, as the arguments of this template.
template <int Expected, int Given>
constexpr void refuse_width() {
  static_assert(Expected == Given,
                "fg: width mismatch: a value of width Expected was needed, but one of width Given "
                "came (see refuse_width<Expected, Given>). Only width 1 and numbers broadcast; use "
                "fg::slice or fg::concat to change a width");
}

// The return type is deduced, so that the check is made where it is called and not later.
template <int Expected, int Given>
constexpr auto check_width() {
  if constexpr (Expected != Given) {
    if (!std::is_constant_evaluated()) refuse_width<Expected, Given>();
  }
  return Expected == Given;
}

template <int... Widths>
inline constexpr int first_wide = [] {
  int first = 1;
  ((first = first == 1 ? Widths : first), ...);
  return first;
}();

template <int... Widths>
inline constexpr bool widths_broadcast =
    (check_width<first_wide<Widths...>, Widths == 1 ? first_wide<Widths...> : Widths>() && ...);

}  // namespace fg::detail
