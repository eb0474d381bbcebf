// AVX-512 has instructions that take a float apart, put it together and look it up in a table. They
// spare exp, log and tanh a quarter to a third of their work. Its multiply-add can also take only
// the lower half of a register.
#if defined(FG_LANES_AVX512_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_AVX512_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_AVX512_HPP
#endif

#include <numbers>

#include "fusegrad/backends/cpu/lanes/formulas.hpp"

namespace fg::FG_SET::simd {

// clang would refuse the assembly of another processor even in a template.
#if FG_REGISTER_BYTES == 64 && !defined(FG_TEST_LANE_BYTES) && !defined(__CUDACC__)

// x * 2^n, which reaches both infinity and the subnormals.
template <class V>
FG_INLINE V native_scale(V x, V n) {
  decltype(x.raw()) y;
  asm("vscalefps {%2, %1, %0|%0, %1, %2}" : "=v"(y) : "v"(x.raw()), "v"(n.raw()));
  return V::from(y);
}

// Within an ulp of the root of a finite x, without the divider: Newton's step from an estimate.
template <class V>
FG_INLINE V native_sqrt(V x) {
  decltype(x.raw()) estimate;
  asm("vrsqrt14ps {%1, %0|%0, %1}" : "=v"(estimate) : "v"(x.raw()));
  const V inverse = at_most(V::from(estimate), V(0x1p100));  // finite at 0
  const V root = rounded_here(x * inverse);
  return simd::fma(simd::fma(-root, inverse, V(1)), V(0.5) * root, root);
}

// floor(log2(|x|))
template <class V>
FG_INLINE V exponent_of(V x) {
  decltype(x.raw()) y;
  asm("vgetexpps {%1, %0|%0, %1}" : "=v"(y) : "v"(x.raw()));
  return V::from(y);
}

// x over a power of two, in [3/4, 3/2). It is 1 for zero and infinity, and NaN for a negative x.
template <class V>
FG_INLINE V mantissa_of(V x) {
  decltype(x.raw()) y;
  asm("vgetmantps {%2, %1, %0|%0, %1, %2}" : "=v"(y) : "v"(x.raw()), "i"(0b1111));
  return V::from(y);
}

// x less the nearest multiple of 1/2. It is 0 for infinity.
template <class V>
FG_INLINE V beyond_halves(V x) {
  decltype(x.raw()) y;
  asm("vreduceps {%2, %1, %0|%0, %1, %2}" : "=v"(y) : "v"(x.raw()), "i"(0b1'1000));
  return V::from(y);
}

// The nearest count of halves, in the low bits. Like the above, it ignores the rounding mode.
template <class V>
FG_INLINE V count_halves(V x) {
  decltype(x.raw()) y;
  asm("vaddps {%{rn-sae%}, %2, %1, %0|%0, %1, %2, %{rn-sae%}}"
      : "=v"(y)
      : "v"(x.raw()), "v"(V(Format<V>::rounder / 2).raw()));
  return V::from(y);
}

// The entries that the low five bits of each lane name.
template <class V>
FG_INLINE V look_up(const float (&table)[32], V index) {
  using T = typename Format<V>::Element;
  auto y = index.raw();
  asm("vpermi2ps {%2, %1, %0|%0, %1, %2}"
      : "+v"(y)
      : "v"(load<T>(table).raw()), "v"(load<T>(table + 16).raw()));
  return V::from(y);
}

// Of 0, 1/2, 1, ... 10.
alignas(64) inline constexpr float tanh_of_halves[32] = {0,
                                                         0.462117157F,
                                                         0.761594156F,
                                                         0.905148254F,
                                                         0.96402758F,
                                                         0.986614298F,
                                                         0.995054754F,
                                                         0.998177898F,
                                                         0.9993293F,
                                                         0.999753211F,
                                                         0.999909204F,
                                                         0.999966597F,
                                                         0.999987712F,
                                                         0.999995479F,
                                                         0.999998337F,
                                                         0.999999388F,
                                                         0.999999775F,
                                                         0.999999917F,
                                                         0.99999997F,
                                                         1,
                                                         1};

// tanh(a + r) = (tanh(a) d + r) / (d + tanh(a) r), where d = r coth(r) is a minimax fit.
template <class V>
FG_INLINE V native_tanh(V x) {
  const V magnitude = simd::abs(x);
  const V r = beyond_halves(magnitude);
  const V known = look_up(tanh_of_halves, count_halves(at_most(magnitude, V(10))));
  const V d = polynomial(r * r, 1, 0.333329807, -0.0220393629);
  return with_sign_of(x, simd::fma(known, d, r) / simd::fma(known, r, d));
}

// As log_of_normal, with a fit for this range of mantissas. No case needs care of its own.
template <class V>
FG_INLINE V native_log(V x) {
  const V near_one = mantissa_of(x);
  const V f = rounded_here(near_one - V(1));
  const V s = f / (near_one + V(1));
  const V z = s * s;
  const V series = polynomial(z, 0.666669474, 0.399578213, 0.303606593);
  const V fraction = rounded_here(simd::fma(s, simd::fma(series, z, -f), f));
  return simd::fma(rounded_here(exponent_of(x) - exponent_of(near_one)), V(std::numbers::ln2),
                   fraction);
}

#endif

}  // namespace fg::FG_SET::simd

#endif
