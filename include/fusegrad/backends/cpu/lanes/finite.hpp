// Checks that the numbers of an array are finite, or small.
#if defined(FG_LANES_FINITE_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_FINITE_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_FINITE_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/lanes/simd.hpp"

namespace fg::FG_SET {

// Whether all magnitudes are below 2^power. It reads the bits, because -ffast-math lets the
// compiler assume that no value is NaN or infinite.
template <class T>
[[gnu::noinline]] bool all_below(int power, const T* values, std::size_t length) {
  using Bits = simd::Unsigned<T>;
  using F = simd::Format<T>;
  constexpr int lanes = simd::lane_count<T>;
  // Added to an exponent at the limit or above, this carries into the sign bit.
  const Bits to_sign = F::sign - (static_cast<Bits>(F::bias + power) << F::mantissa_bits);
  const auto overflow = [&](auto bits) FG_INLINE_LAMBDA { return (bits & F::exponent) + to_sign; };
  simd::Raw<Bits> seen{};
  const auto see = [&](auto numbers)
                       FG_INLINE_LAMBDA { seen |= overflow(simd::pinned(simd::to_bits(numbers))); };
  if (length >= lanes) {
    for (std::size_t at = 0; at + lanes < length; at += lanes) see(simd::load(values + at));
    see(simd::load(values + length - lanes));
  } else {
    for (std::size_t at = 0; at < length; ++at) see(simd::load_first<1>(values + at));
  }
  Bits any = 0;
  for (int lane = 0; lane < lanes; ++lane) any |= seen[lane];
  return (any & F::sign) == 0;
}

// True only if all magnitudes are below 2^power, and false for some arrays where they just are. A
// sum of squares takes a third of the instructions of `all_below`.
template <class T>
bool are_small(int power, const T* values, std::size_t length) {
  using V = simd::Lanes<T>;
  constexpr std::size_t lanes = simd::lane_count<T>, chains = 8;
  const std::size_t whole = length - length % (chains * lanes);
  if (whole == 0) return all_below(power, values, length);
  V sums[chains];
  FG_UNROLL
  for (V& sum : sums) sum = V(0);
  for (std::size_t at = 0; at < whole; at += chains * lanes) {
    FG_UNROLL
    for (std::size_t i = 0; i < chains; ++i) {
      const V x = simd::in_register(simd::load(values + at + i * lanes));
      sums[i] = simd::fma(x, x, sums[i]);
    }
  }
  T totals[lanes];
  simd::store(totals,
              sums[0] + sums[1] + (sums[2] + sums[3]) + (sums[4] + sums[5] + (sums[6] + sums[7])));
  return all_below(2 * power, totals, lanes) &&
         (whole == length || all_below(power, values + whole, length - whole));
}

template <class T>
bool all_finite(const T* values, std::size_t length) {
  return all_below(simd::Format<T>::bias + 1, values, length);
}

}  // namespace fg::FG_SET

#endif
