// Single instructions that neither back end reaches reliably.
#if defined(FG_LANES_INSTRUCTIONS_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_INSTRUCTIONS_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_INSTRUCTIONS_HPP
#endif

#include "fusegrad/backends/cpu/lanes/raw.hpp"

namespace fg::FG_SET::simd {

// Vector types have no square root, and a loop over std::sqrt stays scalar for the sake of errno.
template <class T>
FG_INLINE Raw<T> sqrt_raw(Raw<T> x) {
#if defined(FG_GENERIC_TARGET) || defined(FG_TEST_LANE_BYTES)
  for (int i = 0; i < lanes_per_register<T>; ++i) x[i] = static_cast<T>(__builtin_sqrt(x[i]));
#elif FG_REGISTER_BYTES > 16
  if constexpr (sizeof(T) == 4) asm("vsqrtps %0, %0" : "+v"(x));
  if constexpr (sizeof(T) == 8) asm("vsqrtpd %0, %0" : "+v"(x));
#elif defined(__SSE2__)
  if constexpr (sizeof(T) == 4) asm("sqrtps %0, %0" : "+x"(x));
  if constexpr (sizeof(T) == 8) asm("sqrtpd %0, %0" : "+x"(x));
#else
  if constexpr (sizeof(T) == 4) asm("fsqrt %0.4s, %0.4s" : "+w"(x));
  if constexpr (sizeof(T) == 8) asm("fsqrt %0.2d, %0.2d" : "+w"(x));
#endif
  return x;
}

// x86's max and min give their second operand for NaN. g++ finds them only while the limit is not
// a known constant, and never for AVX-512.
template <class T>
FG_INLINE Raw<T> at_least_raw(Raw<T> x, Raw<T> limit) {
#if FG_REGISTER_BYTES == 64 && !defined(__clang__) && !defined(FG_TEST_LANE_BYTES)
  Raw<T> y;
  if constexpr (sizeof(T) == 4)
    asm("vmaxps {%2, %1, %0|%0, %1, %2}" : "=v"(y) : "v"(limit), "v"(x));
  if constexpr (sizeof(T) == 8)
    asm("vmaxpd {%2, %1, %0|%0, %1, %2}" : "=v"(y) : "v"(limit), "v"(x));
  return y;
#else
  limit = pinned(limit);
  return x < limit ? limit : x;
#endif
}

template <class T>
FG_INLINE Raw<T> at_most_raw(Raw<T> x, Raw<T> limit) {
#if FG_REGISTER_BYTES == 64 && !defined(__clang__) && !defined(FG_TEST_LANE_BYTES)
  Raw<T> y;
  if constexpr (sizeof(T) == 4)
    asm("vminps {%2, %1, %0|%0, %1, %2}" : "=v"(y) : "v"(limit), "v"(x));
  if constexpr (sizeof(T) == 8)
    asm("vminpd {%2, %1, %0|%0, %1, %2}" : "=v"(y) : "v"(limit), "v"(x));
  return y;
#else
  limit = pinned(limit);
  return limit < x ? limit : x;
#endif
}

}  // namespace fg::FG_SET::simd

#endif
