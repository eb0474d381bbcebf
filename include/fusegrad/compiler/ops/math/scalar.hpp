// The primitives of all formulas, on one plain number. The processor has the same ones for its
// lanes, so each formula is written once, and also runs in constant expressions and on a GPU.
#if defined(FG_MATH_SCALAR_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_MATH_SCALAR_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_MATH_SCALAR_HPP
#endif

#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "fusegrad/base/config.hpp"
#include "fusegrad/base/libm.hpp"

namespace fg::FG_SET::simd {

template <class T>
concept Scalar = std::is_arithmetic_v<T>;

// Whether `fma` is sure to round once.
template <class V>
concept HasFma = V::has_fma;

// Whether the processor has its own native_scale, native_tanh, native_log and native_sqrt for V.
template <class V>
concept HasNativeMath = V::has_native_math;

template <class T>
using Unsigned = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

template <Scalar T>
FG_FORMULA constexpr T select(bool mask, T a, T b) {
  return mask ? a : b;
}

template <Scalar T>
FG_FORMULA constexpr T fma(T a, T b, T c) {
  return a * b + c;
}

template <std::floating_point T>
FG_FORMULA constexpr T sqrt(T x) {
  return libm::sqrt(x);
}

template <Scalar T>
FG_FORMULA constexpr T zero_unless(T gate, T x) {
  return gate != 0 ? x : 0;
}

template <Scalar T>
FG_FORMULA constexpr T at_least(T x, T limit) {
  return x < limit ? limit : x;
}

template <Scalar T>
FG_FORMULA constexpr T at_most(T x, T limit) {
  return limit < x ? limit : x;
}

template <std::floating_point T>
FG_FORMULA constexpr Unsigned<T> to_bits(T x) {
  return __builtin_bit_cast(Unsigned<T>, x);
}

template <std::floating_point T>
FG_FORMULA constexpr T from_bits(Unsigned<T> bits) {
  return __builtin_bit_cast(T, bits);
}

template <std::floating_point T>
FG_FORMULA constexpr T rounded_here(T x) {
#if !defined(__CUDA_ARCH__)  // A GPU's compiler never regroups.
  if (!std::is_constant_evaluated()) FG_PIN(x);
#endif
  return x;
}

template <Scalar T>
FG_FORMULA constexpr bool any(bool mask, T /*x*/) {
  return mask;
}

template <Scalar T>
FG_FORMULA constexpr bool all(bool mask, T /*x*/) {
  return mask;
}

template <std::floating_point T, class Exact>
FG_FORMULA constexpr T patch(bool wanted, T result, Exact exact, T a, T b) {
  return wanted ? exact(a, b) : result;
}

// What formulas need to know of a lane type's floating-point format.
template <class T>
struct Format {
  using Element = T;
  using Bits = Unsigned<T>;
  static constexpr bool single = sizeof(T) == 4;
  static constexpr int mantissa_bits = single ? 23 : 52;
  static constexpr Bits bias = single ? 127 : 1023;
  static constexpr Bits sign = Bits{1} << (8 * sizeof(T) - 1);
  static constexpr Bits exponent = (2 * bias + 1) << mantissa_bits;
  static constexpr T infinity = std::bit_cast<T>(exponent);
  static constexpr T nan = std::numeric_limits<T>::quiet_NaN();
  static constexpr T epsilon = std::numeric_limits<T>::epsilon();
  static constexpr T least = (std::numeric_limits<T>::min)();
  static constexpr T most = (std::numeric_limits<T>::max)();
  // Adding this rounds to an integer, and leaves that integer in the low bits.
  static constexpr T rounder = single ? 0x1.8p23 : 0x1.8p52;
};
template <template <class> class Lanes, class T>
struct Format<Lanes<T>> : Format<T> {};

template <class V>
FG_FORMULA constexpr V abs(V x) {
  if constexpr (std::integral<V>) {
    return x < 0 ? -x : x;
  } else if constexpr (std::is_same_v<V, float>) {  // Its bits would pass through another register.
    return __builtin_fabsf(x);
  } else if constexpr (std::is_same_v<V, double>) {
    return __builtin_fabs(x);
  } else {
    return from_bits<V>(to_bits(x) & ~Format<V>::sign);
  }
}

#if defined(__CUDA_ARCH__)
__device__ inline float reciprocal_estimate(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
#endif

// a / b, for a finite a and a b from 1/2 to 2^64. A GPU's own division branches for other cases,
// which keeps it from overlapping a thread's samples.
template <class V>
FG_FORMULA constexpr V moderate_quotient(V a, V b) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<V, float>) {
    if (!__builtin_is_constant_evaluated()) {
      const float inverse = reciprocal_estimate(b), estimate = a * inverse;
      return fmaf(fmaf(-b, estimate, a), inverse, estimate);
    }
  }
#endif
  return a / b;
}

// For a magnitude whose sign bit is clear, or a NaN.
template <class V>
FG_FORMULA constexpr V with_sign_of(V source, V magnitude) {
  return from_bits<V>(to_bits(magnitude) | (to_bits(source) & Format<V>::sign));
}

// c0 + c1 x + c2 x^2 + ...
template <class V, class... Higher>
FG_FORMULA constexpr V polynomial(V x, double c0, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return V(c0);
  } else {
    return simd::fma(polynomial(x, higher...), x, V(c0));
  }
}

}  // namespace fg::FG_SET::simd

#endif
