// The sum or the maximum of one sample's elements.
#if defined(FG_KERNELS_REDUCE_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_REDUCE_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_REDUCE_HPP
#endif

#include <type_traits>

#include "fusegrad/backends/cpu/lanes/simd.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"
#include "fusegrad/compiler/graph/node.hpp"

namespace fg::FG_SET {

template <Kind Reduction>
  requires(Reduction == Kind::sum || Reduction == Kind::maximum)
using Combine = std::conditional_t<Reduction == Kind::sum, ops::Add, ops::Max>;

template <Kind Reduction, int Count, class T>
FG_INLINE T reduce_elements(const T* x) {
  constexpr int lanes = simd::lane_count<T>;
  if constexpr (Reduction == Kind::sum) {
    simd::LanesOf<T> sum(0);
    simd::for_each_register<Count, T>(
        [&](int at, auto used) FG_INLINE_LAMBDA { sum = sum + simd::load_first<used()>(x + at); });
    return simd::sum_lanes(sum);
  } else if constexpr (lanes > 1 && Count > lanes) {
    auto most = simd::load(x + Count - lanes);  // An overlap does no harm.
    for (int at = 0; at + lanes < Count; at += lanes)
      most = ops::value<ops::Max>(most, simd::load(x + at));
    T each[lanes];
    simd::store(each, most);
    return reduce_elements<Reduction, lanes>(each);
  } else if constexpr (Count > 1) {
    return ops::Max::value(reduce_elements<Reduction, Count / 2>(x),
                           reduce_elements<Reduction, Count - Count / 2>(x + Count / 2));
  } else {
    return *x;
  }
}

}  // namespace fg::FG_SET

#endif
