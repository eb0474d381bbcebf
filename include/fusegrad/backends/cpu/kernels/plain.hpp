// One operation on plain values, a register at a time.
#if defined(FG_KERNELS_PLAIN_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_PLAIN_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_PLAIN_HPP
#endif

#include "fusegrad/backends/cpu/lanes/simd.hpp"

namespace fg::FG_SET {

// An array of width 1 is repeated.
template <int Used, class Array>
FG_INLINE auto read_register(const Array& array, int first) {
  if constexpr (Array::width == 1) {
    return simd::LanesOf<typename Array::value_type>(array.values[0]);
  } else {
    return simd::load_first<Used>(array.values + first);
  }
}

template <class Op, int Width, class T, class... Array>
FG_INLINE void compute_in_registers(T* result, const Array&... arrays) {
  simd::for_each_register<Width, T, 8>([&](int first, auto used) FG_INLINE_LAMBDA {
    constexpr int count = decltype(used)::value;
    simd::store_first<count>(result + first,
                             ops::value<Op>(read_register<count>(arrays, first)...));
  });
}

}  // namespace fg::FG_SET

#endif
