// Derivatives outside a function: at a plain point, or by a whole model.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/language/calls/calls.hpp"
#include "fusegrad/language/functions/derivatives.hpp"

namespace fg {

namespace detail {

// A derivative as a function for `eval`. For a batch it is an extra output, which is averaged.
template <class Derivative, class F, bool Batched>
struct DerivativeFunction {
  FG_PER_ISA constexpr auto operator()(const auto& x, const auto&... arguments) const {
    F f{};
    if constexpr (Batched) {
      return std::tuple(0, Derivative::of(f, x, arguments...));
    } else {
      return Derivative::of(f, x, arguments...);
    }
  }
};

// A model that stands as the function becomes the last argument.
struct CallModel {
  template <class... A>
  FG_PER_ISA constexpr auto operator()(const A&... arguments) const {
    const std::tuple<const A&...> all(arguments...);
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::get<sizeof...(I)>(all)(std::get<I>(all)...);
    }(std::make_index_sequence<sizeof...(A) - 1>{});
  }
};

template <class Derivative>
struct AtPlainPoint {
  template <class F, class X, class... A>
  FG_PER_ISA static constexpr auto of(F& f, const X& x, A&... arguments) {
    if constexpr (std::is_aggregate_v<F> && !std::is_empty_v<F>) {
      const CallModel call;
      return of(call, x, arguments..., f);
    } else {
      constexpr bool captures_nothing =
          std::is_empty_v<F> && std::is_default_constructible_v<Bare<F>>;
      static_assert(
          captures_nothing,
          "fg: a derivative at a plain point needs a function that captures nothing, but "
          "this one holds state or is a function pointer. Pass a lambda, and what it needs "
          "after the point, or call it inside "
          "fg::eval; in a traced function, start from fg::lift(any_traced_value, point)");
      constexpr bool batched = (Argument<Canonical<A>>::batched || ...);
      using Function = DerivativeFunction<Derivative, Bare<F>, batched>;
      if constexpr (!captures_nothing) {
        return x;
      } else if constexpr (LazyOperand<X>) {
        return of(f, Reshape<shape_of<X>.rows>::plain(x), arguments...);
      } else if constexpr (batched) {
        return std::get<1>(fg::value(Function{}, x, arguments...));
      } else {
        return fg::eval(Function{}, x, arguments...);
      }
    }
  }
};

}  // namespace detail

/// By a whole model, outside a function: the gradient that value_and_grad gives.
template <detail::Function F, detail::Composite Model, class... A>
  requires(!detail::Operand<Model>)
FG_PER_ISA auto grad(const F& f, const Model& model, A&&... arguments) {
  return fg::value_and_grad(f, model, arguments...).gradient;
}

}  // namespace fg
