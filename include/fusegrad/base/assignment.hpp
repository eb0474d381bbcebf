// Refuses an assignment to a temporary, which would be lost without a word.
#pragma once

#include "fusegrad/base/error.hpp"

namespace fg::detail {

template <class Source>
constexpr void refuse_lost_assignment() {
  static_assert(never<Source>,
                "fg: an assignment needs a named value, but got a copy, such as slice, block and "
                "at give. Write to its elements, as x[i] or m(row, col), or call fg::set_slice, "
                "fg::set_row or fg::set_block");
}

template <class Source>
constexpr void refuse_write_through_reference() {
  static_assert(never<Source>,
                "fg: an assignment needs a value that can change, but got a const one, or a "
                "reference to an element of a traced value, which is a copy. Write x[i] = f(x[i])");
}

}  // namespace fg::detail

// An aggregate cannot declare the copy constructor that clang wants beside a copy assignment.
#if defined(__clang__)
#define FG_WITH_IMPLICIT_COPY(...)                                                           \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wdeprecated-copy\"") \
      __VA_ARGS__ _Pragma("clang diagnostic pop")
#else
#define FG_WITH_IMPLICIT_COPY(...) __VA_ARGS__
#endif

// The assignments of a class whose values functions return.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define FG_ASSIGNED_BY_NAME(Class)                                            \
  FG_WITH_IMPLICIT_COPY(constexpr Class& operator=(const Class&)& = default;) \
  template <class Source = Class>                                             \
  constexpr void operator=(const Source& /*lost*/)&& {                        \
    ::fg::detail::refuse_lost_assignment<Source>();                           \
  }
// NOLINTEND(bugprone-macro-parentheses)
