// sin, cos and tan.
#if defined(FG_MATH_TRIGONOMETRIC_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_MATH_TRIGONOMETRIC_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_MATH_TRIGONOMETRIC_HPP
#endif

#include <numbers>

#include "fusegrad/base/libm.hpp"
#include "fusegrad/compiler/ops/math/scalar.hpp"

namespace fg::FG_SET::simd {

// Beyond this, n * pi/2 below is no longer exact, and the C library takes over.
template <class V>
inline constexpr double trigonometric_limit = Format<V>::single ? 6000 : 1.5e6;

// An angle as whole quarter turns, which are in the low bits of `turns`, and a rest within pi/4.
template <class V>
struct QuarterTurns {
  V turns;
  V rest;
  V lost;  // to the rounding of the rest
};

// pi/2 is cut into parts so short that each product is exact. FMA allows fewer, longer ones, but
// then `lost` is wrong.
template <bool LongParts, class V>
FG_FORMULA constexpr QuarterTurns<V> quarter_turns(V x) {
  const V rounder(Format<V>::rounder);
  const V turns = rounded_here(simd::fma(x, V(2 / std::numbers::pi), rounder));
  const V n = rounded_here(turns - rounder);
  V lost(0);
  const auto subtract_part = [&](double part) FG_INLINE_LAMBDA {
    const V before = x;
    x = rounded_here(simd::fma(n, V(-part), x));
    lost = lost + rounded_here(simd::fma(n, V(-part), rounded_here(before - x)));
  };
  const auto subtract = [&](double first, auto... parts) FG_INLINE_LAMBDA {
    x = rounded_here(simd::fma(n, V(-first), x));  // exactly
    (subtract_part(parts), ...);
  };
  if constexpr (Format<V>::single && LongParts) {
    subtract(0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50);
  } else if constexpr (Format<V>::single) {
    subtract(0x1.922p+0, -0x1.2aep-18, -0x1.deap-31, 0x1.184p-44, 0x1.a62634p-58);
  } else {
    subtract(0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104);
  }
  return {turns, x, lost};
}

template <class V>
struct ReducedAngle {
  V turns;
  V sine;  // of the rest
  V cosine;

  // sin(angle + Quarters * pi/2)
  template <unsigned Quarters>
  FG_FORMULA constexpr V shifted_sin() const {
    using F = Format<V>;
    const auto quadrant = to_bits(turns) + Quarters;
    const auto use_cosine = -(quadrant & 1U);
    const auto sign = (quadrant << (8 * sizeof(typename F::Bits) - 2)) & F::sign;
    return from_bits<V>(((to_bits(cosine) & use_cosine) | (to_bits(sine) & ~use_cosine)) ^ sign);
  }
};

// sin and cos of one angle share this, where a kernel has both.
template <class V>
FG_FORMULA constexpr ReducedAngle<V> reduce_angle(V x) {
  using F = Format<V>;
  const auto [shifted, r, lost] = quarter_turns<HasFma<V>>(x);
  const V z = r * r;
  if constexpr (F::single) {  // Chebyshev fits
    const V odd = polynomial(z, -0.166666646, 0.0083327423, -0.000195866053);
    const V even = polynomial(z, 0.0416666646, -0.00138882971, 0.0000245466538);
    return {shifted, simd::fma(odd, r * z, r), simd::fma(even, z * z, polynomial(z, 1, -0.5))};
  }
  // Taylor series
  const V odd = polynomial(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                           1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000);
  const V cosine = polynomial(z, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800,
                              1. / 479001600, -1. / 87178291200, 1. / 20922789888000);
  return {shifted, simd::fma(odd, r * z, r), cosine};
}

// Huge angles go to the C library in double, which nvcc's --use_fast_math leaves exact.
template <class V>
FG_FORMULA constexpr V sin(V x) {
  const auto exact = []<class T>(T angle, T) { return static_cast<T>(libm::sin(double{angle})); };
  return patch(simd::abs(x) > V(trigonometric_limit<V>), reduce_angle(x).template shifted_sin<0>(),
               exact, x, x);
}

template <class V>
FG_FORMULA constexpr V cos(V x) {
  const auto exact = []<class T>(T angle, T) { return static_cast<T>(libm::cos(double{angle})); };
  return patch(simd::abs(x) > V(trigonometric_limit<V>), reduce_angle(x).template shifted_sin<1>(),
               exact, x, x);
}

template <class V>
FG_FORMULA constexpr V tan(V x) {
  const auto exact = []<class T>(T angle, T) { return static_cast<T>(libm::tan(double{angle})); };
  const auto [turns, r, lost] = quarter_turns<false>(x);
  const V z = r * r;
  const V odd =
      Format<V>::single
          ? polynomial(z, 0.33333334, 0.133332296, 0.0539947626, 0.0216187846, 0.00997035527,
                       0.00117222086, 0.00385090632)  // Chebyshev fits
          : polynomial(z, 0.33333333333333334, 0.1333333333333299, 0.05396825396866708,
                       0.021869488516558924, 0.0088632360153675078, 0.0035921208171326287,
                       0.0014559041902735998, 0.00058956688694421386, 0.00024126275474583146,
                       0.00008987843293214714, 0.000055807070730360436, -0.000011322049695514645,
                       0.000036799409136971447, -0.000018468216863701403, 8.5201265169592889e-6);
  // The slope doubles the error of the rest, so what that has lost is put back.
  const V small = r + rounded_here(simd::fma(odd, r * z, simd::fma(lost, z, lost)));
  const auto invert = -(to_bits(turns) & 1U);
  const V divisor = from_bits<V>((to_bits(-small) & invert) | (to_bits(V(1)) & ~invert));
  const V ratio = from_bits<V>((to_bits(V(1)) & invert) | (to_bits(small) & ~invert)) / divisor;
  return patch(simd::abs(x) > V(trigonometric_limit<V>), ratio, exact, x, x);
}

}  // namespace fg::FG_SET::simd

#endif
