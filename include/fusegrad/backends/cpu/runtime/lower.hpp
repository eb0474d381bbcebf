// Lowers a plan to the processor's kernels.
#if defined(FG_RUNTIME_LOWER_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_RUNTIME_LOWER_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_RUNTIME_LOWER_HPP
#endif

#include "fusegrad/backends/cpu/kernels/external.hpp"
#include "fusegrad/backends/cpu/kernels/fused.hpp"
#include "fusegrad/backends/cpu/kernels/gram.hpp"
#include "fusegrad/backends/cpu/kernels/indexed.hpp"
#include "fusegrad/backends/cpu/kernels/linalg_kernels.hpp"
#include "fusegrad/backends/cpu/kernels/noise.hpp"
#include "fusegrad/backends/cpu/kernels/outer.hpp"
#include "fusegrad/backends/cpu/kernels/packed.hpp"
#include "fusegrad/backends/cpu/kernels/rearrange.hpp"
#include "fusegrad/backends/cpu/kernels/trajectory.hpp"
#include "fusegrad/backends/cpu/kernels/transfer.hpp"
#include "fusegrad/backends/cpu/runtime/executable.hpp"
#include "fusegrad/compiler/plan/verify.hpp"

namespace fg::FG_SET {

template <class Function>
using Passes = Planned<Function, FG_LANE_BYTES>;

struct OnLanes {
  template <class P, int Number, int At>
  using Memory = Values<ElementOf<entry_of<InstructionsOf<P>, At>.code.type>,
                        entry_of<InstructionsOf<P>, At>.code.per_sample ? P::tile : 0,
                        entry_of<InstructionsOf<P>, At>.code.width>;

  template <class Op, class T, int Arity>
  using Operation = typename ops::Vectorized<Op>::type;
};

// The runner itself starts and ends a loop.
template <>
struct KernelFor<Kind::loop> {
  template <class S, class Operand>
  static constexpr Kernel run = nullptr;
};

template <>
struct KernelFor<Kind::end_loop> : KernelFor<Kind::loop> {};

template <>
struct KernelFor<Kind::stop> {
  template <class S, class Loop, class Going>
  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    const auto* going = tile.at<typename S::Element>(addresses[2]);
    for (int s = 0; s < (Going::samples == 0 ? 1 : tile.live); ++s) {
      if (going[s] != 0) return;
    }
    LoopState& loop = *tile.at<LoopState>(addresses[1]);
    loop.count = loop.step + 1;
  }
};

static_assert(has_every_kernel<KernelFor>());

template <class S, class Positions, class First, class... Operands>
constexpr Kernel kernel_for(Body<Positions, First, Operands...> code) {
  if constexpr (is_fused(S::head)) {
    return FusedKernel<S, decltype(code)>::run;
  } else {
    return KernelFor<S::head>::template run<S, typename Operands::Memory...>;
  }
}

template <class S, class Positions, class First, class... Operands>
FG_INLINE void run_here(Body<Positions, First, Operands...> code, const Tile& tile,
                        const Address* addresses) {
  if constexpr (is_fused(S::head)) {
    FusedKernel<S, decltype(code)>::run_inline(tile, addresses);
  } else {
    KernelFor<S::head>::template run<S, typename Operands::Memory...>(tile, addresses);
  }
}

template <class P, int Number>
inline constexpr Kernel kernel_at = kernel_for<typename KernelType<OnLanes, P, Number>::S>(
    typename KernelType<OnLanes, P, Number>::Code{});

// Not constexpr, or nvcc would copy the whole code for each kernel; see compiler/plan/entries.hpp.
template <class P>
FG_INLINE const Address* addresses_from(int instruction) {
  return P::code.addresses + instruction;
}

// A kernel with its addresses built in.
template <class P, int Number>
FG_INLINE void run_placed(const Tile& tile) {
  using K = KernelType<OnLanes, P, Number>;
  run_here<typename K::S>(typename K::Code{}, tile, addresses_from<P>(K::code.first));
}

}  // namespace fg::FG_SET

#endif
