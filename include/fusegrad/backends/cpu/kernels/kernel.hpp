// What all kernels share.
#if defined(FG_KERNELS_KERNEL_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_KERNEL_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_KERNEL_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/shared_names.hpp"
#include "fusegrad/backends/cpu/lanes/simd.hpp"
#include "fusegrad/base/extremes.hpp"

namespace fg::FG_SET {

// Beside a copy for AVX2, the unit's own kernels serve only old processors. They then do without
// what is slow to compile.
#if FG_WIDENS && !FG_BUILT_FOR_AVX2 && !defined(FG_COPY) && !defined(FG_SRC)
inline constexpr bool is_fallback = true;
#else
inline constexpr bool is_fallback = false;
#endif

// The processor's rule for the kind of node that starts a kernel. A head is as in heads.hpp. A
// whole kernel has one or both of these:
//
//   run<Shape, operands...>   is compiled for its sizes.
//   run_any<T, Variant>       reads them from the tile, so all programs share it. `variant_of`
//                             chooses among its `variants`.
//
// A batch prefers the second. A program for one sample prefers the first, and inlines the second.
template <Kind Head>
struct KernelFor;

// Leads from the name of a shared kernel to its `run`.
template <class Name>
struct Shared;

template <Kind Head, class T, int Variant>
struct Shared<NodeKernel<Head, T, Variant>> {
  static constexpr Kernel run = KernelFor<Head>::template run_any<T, Variant>;
};

#if FG_LIBRARY_WIDENS && !defined(FG_SRC) && FG_LANE_BYTES == 64 && FG_HAS_AVX512VL
using SharedKernels = LibraryKernels<InstructionSet::avx512>;
#elif FG_LIBRARY_WIDENS && !defined(FG_SRC) && FG_LANE_BYTES == 32 && \
    (defined(FG_COPY) || FG_BUILT_FOR_AVX2)
using SharedKernels = LibraryKernels<InstructionSet::avx2>;
#elif defined(FG_COMPILED) && !defined(FG_SRC) && FG_LANE_BYTES == 16
using SharedKernels = LibraryKernels<InstructionSet::generic>;
#else
struct SharedKernels {
  template <class Name>
  static constexpr typename Name::Function* shared = Shared<Name>::run;
};
#endif

// A ValueSize as a type.
template <class T, int Samples, int Width>
struct Values {
  using Element = T;
  static constexpr int samples = Samples;
  static constexpr int width = Width;
  static constexpr ValueSize size{Samples, Width};
};

// Zeroes the unused lanes of a short tile. They may hold NaN, so they are masked bit by bit.
template <class T>
class LiveLanes {
 public:
  FG_INLINE explicit LiveLanes(int live) : mask_(window.bits + (CpuTuning::largest_tile - live)) {}

  FG_INLINE simd::Lanes<T> keep(simd::Lanes<T> value, std::ptrdiff_t sample) const {
    constexpr int lanes = simd::lane_count<T>;
    return simd::from_bits<simd::Lanes<T>>(simd::to_bits(value) &
                                           simd::load_raw<lanes, lanes>(mask_ + sample));
  }

 private:
  struct alignas(cache_line) Window {
    simd::Unsigned<T> bits[2 * CpuTuning::largest_tile];
  };
  static constexpr Window window = [] {
    Window ones_then_zeros{};
    for (int i = 0; i < CpuTuning::largest_tile; ++i)
      ones_then_zeros.bits[i] = ~simd::Unsigned<T>{0};
    return ones_then_zeros;
  }();

  const simd::Unsigned<T>* mask_;
};

}  // namespace fg::FG_SET

#endif
