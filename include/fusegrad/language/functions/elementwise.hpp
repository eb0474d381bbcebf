// Element-wise functions. Each takes traced values, parameters, plain Vecs and plain numbers.
#pragma once

#include <utility>

#include "fusegrad/compiler/ops/activations.hpp"
#include "fusegrad/compiler/ops/elementary.hpp"
#include "fusegrad/compiler/ops/piecewise.hpp"
#include "fusegrad/compiler/ops/rounding.hpp"
#include "fusegrad/compiler/ops/trigonometric.hpp"
#include "fusegrad/language/functions/operators.hpp"
#include "fusegrad/language/functions/shapes.hpp"

namespace fg::detail {

// Only literals and the like take the condition's type.
template <class Condition, class B, class C>
concept ConditionOfOtherType =
    Operand<Condition> && Operand<B> && Operand<C> && !Number<Condition> &&
    (Real<CommonScalar<B, C>> ||
     (std::is_same_v<CommonScalar<B, C>, Index> && !(Number<B> && Number<C>))) &&
    !is_among<ScalarOf<Condition>, CommonScalar<B, C>, Index>;

}  // namespace fg::detail

namespace fg {

// Each of these is one operation of ops/.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define FG_UNARY(name, Op)                                           \
  template <detail::Elemental A>                                     \
  FG_FRONT constexpr auto name(A&& x) {                              \
    return detail::elementwise<detail::ops::Op>(std::forward<A>(x)); \
  }

#define FG_BINARY(name, Op)                                                              \
  template <detail::Elemental A, detail::Elemental B>                                    \
  FG_FRONT constexpr auto name(A&& a, B&& b) {                                           \
    return detail::elementwise<detail::ops::Op>(std::forward<A>(a), std::forward<B>(b)); \
  }
// NOLINTEND(bugprone-macro-parentheses)

FG_UNARY(abs, Abs)
FG_UNARY(sign, Sign)
FG_UNARY(square, Square)
FG_UNARY(sqrt, Sqrt)
FG_UNARY(exp, Exp)
FG_UNARY(expm1, Expm1)
FG_UNARY(log, Log)
FG_UNARY(log1p, Log1p)
FG_UNARY(erf, Erf)
FG_UNARY(tanh, Tanh)
FG_UNARY(sigmoid, Sigmoid)
FG_UNARY(softplus, Softplus)
FG_UNARY(relu, Relu)
FG_UNARY(selu, Selu)
FG_UNARY(softsign, Softsign)
/// x, as a constant of every derivative.
FG_UNARY(stop_gradient, StopGradient)
/// a * b element by element, even for matrices.
FG_BINARY(mul, Multiply)
FG_BINARY((min), Min)
FG_BINARY((max), Max)

FG_UNARY(sin, Sin)
FG_UNARY(cos, Cos)
FG_UNARY(tan, Tan)
FG_UNARY(asin, Asin)
FG_UNARY(acos, Acos)
FG_UNARY(atan, Atan)
/// The angle of the point (b, a), within [-pi, pi].
FG_BINARY(atan2, Atan2)
FG_UNARY(sinh, Sinh)
FG_UNARY(cosh, Cosh)
FG_UNARY(asinh, Asinh)
FG_UNARY(acosh, Acosh)
FG_UNARY(atanh, Atanh)

FG_UNARY(floor, Floor)
FG_UNARY(ceil, Ceil)
FG_UNARY(trunc, Trunc)
/// Halves go to the even neighbour.
FG_UNARY(round, Round)
/// Has the sign of b, as in PyTorch and unlike std::remainder.
FG_BINARY(remainder, Remainder)
/// Has the sign of a.
FG_BINARY(fmod, Fmod)

#undef FG_UNARY
#undef FG_BINARY

template <detail::Elemental A, detail::Elemental B, detail::Elemental C>
FG_FRONT constexpr auto clamp(A&& x, B&& low, C&& high) {
  return detail::elementwise<detail::ops::Clamp>(std::forward<A>(x), std::forward<B>(low),
                                                 std::forward<C>(high));
}

template <detail::Elemental A, detail::Elemental B>
FG_FRONT constexpr auto pow(A&& base, B&& exponent) {
  if constexpr (detail::Traced<A> && detail::Number<B>) {
    // Small whole powers are a few multiplications.
    const decltype(detail::elementwise<detail::ops::Pow>(base, exponent)) x = base;
    const bool constant = !x.has_graph() || x.tracer().is_constant(exponent);
    for (int power = 1; power <= 4 && constant; ++power) {
      if (exponent != static_cast<detail::Bare<B>>(power)) continue;
      if (power == 3) return detail::elementwise<detail::ops::Multiply>(square(x), x);
      return power == 1 ? x : power == 2 ? square(x) : square(square(x));
    }
  }
  return detail::elementwise<detail::ops::Pow>(std::forward<A>(base), std::forward<B>(exponent));
}

/// `chosen` where the condition is non-zero, else `otherwise`. The other branch adds nothing to a
/// gradient, even if it is NaN.
template <detail::Elemental A, detail::Elemental B, detail::Elemental C>
FG_FRONT constexpr auto where(A&& condition, B&& chosen, C&& otherwise) {
  if constexpr (detail::ConditionOfOtherType<A, B, C>) {
    return where(cast<detail::CommonScalar<B, C>>(std::forward<A>(condition) != 0),
                 std::forward<B>(chosen), std::forward<C>(otherwise));
  } else {
    return detail::elementwise<detail::ops::Where>(
        std::forward<A>(condition), std::forward<B>(chosen), std::forward<C>(otherwise));
  }
}

}  // namespace fg
