// atan2, and the inverse functions built on it.
#if defined(FG_MATH_INVERSE_TRIGONOMETRIC_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_MATH_INVERSE_TRIGONOMETRIC_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_MATH_INVERSE_TRIGONOMETRIC_HPP
#endif

#include <numbers>

#include "fusegrad/compiler/ops/math/scalar.hpp"

namespace fg::FG_SET::simd {

// atan(t) for 0 <= t <= 1, from a Chebyshev fit of (atan(t) / t - 1) / t^2.
template <class V>
FG_FORMULA constexpr V atan_reduced(V t) {
  const V z = t * t;
  if constexpr (Format<V>::single) {
    return simd::fma(
        polynomial(z, -0.333333317, 0.199997393, -0.142785687, 0.110337641, -0.0865688043,
                   0.0625016944, -0.035871539, 0.0135077714, -0.00238699732),
        t * z, t);
  } else {
    return simd::fma(
        polynomial(z, -0.33333333333333333, 0.19999999999999553, -0.14285714285648404,
                   0.11111111107234799, -0.090909089695574031, 0.076923053546786548,
                   -0.066666364357776927, 0.058820749563712946, -0.052612657357094544,
                   0.047520867735766561, -0.043081196553304713, 0.038726402140426325,
                   -0.033750132001619734, 0.027567942297344677, -0.020238706986393516,
                   0.012756172907694297, -0.0065756833441516986, 0.002622977891906089,
                   -0.00075184725269738215, 0.0001368724853148122, -1.1832505417555693e-5),
        t * z, t);
  }
}

template <class V>
FG_FORMULA constexpr V atan2(V y, V x) {
  const V rise = simd::abs(y);
  const V run = simd::abs(x);
  const auto steep = rise > run;
  // Two zeros and two infinities have no quotient.
  const V tie = select(run == V(0), V(0), V(1));
  const V small =
      atan_reduced(select(rise == run, tie, select(steep, run, rise) / select(steep, rise, run)));
  const V acute = rounded_here(select(steep, V(std::numbers::pi / 2) - small, small));
  return with_sign_of(y, select(with_sign_of(x, V(1)) < V(0), V(std::numbers::pi) - acute, acute));
}

// sqrt(1 - x^2), without cancellation near 1.
template <class V>
FG_FORMULA constexpr V other_leg(V x) {
  return simd::sqrt(rounded_here(V(1) - x) * rounded_here(V(1) + x));
}

}  // namespace fg::FG_SET::simd

#endif
