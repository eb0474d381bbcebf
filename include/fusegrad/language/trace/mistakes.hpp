// Reports the first mistake in a width or shape, and none of those that follow from it.
//
// Of the templates that lead to an error, g++ and clang print the innermost few. So at most six may
// lie beyond the user's line, the refusal included. A function whose work lies deeper makes the
// same check at its start, and the compiler then does not repeat it.
#pragma once

#include <type_traits>
#include <utility>

namespace fg::detail {

// A flag of the translation unit, which is raised by giving `is_raised` a body. Only a program
// that has an error ever reads or raises it.
struct MistakeFlag {
  friend constexpr auto is_raised(MistakeFlag flag);
};

template <class... Mistake>
struct RaisedFlag {
  friend constexpr auto is_raised(MistakeFlag /*flag*/) { return true; }
};

template <class Flag, class... Mistake>
constexpr bool test_and_raise() {
  if constexpr (requires { is_raised(Flag{}); }) {
    return true;
  } else {
    return sizeof(RaisedFlag<Mistake...>) == 0;
  }
}

// False for the first mistake, and true for later ones, as they may follow from a width that the
// user never meant. Name it only where compiling must fail: `if constexpr (!fits) static_assert(`.
template <class... Mistake>
inline constexpr bool already_reported = test_and_raise<MistakeFlag, Mistake...>();

// A refusal has a function of its own, which constant expressions name but never run, so that its
// caller stays valid. Return types are deduced, so that g++ checks at the call and not later.
template <int Expected, int Given>
constexpr auto refuse_width() {
  static_assert(Expected == Given,
                "fg: width mismatch: a value of width Expected was needed, but one of width Given "
                "came (see refuse_width<Expected, Given>). Only width 1 and numbers broadcast; use "
                "fg::slice or fg::concat to change a width");
}

template <int Expected, int Given>
constexpr auto check_width() {
  if constexpr (Expected != Given) {
    if constexpr (!already_reported<std::integer_sequence<int, Expected, Given>>) {
      if (!std::is_constant_evaluated()) refuse_width<Expected, Given>();
    }
  }
  return Expected == Given;
}

}  // namespace fg::detail
