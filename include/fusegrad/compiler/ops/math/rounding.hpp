// Rounding to whole numbers, and exact remainders.
#if defined(FG_MATH_ROUNDING_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_MATH_ROUNDING_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_MATH_ROUNDING_HPP
#endif

#include "fusegrad/base/libm.hpp"
#include "fusegrad/compiler/ops/math/scalar.hpp"

namespace fg::FG_SET::simd {

// Halves go to the even neighbour. From 2^mantissa_bits on, every number is whole.
template <class V>
FG_FORMULA constexpr V round(V x) {
  const V whole(Format<V>::single ? 0x1p23 : 0x1p52);
  const V a = simd::abs(x);
  return with_sign_of(x, select(a < whole, rounded_here(rounded_here(a + whole) - whole), a));
}

template <class V>
FG_FORMULA constexpr V floor(V x) {
  const V nearest = simd::round(x);
  return select(nearest > x, nearest - V(1), nearest);
}

template <class V>
FG_FORMULA constexpr V trunc(V x) {
  return with_sign_of(x, simd::floor(simd::abs(x)));
}

// With a short quotient and a divisor cut in two, both products are exact even without FMA. Longer
// quotients and the limiting cases go to the C library.
template <class V>
FG_FORMULA constexpr V fmod(V x, V divisor) {
  using F = Format<V>;
  constexpr int cut = F::single ? 12 : 27;
  const V a = simd::abs(x);
  const V b = simd::abs(divisor);
  const V high = from_bits<V>(to_bits(b) >> cut << cut);
  const V quotient = simd::floor(a / b);
  const V rest =
      rounded_here(rounded_here(a - quotient * high) - quotient * rounded_here(b - high));
  const V result = select(rest < V(0), rest + b, rest);  // The quotient may have been rounded up.
  const V served =
      select(quotient < V(1 << (F::mantissa_bits - cut)), select(result < b, V(1), V(0)), V(0));
  const auto exact = [](auto dividend, auto by) { return libm::fmod(dividend, by); };
  return patch(served == V(0), with_sign_of(x, result), exact, x, divisor);
}

// 1 where a remainder with the dividend's sign lacks the divisor's, and otherwise 0.
template <class V>
FG_FORMULA constexpr V signs_differ(V rest, V divisor) {
  return select(divisor < V(0), select(rest > V(0), V(1), V(0)), select(rest < V(0), V(1), V(0)));
}

}  // namespace fg::FG_SET::simd

#endif
