// Random draws inside a function.
#pragma once

#include <numbers>
#include <type_traits>

#include "fusegrad/base/random.hpp"
#include "fusegrad/language/functions/elementwise.hpp"
#include "fusegrad/language/trace/noise.hpp"

namespace fg {
namespace detail {

// Calls draw<width, element type>(), and gives the result the shape of A.
template <class A, class Draw>
FG_PER_ISA constexpr auto draw_like(Draw draw) {
  constexpr int width = width_of<A>;
  if constexpr (Matrix<A>) {
    return apply_primitive<Reshape<shape_of<A>.rows>>(draw_like<Var<width, ScalarOf<A>>>(draw));
  } else if constexpr (Real<ScalarOf<A>>) {
    return draw.template operator()<width, ScalarOf<A>>();
  } else {
    return draw.template operator()<width>();
  }
}

}  // namespace detail

/// N independent draws from [0, 1), of the model's element type unless one is named.
template <int N, class Element = void, class T>
FG_PER_ISA constexpr auto uniform(const Noise<T>& noise) {
  return noise.template draw<N, std::conditional_t<std::is_void_v<Element>, T, Element>>();
}

template <int N, class Element = float>
FG_PER_ISA constexpr Vec<N, Element> uniform(Rng& rng) {
  Vec<N, Element> draws;
  for (Element& draw : draws) draw = detail::unit_interval<Element>(rng());
  return draws;
}

/// N independent draws from the standard normal distribution.
template <int N, class... Element, class Source>
FG_PER_ISA constexpr auto normal(Source&& noise) {
  const auto radius = sqrt(-2 * log(1 - uniform<N, Element...>(noise)));  // Box and Muller
  return radius * cos(2 * std::numbers::pi * uniform<N, Element...>(noise));
}

/// Draws with the shape and the element type of the first argument.
template <detail::Operand A, class Source>
FG_PER_ISA constexpr auto uniform_like(const A& /*shape*/, Source&& noise) {
  return detail::draw_like<A>([&]<int N, class... T>() { return uniform<N, T...>(noise); });
}

template <detail::Operand A, class Source>
FG_PER_ISA constexpr auto normal_like(const A& /*shape*/, Source&& noise) {
  return detail::draw_like<A>([&]<int N, class... T>() { return normal<N, T...>(noise); });
}

}  // namespace fg
