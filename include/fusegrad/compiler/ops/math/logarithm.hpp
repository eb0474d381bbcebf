// log, and the functions built on it.
#if defined(FG_MATH_LOGARITHM_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_MATH_LOGARITHM_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_MATH_LOGARITHM_HPP
#endif

#include <numbers>

#include "fusegrad/base/libm.hpp"
#include "fusegrad/compiler/ops/math/exponential.hpp"

// Under --use_fast_math, powf stands for a formula that gives NaN for a negative base.
#if defined(__CUDACC__)
extern "C" __device__ float __nv_powf(float base, float exponent);
#endif

namespace fg::FG_SET::simd {

// log(x / 2^doublings) for a positive, normal x. With x = 2^e (1 + f) and s = f / (2 + f),
// log(1 + f) = 2 atanh(s), whose series is short: a Chebyshev fit in float, Taylor's in double.
template <class V>
FG_FORMULA constexpr V log_of_normal(V x, V doublings) {
  using F = Format<V>;
  using T = typename F::Element;
  constexpr auto unit = typename F::Bits{1} << F::mantissa_bits;
  constexpr T integer_base = unit;  // the low bits of its mantissa read as an integer
  constexpr auto root_half = to_bits(static_cast<T>(std::numbers::sqrt2 / 2));

  const auto bits = to_bits(x) + (to_bits(T{1}) - root_half);
  const V biased = from_bits<V>((bits >> F::mantissa_bits) | to_bits(integer_base));
  const V e = rounded_here(biased - (V(integer_base + F::bias) + doublings));
  const V f = rounded_here(from_bits<V>((bits & (unit - 1)) + root_half) - V(1));
  const V s = f / (f + V(2));
  const V z = s * s;
  const V series = F::single ? polynomial(z, 0.66666685, 0.399887806, 0.295799494)
                             : polynomial(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13,
                                          2. / 15, 2. / 17, 2. / 19, 2. / 21);
  const V fraction = simd::fma(s, simd::fma(series, z, -f), f);
  return simd::fma(e, V(std::numbers::ln2), fraction);
}

// The other cases would double the work, so only a register that has one pays for them.
template <class V>
FG_FORMULA constexpr V log(V x) {
  if constexpr (HasNativeMath<V>) return native_log(x);
  using F = Format<V>;
  const V least(F::least), most(F::most);
  if (__builtin_expect(all(at_most(at_least(x, least), most) == x, x), 1))
    return log_of_normal(x, V(0));
  const auto subnormal = x < least;
  const V result =
      log_of_normal(x * select(subnormal, V(0x1p60), V(1)), select(subnormal, V(60), V(0)));
  const V not_positive = select(x == V(0), V(-F::infinity), V(F::nan));
  return select(x > V(0), select(x > most, x, result), not_positive);
}

// For a finite x above -1. The last term restores what rounding 1 + x loses.
template <class V>
FG_FORMULA constexpr V log1p_inside(V x) {
  const V sum = rounded_here(V(1) + x);
  return log_of_normal(sum, V(0)) + rounded_here(x - rounded_here(sum - V(1))) / sum;
}

template <class V>
FG_FORMULA constexpr V log1p(V x) {
  using F = Format<V>;
  const V inside =
      select(x > V(-1), log1p_inside(x), select(x == V(-1), V(-F::infinity), V(F::nan)));
  return select(x > V(F::most), x, inside);
}

template <class V>
FG_FORMULA constexpr V softplus(V x) {
  return at_least(x, V(0)) + log1p_inside(simd::exp(-simd::abs(x)));
}

template <std::floating_point T>
FG_FORMULA constexpr T pow(T base, T exponent) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(T) == 4) return __nv_powf(base, exponent);
#endif
  return libm::pow(base, exponent);
}

}  // namespace fg::FG_SET::simd

#endif
