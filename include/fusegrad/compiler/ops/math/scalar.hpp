// The interface of Lanes on one plain number, so that each formula is written once and also runs
// in constant expressions.
#ifndef FG_SIMD_SCALAR_HPP
#define FG_SIMD_SCALAR_HPP

#include <bit>
#include <cmath>
#include <concepts>
#include <limits>

#include "fusegrad/backends/cpu/lanes/lanes.hpp"

namespace fg::detail::FG_SET::simd {

template <class T>
concept Scalar = std::is_arithmetic_v<T>;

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
  return std::sqrt(x);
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
#if defined(__CUDA_ARCH__)  // A GPU's compiler never regroups.
  return x;
#else
  return std::is_constant_evaluated() ? x : pinned(x);
#endif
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
  static constexpr T least = (std::numeric_limits<T>::min)();
  static constexpr T most = (std::numeric_limits<T>::max)();
  // Adding this rounds to an integer, and leaves that integer in the low bits.
  static constexpr T rounder = single ? 0x1.8p23 : 0x1.8p52;
};
template <class T>
struct Format<Lanes<T>> : Format<T> {};

// Whether `fma` is sure to round once.
template <class V>
inline constexpr bool fuses = !Scalar<V> && backend::fuses;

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

}  // namespace fg::detail::FG_SET::simd

#endif
