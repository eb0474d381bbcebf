// Tells a user's function that takes other parameters from one with an error in its body.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "fusegrad/base/config.hpp"
#include "fusegrad/language/trace/mistakes.hpp"

namespace fg::detail {

struct NoMatch {};

// A call of it gives NoMatch if, and only if, no call operator of F takes the arguments.
template <class F>
struct WithFallback : std::conditional_t<std::is_class_v<F> && !std::is_final_v<F>, F, NoMatch> {
  using Fallback = NoMatch (*)(...);
  operator Fallback() const;
};

// The compiler says what is wrong with this call, unless it has said so already.
template <class F, class... A>
constexpr void refuse_call(F&& f, A&&... arguments) {
  std::forward<F>(f)(std::forward<A>(arguments)...);
}

enum class Callable : unsigned char { yes, other_parameters, has_error };

// The order matters: once clang has found an error in a body, that body matches no call.
template <class F, class... A>
constexpr auto try_call() {
  using Derived = WithFallback<std::remove_cvref_t<F>>;
  using Probe =
      std::conditional_t<std::is_const_v<std::remove_reference_t<F>>, const Derived, Derived>;
  constexpr bool no_match = requires(Probe& probe) {
    { probe(std::declval<A>()...) } -> std::same_as<NoMatch>;
  };
  if constexpr (requires { std::declval<F>()(std::declval<A>()...); }) {
    return Callable::yes;
  } else if constexpr (no_match) {
    return Callable::other_parameters;
  } else {
    constexpr bool dropped = requires(Probe& probe) {
      { probe(std::declval<A>()...) } -> std::same_as<NoMatch>;
    };
    if constexpr (!already_reported<Probe, A...> && !dropped)
      static_cast<void>(&refuse_call<F, A...>);
    return Callable::has_error;
  }
}

// The caller reports other_parameters, in its own words.
template <class F, class... A>
inline constexpr Callable callable = try_call<F, A...>();

// f(x, arguments...) for a solver or a loop. After a mistake it is x, so that no errors follow.
template <class F, class X, class... A>
FG_FRONT constexpr decltype(auto) call_or_keep(F& f, X&& x, A&&... arguments) {
  constexpr Callable found = callable<F&, X, A...>;
  if constexpr (found == Callable::yes) {
    return f(std::forward<X>(x), std::forward<A>(arguments)...);
  } else {
    if constexpr (found == Callable::other_parameters)
      static_assert(already_reported<F, X>,
                    "fg: a loop's body takes the state and the step number, and a function that is "
                    "differentiated or solved takes the point and the further arguments, but this "
                    "one does not");
    return std::remove_cvref_t<X>(x);
  }
}

}  // namespace fg::detail
