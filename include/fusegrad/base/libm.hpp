// The C library's mathematics by the compiler's names for it, since <cmath> is slow to compile.
#pragma once

#include "fusegrad/base/config.hpp"

#if defined(__CUDACC__)  // which has read it anyway, and has the GPU's functions under its names
#include <cmath>
#define FG_LIBM(name) using std::name;
#else
#define FG_LIBM(name)                                                    \
  template <class T, class... Same>                                      \
  FG_ALWAYS_INLINE constexpr T name(T x, Same... rest) {                 \
    static_assert(T(0.5) != 0, "fg: libm takes floating-point numbers"); \
    if constexpr (sizeof(T) == sizeof(float)) {                          \
      return __builtin_##name##f(x, rest...);                            \
    } else if constexpr (sizeof(T) == sizeof(double)) {                  \
      return __builtin_##name(x, rest...);                               \
    } else {                                                             \
      return __builtin_##name##l(x, rest...);                            \
    }                                                                    \
  }
#endif

// Each computes in the type of its first argument.
namespace fg::detail::libm {

FG_LIBM(sqrt)
FG_LIBM(pow)
FG_LIBM(log)
FG_LIBM(log1p)
FG_LIBM(sin)
FG_LIBM(cos)
FG_LIBM(tan)
FG_LIBM(atan)
FG_LIBM(floor)
FG_LIBM(fmod)

}  // namespace fg::detail::libm

#undef FG_LIBM
