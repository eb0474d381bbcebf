// Chooses, by the operands' types, whether a primitive is traced, computed at once, or put off.
//
// A primitive is a struct with `traced(tracer, operands...)`, which records it, and
// `plain(operands...)`, which computes it.
#pragma once

#include "fusegrad/language/plain/lazy.hpp"

namespace fg::detail {

template <class Primitive, class... A>
FG_FRONT constexpr auto apply_primitive(A&&... operands) {
  if constexpr ((Traced<A> || ...)) {
    return Primitive::traced(tracer_of(operands...), operands...);
  } else if constexpr ((LazyOperand<A> || ...) && !(PlainArray<A> || ...)) {
    return Lazy<Primitive, CapturedAs<A>...>(operands...);
  } else {
    return Primitive::plain(operands...);
  }
}

}  // namespace fg::detail
