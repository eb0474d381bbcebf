// What all kernels share.
#if defined(FG_KERNELS_KERNEL_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_KERNEL_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_KERNEL_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/tile.hpp"
#include "fusegrad/backends/cpu/lanes/simd.hpp"

namespace fg::FG_SET {

// The lanes that a short tile computes: whole registers. What lies beyond them is arbitrary, and
// may be moved or masked but never checked.
constexpr int span_of(int live) { return round_up(live, simd::lane_count<float>); }

// The processor's rule for the kind of node that starts a kernel. One that is a whole kernel has
// `run<Shape, operands...>`. A head has `per_sample` and `shared`, as in heads.hpp.
template <Kind Head>
struct KernelFor;

// A value in memory, as [element][sample]. Samples is 0 for one that all samples share.
template <class T, int Samples, int Width>
struct Values {
  using Element = T;
  static constexpr int samples = Samples;
  static constexpr int width = Width;

  // For kernels that go element by element.
  static constexpr std::ptrdiff_t offset(std::ptrdiff_t element, int sample) {
    return Samples == 0 ? element : element * Samples + sample;
  }
};

// Zeroes the unused lanes of a short tile. They may hold NaN, so they are masked bit by bit.
template <class T, int Samples>
class LiveLanes {
 public:
  FG_INLINE explicit LiveLanes(int live) : mask_(window.bits + (Samples - live)) {}

  FG_INLINE simd::Lanes<T> keep(simd::Lanes<T> value, int sample) const {
    constexpr int lanes = simd::lane_count<T>;
    return simd::from_bits<simd::Lanes<T>>(simd::to_bits(value) &
                                           simd::load_raw<lanes, lanes>(mask_ + sample));
  }

 private:
  struct alignas(cache_line) Window {
    simd::Unsigned<T> bits[2 * Samples];
  };
  static constexpr Window window = [] {
    Window ones_then_zeros{};
    for (int i = 0; i < Samples; ++i) ones_then_zeros.bits[i] = ~simd::Unsigned<T>{0};
    return ones_then_zeros;
  }();

  const simd::Unsigned<T>* mask_;
};

}  // namespace fg::FG_SET

#endif
