// The names by which code for Ceres or Eigen calls <cmath> and <algorithm>.
//
// Each of <cmath>'s takes a pack, which is less specialised than any other template. So a function
// of the same name that a program brings, its own or the standard library's, is preferred to it.
#pragma once

#include <utility>

#include "fusegrad/compiler/ops/cmath.hpp"
#include "fusegrad/language/functions/elementwise.hpp"
#include "fusegrad/language/functions/operators.hpp"

namespace fg {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define FG_NAMED(name, arity)       \
  template <detail::Elemental... A> \
    requires(sizeof...(A) == arity) \
  FG_FRONT constexpr auto name(const A&... x)
#define FG_OPERATION_NAMED(name, arity, Op) \
  FG_NAMED(name, arity) { return detail::elementwise<detail::ops::Op>(x...); }
// NOLINTEND(bugprone-macro-parentheses)

FG_OPERATION_NAMED(fabs, 1, Abs)
FG_OPERATION_NAMED(rint, 1, Round)
FG_OPERATION_NAMED(nearbyint, 1, Round)
FG_OPERATION_NAMED(exp2, 1, Exp2)
FG_OPERATION_NAMED(log2, 1, Log2)
FG_OPERATION_NAMED(log10, 1, Log10)
FG_OPERATION_NAMED(cbrt, 1, Cbrt)
FG_OPERATION_NAMED(erfc, 1, Erfc)
FG_OPERATION_NAMED(hypot, 2, Hypot)
FG_OPERATION_NAMED(copysign, 2, CopySign)

namespace detail {

template <class Op>
FG_FRONT constexpr auto unless_nan(const auto& a, const auto& b) {
  return where(b == b, where(a == a, elementwise<Op>(a, b), b), a);
}

FG_FRONT constexpr auto hypot_of_three(const auto& a, const auto& b, const auto& c) {
  return elementwise<ops::Hypot>(elementwise<ops::Hypot>(a, b), c);
}

FG_FRONT constexpr auto multiply_add(const auto& a, const auto& b, const auto& c) {
  return mul(a, b) + c;
}

}  // namespace detail

FG_NAMED(hypot, 3) { return detail::hypot_of_three(x...); }
/// Unlike max and min, these pass over one NaN.
FG_NAMED(fmax, 2) { return detail::unless_nan<detail::ops::Max>(x...); }
FG_NAMED(fmin, 2) { return detail::unless_nan<detail::ops::Min>(x...); }
FG_NAMED(fdim, 2) { return relu((x - ...)); }
FG_NAMED(fma, 3) { return detail::multiply_add(x...); }

// Some C libraries have macros of these names.
FG_NAMED((isnan), 1) { return ((x != x), ...); }
FG_NAMED((isinf), 1) { return fg::abs(x...) == detail::simd::Format<double>::infinity; }
FG_NAMED((isfinite), 1) { return fg::abs(x...) < detail::simd::Format<double>::infinity; }
FG_NAMED((signbit), 1) { return detail::elementwise<detail::ops::CopySign>(1, x...) < 0; }

#undef FG_OPERATION_NAMED
#undef FG_NAMED

// After `using std::max`, these are more specialised than that one, which needs a bool.
#define FG_EXTREMES(Value)                                                    \
  template <int N, class T>                                                   \
  FG_FRONT constexpr auto(max)(const Value<N, T>& a, const Value<N, T>& b) {  \
    return detail::elementwise<detail::ops::Max>(a, b);                       \
  }                                                                           \
  template <int N, class T>                                                   \
  FG_FRONT constexpr auto(min)(const Value<N, T>& a, const Value<N, T>& b) {  \
    return detail::elementwise<detail::ops::Min>(a, b);                       \
  }                                                                           \
  template <int N, class T>                                                   \
  FG_FRONT constexpr auto clamp(const Value<N, T>& x, const Value<N, T>& low, \
                                const Value<N, T>& high) {                    \
    return detail::elementwise<detail::ops::Clamp>(x, low, high);             \
  }

FG_EXTREMES(Var)
FG_EXTREMES(Vec)

#undef FG_EXTREMES

}  // namespace fg
