// Powers of lanes.
#if defined(FG_LANES_POWER_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_POWER_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_POWER_HPP
#endif

#include <utility>

#include "fusegrad/backends/cpu/lanes/formulas.hpp"
#include "fusegrad/base/libm.hpp"

namespace fg::FG_SET::simd {

// exp(exponent * log(base)) magnifies the error of log, so floats compute it in double. Doubles
// have no wider type, and use the C library.
template <class T>
FG_INLINE Lanes<T> pow(Lanes<T> base, Lanes<T> exponent) {
  using V = Lanes<T>;
  const auto exact = [](T a, T b) { return libm::pow(a, b); };
  // A square and its slope are common, and an array's exponent is known only at run time.
  if (!any(select(exponent == V(1), V(0), select(exponent == V(2), V(0), V(1))) > V(0), base)) {
    return select(exponent == V(1), base, base * base);
  }
  if constexpr (Format<T>::single) {
    constexpr int half = lanes_per_register<double>;
    const auto part = [&]<int From>(Int<From>) FG_INLINE_LAMBDA {
      const auto widen = [](V x) FG_INLINE_LAMBDA {
        const auto narrow = half_of<From>(x.raw(), std::make_integer_sequence<int, half>{});
        return Lanes<double>::from(__builtin_convertvector(narrow, Raw<double>));
      };
      const auto wide = simd::exp(widen(exponent) * simd::log(widen(base)));
      return __builtin_convertvector(wide.raw(), Raw<T, half>);
    };
    const V result = V::from(join_halves(part(Int<0>{}), part(Int<half>{}),
                                         std::make_integer_sequence<int, 2 * half>{}));
    // Negative bases and the limiting cases all come out as NaN.
    const V is_number = select(result == result, V(1), V(0));
    return patch(select(base > V(0), is_number, V(0)) == V(0), result, exact, base, exponent);
  } else {
    return patch_lanes<T, decltype(exact)>(V(1), base, base, exponent);
  }
}

}  // namespace fg::FG_SET::simd

#endif
