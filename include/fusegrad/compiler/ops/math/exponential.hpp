// exp, and the functions built on its range reduction.
#if defined(FG_MATH_EXPONENTIAL_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_MATH_EXPONENTIAL_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_MATH_EXPONENTIAL_HPP
#endif

#include <numbers>

#include "fusegrad/compiler/ops/math/scalar.hpp"

namespace fg::FG_SET::simd {

// ln 2 in two parts. The first is short, so its product with an exponent is exact.
template <class V>
inline constexpr double ln2_high = Format<V>::single ? 0x1.62ep-1 : 0x1.62e42fefa4p-1;
template <class V>
inline constexpr double ln2_low = Format<V>::single ? 0x1.0bfbe8p-15 : -0x1.8432a1b0e2634p-43;

// exp(r) - 1 for |r| <= ln(2) / 2: a minimax fit in float, the Taylor series in double.
template <class V>
FG_FORMULA constexpr V expm1_reduced(V r) {
  const V r2 = r * r;
  if constexpr (Format<V>::single) {
    const V low = polynomial(r, 0.499999982, 0.166665437);
    const V high = polynomial(r, 0.0416671996, 0.00836651411, 0.0013882523);
    return simd::fma(simd::fma(high, r2, low), r2, r);
  } else {
    const V even =
        polynomial(r2, 1. / 2, 1. / 24, 1. / 720, 1. / 40320, 1. / 3628800, 1. / 479001600);
    const V odd =
        polynomial(r2, 1. / 6, 1. / 120, 1. / 5040, 1. / 362880, 1. / 39916800, 1. / 6227020800);
    return simd::fma(simd::fma(odd, r, even), r2, r);
  }
}

// x - n ln 2
template <class V>
FG_FORMULA constexpr V subtract_doublings(V x, V n) {
  return simd::fma(n, V(-ln2_low<V>), rounded_here(simd::fma(n, V(-ln2_high<V>), x)));
}

// exp(r) 2^n, where the low bits of `shifted` are n plus twice the exponent's bias. 2^n is applied
// in two halves, which reach both infinity and the subnormals.
template <class V>
FG_FORMULA constexpr V exp_times_doublings(V r, V shifted) {
  using F = Format<V>;
  const auto both = to_bits(shifted);
  const auto first = both >> 1;
  const V half = from_bits<V>(first << F::mantissa_bits);
  const V other_half = from_bits<V>((both - first) << F::mantissa_bits);
  return rounded_here(simd::fma(expm1_reduced(r), half, half)) * other_half;
}

// exp(x) / 2^Halvings, which overflows only if the quotient does.
template <int Halvings, class V>
FG_FORMULA constexpr V exp_over_two_to(V x) {
  using F = Format<V>;
  x = at_most(at_least(x, V(F::single ? -104 : -746)), V((F::single ? 89 : 710) + Halvings));
  const V rounder(F::rounder + (2 * F::bias - Halvings));
  const V shifted = rounded_here(simd::fma(x, V(std::numbers::log2e), rounder));
  const V n = rounded_here(shifted - rounder);
  const V r = subtract_doublings(x, n);
  if constexpr (HasNativeMath<V> && Halvings == 0) {
    return native_scale(rounded_here(expm1_reduced(r)) + V(1), n);
  }
  return exp_times_doublings(r, shifted);
}

template <class V>
FG_FORMULA constexpr V exp2(V x) {
  using F = Format<V>;
  x = at_most(at_least(x, V(F::single ? -151 : -1076)), V(F::single ? 129 : 1025));
  const V rounder(F::rounder + 2 * F::bias), shifted = rounded_here(x + rounder);
  const V fraction = rounded_here(x - rounded_here(shifted - rounder));
  return exp_times_doublings(fraction * V(std::numbers::ln2), shifted);
}

template <class V>
FG_FORMULA constexpr V exp(V x) {
  return exp_over_two_to<0>(x);
}

// Half of it is computed, because 2^n can overflow where the result does not.
template <class V>
FG_FORMULA constexpr V expm1(V x) {
  using F = Format<V>;
  const V bounded = at_most(at_least(x, V(-40)), V(F::single ? 89 : 710));
  const V rounder(F::rounder + (F::bias - 1));
  const V shifted = rounded_here(simd::fma(bounded, V(std::numbers::log2e), rounder));
  const V n = rounded_here(shifted - rounder);
  const V small = expm1_reduced(subtract_doublings(bounded, n));
  const V half = from_bits<V>(to_bits(shifted) << F::mantissa_bits);
  return select(n == V(0), small,
                V(2) * rounded_here(simd::fma(small, half, rounded_here(half - V(0.5)))));
}

// exp(x) + Offset, down to where 2^n becomes 0. With one part of ln 2, the relative error of exp(x)
// grows with |x|, as it would from rounding x.
template <int Offset, class V>
FG_FORMULA constexpr V short_exp_plus(V x) {
  using F = Format<V>;
  const V rounder(F::rounder + F::bias);
  const V shifted = rounded_here(simd::fma(x, V(std::numbers::log2e), rounder));
  const V r = simd::fma(rounded_here(shifted - rounder), V(-std::numbers::ln2), x);
  const V scale = from_bits<V>(to_bits(shifted) << F::mantissa_bits);
  return simd::fma(expm1_reduced(r), scale, Offset == 0 ? scale : rounded_here(scale + V(Offset)));
}

// r coth(r) for |r| <= ln(2) / 4. It is even, so its series is short: a fit in float, Taylor's in
// double.
template <class V>
FG_FORMULA constexpr V times_coth(V r) {
  const V z = r * r;
  return Format<V>::single ? polynomial(z, 1, 0.33333294, -0.0221463)
                           : polynomial(z, 1, 1. / 3, -1. / 45, 2. / 945, -1. / 4725, 2. / 93555,
                                        -1382. / 638512875);
}

// With |x| = r + n ln(2) / 2 and d = r coth(r), exp(2r) is (d + r) / (d - r). That quotient merges
// with tanh's own.
template <class V>
FG_FORMULA constexpr V tanh(V x) {
  if constexpr (HasNativeMath<V>) return native_tanh(x);
  using F = Format<V>;
  const V saturated(F::single ? 10 : 20);
#if !defined(__CUDA_ARCH__)
  // In a loop over one number, what follows a predicted branch does not wait for x.
  if constexpr (Scalar<V>) {
    if (x > saturated) return 1;
    if (x < -saturated) return -1;
  }
#endif
  const V magnitude = at_most(simd::abs(x), saturated);
  const V rounder(F::rounder + (F::bias - 1));
  const V shifted = rounded_here(simd::fma(magnitude, V(2 * std::numbers::log2e), rounder));
  const V r = simd::fma(rounded_here(shifted - rounder), V(-std::numbers::ln2 / 2), magnitude);
  const V d = times_coth(r);
  const V weight = rounded_here(from_bits<V>(to_bits(shifted) << F::mantissa_bits) - V(0.5));
  const V sum = rounded_here(d + r);
  return with_sign_of(x, moderate_quotient(simd::fma(weight, sum, r), simd::fma(weight, sum, d)));
}

template <class V>
FG_FORMULA constexpr V sigmoid(V x) {
  const V e = simd::exp(-simd::abs(x));  // never overflows
  return moderate_quotient(select(x < V(0), e, V(1)), V(1) + e);
}

// The same as tanh does it, which takes less time from x to the result, and shares no exp with its
// slope. It is 0 where that would be subnormal.
template <class V>
FG_FORMULA constexpr V sigmoid_alone(V x) {
  using F = Format<V>;
  const V limit((F::bias + 1) * std::numbers::ln2), rounder(F::rounder + F::bias);
  x = at_most(at_least(x, -limit), V(40));
  const V shifted = rounded_here(simd::fma(x, V(-std::numbers::log2e), rounder));
  const V n = rounded_here(shifted - rounder);
  const V r = simd::fma(n, V(-ln2_low<V> / 2),
                        rounded_here(simd::fma(n, V(-ln2_high<V> / 2), x * V(-0.5))));
  const V d = times_coth(r), rest = rounded_here(d - r);
  return rest / simd::fma(from_bits<V>(to_bits(shifted) << F::mantissa_bits), d + r, rest);
}

}  // namespace fg::FG_SET::simd

#endif
