// erf and erfc, from Chebyshev fits.
#if defined(FG_MATH_ERROR_FUNCTION_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_MATH_ERROR_FUNCTION_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_MATH_ERROR_FUNCTION_HPP
#endif

#include "fusegrad/compiler/ops/math/exponential.hpp"

namespace fg::FG_SET::simd {

// erf(x) / x - 1 for |x| <= 1, in z = x^2.
template <class V>
FG_FORMULA constexpr V erf_centre(V z) {
  if constexpr (Format<V>::single) {
    return polynomial(z, 0.128379166, -0.376126267, 0.112835947, -0.026854212, 0.00518908742,
                      -0.000801686429, 7.87587506e-5);
  } else {
    return polynomial(z, 0.12837916709551257, -0.3761263890318354, 0.11283791670945006,
                      -0.02686617064323777, 0.0052239776071164227, -0.00085483259753896921,
                      0.00012055294904839708, -1.492473690741966e-5, 1.6447424703317362e-6,
                      -1.6208483801871706e-7, 1.3720064546777686e-8, -7.7958988270021422e-10);
  }
}

// erfc(x) exp(x^2), from x = 1 to where erf rounds to 1.
template <class V>
FG_FORMULA constexpr V scaled_erfc(V x) {
  const V u = rounded_here(V(1) / (x + V(2)) - V(0.25));
  if constexpr (Format<V>::single) {
    return polynomial(u, 0.255395676, 1.70874396, 3.86653122, 5.05397159, 0.95548717, -6.97460749,
                      -3.4323474);
  } else {
    return polynomial(
        u, 0.25539567631050572, 1.708743389655834, 3.866531107879802, 5.0546291850056124,
        0.95562045482405073, -7.1654008209413885, -3.4698982315685206, 16.088712994391188,
        2.8542667062102477, -45.7086789412631, 28.899124452186719, 115.93361526636037,
        -237.67173049181665, -124.78405966087505, 1113.0145172794721, 239.24359154423946);
  }
}

template <class V>
FG_FORMULA constexpr V erf(V x) {
  const V a = at_most(simd::abs(x), V(Format<V>::single ? 4 : 6));
  const V z = a * a;
  const V tail = simd::fma(-simd::exp(-z), scaled_erfc(a), V(1));
  return with_sign_of(x, select(a < V(1), simd::fma(erf_centre(z), a, a), tail));
}

// The same beyond that fit, by Laplace's continued fraction, from its far end.
template <class V>
FG_FORMULA constexpr V scaled_erfc_tail(V x) {
  V above = x, below(1);
  for (int k = Format<V>::single ? 7 : 15; k > 0; --k) {
    const V next = simd::fma(x, above, V(0.5 * k) * below);
    below = above, above = next;
  }
  return V(std::numbers::inv_sqrtpi) * below / above;
}

// The square is taken in two parts, of which the larger is exact.
template <class V>
FG_FORMULA constexpr V erfc(V x) {
  const V a = at_most(simd::abs(x), V(Format<V>::single ? 11 : 28));
  const V rounder(Format<V>::rounder / 64);
  const V high = rounded_here(rounded_here(a + rounder) - rounder);
  const V scaled = select(a < V(Format<V>::single ? 4 : 6), scaled_erfc(a), scaled_erfc_tail(a));
  const V tail = rounded_here(scaled * simd::exp(rounded_here(high - a) * (high + a))) *
                 simd::exp(-(high * high));
  const V centre = simd::fma(-erf_centre(a * a), x, rounded_here(V(1) - x));
  return select(a < V(1), centre, select(x < V(0), V(2) - tail, tail));
}

}  // namespace fg::FG_SET::simd

#endif
