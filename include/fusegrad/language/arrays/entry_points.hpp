// Checks the expression that a call is given, and starts its evaluation.
#pragma once

#include <type_traits>
#include <utility>

#include "fusegrad/language/arrays/evaluation.hpp"
#include "fusegrad/language/arrays/reductions.hpp"
#include "fusegrad/language/calls/processor.hpp"

namespace fg::detail {

template <class Wrapped>
const auto& writable(const Wrapped& array) {
  static_assert(Wrapped::is_writable,
                "fg: a result needs an array that may be written, but this one is const");
  return array.values;
}

template <class Executor, class T, class E>
FG_PER_ISA void assign_with(Executor&& executor, const Layout<T>& out, const E& expression) {
  const auto& root = as_node<T>(expression);
  using Root = Bare<decltype(root)>;
  constexpr bool alike = std::is_same_v<typename Root::value_type, T>;
  static_assert(
      alike,
      "fg: an expression is assigned to an array of its own element type, but float met double");
  if constexpr (alike)
    Evaluation<T, Bare<Executor>, Root::reductions, 0>(executor).assign(out, root);
}

inline void check_one_element(const char* call, const Extents& shape) {
  if (shape.size() == 1) return;
  fail(call, " needs an expression of one element, but this one has shape ", shape.text(),
       "; reduce it with fg::sum or fg::mean");
}

template <class E>
concept SumOrMean = E::how == Reduction::sum || E::how == Reduction::mean;

template <int Gradients>
constexpr void check_has_gradients() {
  static_assert(Gradients > 0,
                "fg: value_and_grad needs an array to differentiate by, but this expression has "
                "none; choose one with fg::array(x).grad_into(gradient)");
}

template <class Executor, class E, class... A>
FG_PER_ISA typename E::value_type differentiate_with(Executor&& executor, const E& expression,
                                                     const A&... arguments) {
  constexpr int gradients = (E::gradients + ... + gradients_in<A>);
  check_has_gradients<gradients>();
  check_one_element("value_and_grad", expression.extents());
  if constexpr (SumOrMean<E>) {
    return Evaluation<typename E::value_type, Bare<Executor>, E::reductions - 1, gradients>(
               executor)
        .value_and_grad(expression, arguments...);
  } else {
    return differentiate_with(executor, sum(expression), arguments...);
  }
}

template <class F, int Position, class A>
FG_FRONT decltype(auto) as_argument(const A& argument) {
  static_assert(Position < 64, "fg: a function of whole arrays takes up to 64 arguments");
  if constexpr (requires { argument.leaf(); }) {
    return ArgumentNode<F, Position, Bare<decltype(argument.leaf())>>{{}, &argument.leaf()};
  } else {
    return argument;
  }
}

// An expression, a number, or what a function builds of its arguments, which it views.
template <Elemental E>
FG_FRONT const E& expression_of(const E& expression) {
  return expression;  // NOLINT(bugprone-return-const-ref-from-parameter): it is used at once
}

template <Function F, class... A>
  requires(sizeof...(A) > 0)
FG_FRONT auto expression_of(F& f, const A&... arguments) {
  return [&]<int... Position>(std::integer_sequence<int, Position...>) FG_INLINE_LAMBDA {
    return f(as_argument<F, Position>(arguments)...);
  }(std::make_integer_sequence<int, sizeof...(A)>{});
}

}  // namespace fg::detail
