// sinh, cosh and the inverse hyperbolic functions.
#if defined(FG_MATH_HYPERBOLIC_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_MATH_HYPERBOLIC_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_MATH_HYPERBOLIC_HPP
#endif

#include <numbers>

#include "fusegrad/compiler/ops/math/logarithm.hpp"

namespace fg::FG_SET::simd {

template <class V>
FG_FORMULA constexpr V cosh(V x) {
  const V half = exp_over_two_to<1>(simd::abs(x));
  return half + V(0.25) / half;
}

// The Taylor series serves below 1, where the difference would cancel.
template <class V>
FG_FORMULA constexpr V sinh(V x) {
  const V a = simd::abs(x);
  const V z = a * a;
  const V series = Format<V>::single
                       ? polynomial(z, 1. / 6, 1. / 120, 1. / 5040, 1. / 362880)
                       : polynomial(z, 1. / 6, 1. / 120, 1. / 5040, 1. / 362880, 1. / 39916800,
                                    1. / 6227020800, 1. / 1307674368000, 1. / 355687428096000);
  const V half = exp_over_two_to<1>(a);
  return with_sign_of(x, select(a < V(1), simd::fma(series, a * z, a), half - V(0.25) / half));
}

// log(1 + excess) where x can be squared, and beyond that log(2x).
template <class V>
FG_FORMULA constexpr V log_near_double(V x, V excess) {
  const auto huge = x > V(0x1p60);
  return simd::log1p(select(huge, x, excess)) + select(huge, V(std::numbers::ln2), V(0));
}

template <class V>
FG_FORMULA constexpr V asinh(V x) {
  const V a = simd::abs(x);
  const V z = a * a;
  return with_sign_of(x, log_near_double(a, a + z / (V(1) + simd::sqrt(z + V(1)))));
}

template <class V>
FG_FORMULA constexpr V acosh(V x) {
  const V t = rounded_here(x - V(1));
  return select(t < V(0), V(Format<V>::nan),
                log_near_double(x, t + simd::sqrt(simd::fma(t, t, t + t))));
}

template <class V>
FG_FORMULA constexpr V atanh(V x) {
  const V a = simd::abs(x);
  return with_sign_of(x, V(0.5) * simd::log1p((a + a) / rounded_here(V(1) - a)));
}

}  // namespace fg::FG_SET::simd

#endif
