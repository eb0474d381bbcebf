// Brings a value that has no traced operand into the graph.
#pragma once

#include "fusegrad/language/trace/parts.hpp"

namespace fg {
namespace detail {

template <class A>
using Lifted = TracedLike<A, ScalarOf<A>>;

}  // namespace detail

/// `value`, or a tuple of values, as a part of the graph that `traced` belongs to.
template <class Source, class A>
FG_PER_ISA constexpr auto lift(const Source& traced, const A& value) {
  constexpr bool tracing = requires { traced.tracer(); };
  static_assert(tracing || detail::Operand<Source>,
                "fg: lift's first argument must be a value of the running function");
  if constexpr (tracing) {
    typename detail::ReplacedParts<A, detail::Lifted>::type lifted{};
    detail::zip_parts(lifted, value, [&]<class Part>(Part& part, const auto& source) {
      part = Part(traced.tracer(), detail::intern<detail::ScalarOf<Part>>(traced.tracer(), source));
    });
    return lifted;
  } else {
    return value;  // The function is running on plain values.
  }
}

}  // namespace fg
