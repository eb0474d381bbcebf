// Registers and their primitive operations, from the compiler's vector types.
#if defined(FG_LANES_PORTABLE_BACKEND_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_PORTABLE_BACKEND_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_PORTABLE_BACKEND_HPP
#endif

#include "fusegrad/backends/cpu/lanes/instructions.hpp"

#if !defined(FG_USES_XSIMD)

namespace fg::FG_SET::simd::backend {

#if FG_HAS_FMA && !defined(__clang__) && !defined(__CUDACC__) && !defined(FG_TEST_LANE_BYTES)
#define FG_FMA_BUILTINS
inline constexpr bool fuses = true;
#else
inline constexpr bool fuses = false;
#endif

template <class T>
using Register = Raw<T>;

template <class T>
FG_INLINE Raw<T> to_raw(Register<T> x) {
  return x;
}

template <class T>
FG_INLINE Register<T> from_raw(Raw<T> x) {
  return x;
}

template <class T>
FG_INLINE Register<T> broadcast(T x) {
  return x - Register<T>{};  // Unlike adding zero, this keeps the sign of -0.
}

template <class T>
FG_INLINE Register<T> fma(Register<T> a, Register<T> b, Register<T> c) {
  // Tuned for Zen, g++ declines to fuse a multiplication with an addition that a loop carries.
#if defined(FG_FMA_BUILTINS)
#if FG_LANE_BYTES == 64
  constexpr int current_rounding = 4;
  if constexpr (sizeof(T) == 4) {
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, current_rounding);
  } else {
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, current_rounding);
  }
#else
  if constexpr (sizeof(T) == 4) {
    return __builtin_ia32_vfmaddps256(a, b, c);
  } else {
    return __builtin_ia32_vfmaddpd256(a, b, c);
  }
#endif
#else
  return a * b + c;
#endif
}

template <class T>
FG_INLINE Register<T> sqrt(Register<T> x) {
  return sqrt_raw<T>(x);
}

template <class T, class Mask>
FG_INLINE bool any(Mask mask) {
#if defined(__SSE2__) && FG_LANE_BYTES == 16 && !defined(__CUDACC__)
  return __builtin_ia32_movmskps(reinterpret_cast<Raw<float>>(mask)) != 0;
#elif FG_REGISTER_BYTES >= 32 && FG_LANE_BYTES == 32 && !defined(__CUDACC__)
  return __builtin_ia32_movmskps256(reinterpret_cast<Raw<float>>(mask)) != 0;
#else
  std::uint64_t words[sizeof mask / 8];
  __builtin_memcpy(words, &mask, sizeof words);
  std::uint64_t bits = 0;
  FG_UNROLL
  for (const std::uint64_t word : words) bits |= word;
  return bits != 0;
#endif
}

template <class T, class Mask>
FG_INLINE bool all(Mask mask) {
  return !any<T>(~mask);
}

template <class T, class Mask>
FG_INLINE Register<T> select(Mask mask, Register<T> a, Register<T> b) {
  return mask ? a : b;
}

}  // namespace fg::FG_SET::simd::backend

#endif

#endif
