// What the iterative solvers share.
#pragma once

#include <type_traits>

#include "fusegrad/language/functions/derivatives.hpp"
#include "fusegrad/language/functions/linalg.hpp"
#include "fusegrad/language/functions/while_loop.hpp"
#include "fusegrad/language/functions/writing.hpp"

namespace fg::detail {

// x as the first state of a solver for f(x, arguments...). It is traced if an argument is. Where
// it has no element type, such as a number, it takes that of f, or else double.
template <class F, class X, class... A>
constexpr auto first_state(const F& f, const X& x, A&... arguments) {
  if constexpr (!Traced<X> && (InTrace<A> || ...)) {
    return first_state(f, fg::lift(first_in_trace(arguments...), x), arguments...);
  } else if constexpr (Real<ScalarOf<X>> && Traced<X>) {
    return row_major(x);
  } else if constexpr (Real<ScalarOf<X>>) {
    return Reshape<shape_of<X>.rows>::plain(x);
  } else {
    using Untyped = typename CarriedState<X, Weak, Traced<X>>::type;
    using Given = ScalarOf<decltype(f(std::declval<Untyped>(), arguments...))>;
    using S = std::conditional_t<Real<Given>, Given, double>;
    if constexpr (Traced<X>)
      return row_major(TracedLike<X, S>(fg::cast<S>(x)));
    else
      return Reshape<shape_of<X>.rows>::plain(flat_as<S>(x));
  }
}

template <class Like, class Flat>
constexpr auto shaped_like(const Flat& flat) {
  return apply_primitive<Reshape<shape_of<Like>.rows>>(flat);
}

// `value`, which may be a member of an argument, as a vector of x's element type. It is traced if x
// is.
template <int Width, class X, class A>
constexpr auto vector_like(const X& x, const A& value) {
  using S = ScalarOf<X>;
  if constexpr (Traced<X>) {
    return Var<Width, S>(x.tracer(), node_of<Width, S>(x.tracer(), row_major(value)));
  } else {
    static_assert(!Traced<A>,
                  "fg: this function gives traced values, but its start and its arguments have "
                  "none; start from fg::lift(any_traced_value, x)");
    Vec<Width, S> result;
    if constexpr (!Traced<A> && Matrix<A>) assign_state(result, Reshape<0>::plain(value));
    if constexpr (!Traced<A> && !Matrix<A>) assign_state(result, value);
    return result;
  }
}

constexpr auto scalar_like(const auto& x, const auto& value) { return vector_like<1>(x, value); }

// Weights about 1, so that equal elements do not cancel.
template <class X>
constexpr X uneven_like(const X& x) {
  Vec<X::width, ScalarOf<X>> weights;
  for (int i = 0; i < X::width; ++i) weights[i] = 0.5F + static_cast<float>(i * 7 % 17) / 17;
  return vector_like<X::width>(x, weights);
}

// 1 if no element is 0.
FG_PER_ISA constexpr auto all_of(const auto& flags) { return scalar_like(flags, (fg::min)(flags)); }

template <class X>
inline constexpr double epsilon_of = simd::Format<ScalarOf<X>>::epsilon;

// The sum, and what its rounding leaves for the next one.
template <class X>
FG_PER_ISA constexpr std::pair<X, X> compensated_sum(const X& total, const X& left_over,
                                                     const X& term) {
  const X both = left_over + term, sum = total + both;
  return {sum, elementwise<ops::LostInSum>(total, both, sum)};
}

// fg::where, for each part of a state.
template <class State>
FG_PER_ISA constexpr State either(const auto& condition, State chosen, const State& otherwise) {
  zip_parts(chosen, otherwise,
            [&](auto& part, const auto& other) { part = where(condition, part, other); });
  return chosen;
}

}  // namespace fg::detail
