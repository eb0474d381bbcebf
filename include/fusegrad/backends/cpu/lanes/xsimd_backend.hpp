// Registers and their primitive operations, from xsimd.
#if defined(FG_LANES_XSIMD_BACKEND_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_XSIMD_BACKEND_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_XSIMD_BACKEND_HPP
#endif

#include "fusegrad/backends/cpu/lanes/instructions.hpp"

#if defined(FG_USES_XSIMD)

// g++ 12 reports the deliberately undefined operands in its own AVX-512 headers.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>

namespace fg::FG_SET::simd::backend {

// Named outright: xsimd's default can be wider than FG_LANE_BYTES, as with SVE, or lack the
// processor's FMA, as with AVX-VNNI.
#if FG_LANE_BYTES == 64
using Architecture = xsimd::avx512dq;
#elif defined(__aarch64__)
using Architecture = xsimd::neon64;
#elif defined(__AVX2__)
using Architecture = xsimd::avx2;
#else
using Architecture = xsimd::default_arch;
#endif

#if defined(__aarch64__) || (defined(__AVX2__) && defined(__FMA__)) || FG_LANE_BYTES == 64
inline constexpr bool fuses = true;
#else
inline constexpr bool fuses = false;
#endif

template <class T>
using Register = xsimd::batch<T, Architecture>;

template <class T>
FG_INLINE Raw<T> to_raw(Register<T> x) {
  return reinterpret_cast<Raw<T>>(x.data);
}

template <class T>
FG_INLINE Register<T> from_raw(Raw<T> x) {
  return reinterpret_cast<typename Register<T>::register_type>(x);
}

template <class T>
FG_INLINE Register<T> broadcast(T x) {
  return Register<T>(x);
}

template <class T>
FG_INLINE Register<T> fma(Register<T> a, Register<T> b, Register<T> c) {
#if FG_LANE_BYTES == 64  // There, xsimd 8 multiplies and then adds.
  if constexpr (sizeof(T) == 4) {
    return _mm512_fmadd_ps(a.data, b.data, c.data);
  } else {
    return _mm512_fmadd_pd(a.data, b.data, c.data);
  }
#elif defined(__AVX2__) && defined(__FMA__)
  if constexpr (sizeof(T) == 4) {
    return _mm256_fmadd_ps(a.data, b.data, c.data);
  } else {
    return _mm256_fmadd_pd(a.data, b.data, c.data);
  }
#else
  return xsimd::fma(a, b, c);
#endif
}

template <class T>
FG_INLINE Register<T> sqrt(Register<T> x) {
  // With NEON, xsimd 8 refines an estimate, which is inexact and fails at infinity. With AVX-512,
  // g++ 12 warns of its own intrinsic wherever another header has declared that first.
#if defined(__aarch64__) || FG_LANE_BYTES == 64
  return from_raw<T>(sqrt_raw<T>(to_raw<T>(x)));
#else
  return xsimd::sqrt(x);
#endif
}

template <class T, class Mask>
FG_INLINE bool any(Mask mask) {
  return xsimd::any(mask);
}

template <class T, class Mask>
FG_INLINE bool all(Mask mask) {
  return xsimd::all(mask);
}

template <class T, class Mask>
FG_INLINE Register<T> select(Mask mask, Register<T> a, Register<T> b) {
  return xsimd::select(mask, a, b);
}

}  // namespace fg::FG_SET::simd::backend

#pragma GCC diagnostic pop
#endif

#endif
