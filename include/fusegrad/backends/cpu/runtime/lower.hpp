// Lowers a plan to the processor's kernels.
#if defined(FG_RUNTIME_LOWER_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_RUNTIME_LOWER_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_RUNTIME_LOWER_HPP
#endif

#include <cstdint>
#include <utility>

#include "fusegrad/backends/cpu/kernels/external.hpp"
#include "fusegrad/backends/cpu/kernels/fused.hpp"
#include "fusegrad/backends/cpu/kernels/gram.hpp"
#include "fusegrad/backends/cpu/kernels/indexed.hpp"
#include "fusegrad/backends/cpu/kernels/linalg_kernels.hpp"
#include "fusegrad/backends/cpu/kernels/noise.hpp"
#include "fusegrad/backends/cpu/kernels/outer.hpp"
#include "fusegrad/backends/cpu/kernels/packed.hpp"
#include "fusegrad/backends/cpu/kernels/rearrange.hpp"
#include "fusegrad/backends/cpu/kernels/tile_mean.hpp"
#include "fusegrad/backends/cpu/kernels/trajectory.hpp"
#include "fusegrad/backends/cpu/kernels/transfer.hpp"
#include "fusegrad/backends/cpu/runtime/staging.hpp"
#include "fusegrad/compiler/plan/verify.hpp"

namespace fg::FG_SET {

template <class Function>
using Passes = Planned<Function, FG_LANE_BYTES>;

struct OnLanes {
  // Of what it loads, a kernel needs to know only whether it is wide.
  static constexpr int width_named(const Instruction& code) {
    return code.action == Action::load && code.width > 1 ? 2 : code.width;
  }

  template <class P, int Number, int At>
  using Memory = Values<ElementOf<entry_of<InstructionsOf<P>, At>.code.type>,
                        entry_of<InstructionsOf<P>, At>.code.per_sample ? P::tile : 0,
                        width_named(entry_of<InstructionsOf<P>, At>.code)>;

  template <class Op, class T, int Arity>
  using Operation = typename ops::Vectorized<Op>::type;
};

// The runner itself starts and ends a loop.
template <>
struct KernelFor<Kind::loop> {};

template <>
struct KernelFor<Kind::end_loop> {};

template <>
struct KernelFor<Kind::stop> {
  static constexpr int variants = 1;

  template <class T, int Variant>
  FG_INLINE static void run_any(const Tile& tile, const Address* addresses) {
    const T* const going = tile.at<T>(addresses[2]);
    for (int s = 0; s < (tile.sizes->operands[1].samples == 0 ? 1 : tile.live); ++s) {
      if (going[s] != 0) return;
    }
    LoopState& loop = *tile.at<LoopState>(addresses[1]);
    loop.count = loop.step + 1;
  }
};

static_assert(has_every_kernel<KernelFor>());

template <Kind Head>
concept Shareable = KernelFor<Head>::variants > 0;

template <int... Number>
constexpr std::uint64_t list_shareable(std::integer_sequence<int, Number...> /*kinds*/) {
  return ((std::uint64_t{Shareable<Kind{Number}>} << Number) | ...);
}

inline constexpr std::uint64_t shareable_kinds =
    list_shareable(std::make_integer_sequence<int, kind_count>{});

// A kernel that is compiled for its sizes.
template <class S, class Code>
struct OwnKernel;

template <class S, class Code>
  requires(is_fused(S::head))
struct OwnKernel<S, Code> : FusedKernel<S, Code> {};

template <class S, class Positions, class First, class... Operands>
  requires(!is_fused(S::head))
struct OwnKernel<S, Body<Positions, First, Operands...>> {
  static constexpr Sizes sizes{{S::samples, S::width},
                               S::node.payload().option,
                               static_cast<int>(S::node.payload().bits),
                               {Operands::Memory::size...}};

  FG_INLINE static void run(const Tile& tile, const Address* addresses) {
    using Rule = KernelFor<S::head>;
    if constexpr (requires {
                    Rule::template run<S, typename Operands::Memory...>(tile, addresses);
                  }) {
      Rule::template run<S, typename Operands::Memory...>(tile, addresses);
    } else {
      constexpr Type types[] = {type_of<typename Operands::Memory::Element>..., Type::f32};
      Tile sized = tile;
      sized.sizes = &sizes;
      Rule::template run_any<typename S::Element, variant_of(S::head, sizes, types[0])>(sized,
                                                                                        addresses);
    }
  }
};

template <class P, int Number>
using KernelAt = OwnKernel<typename KernelType<OnLanes, P, Number>::S,
                           typename KernelType<OnLanes, P, Number>::Code>;

// Not constexpr, or nvcc would copy the whole code for each kernel; see compiler/plan/entries.hpp.
template <class P>
FG_INLINE const Address* addresses_from(int instruction) {
  return P::code.addresses + instruction;
}

}  // namespace fg::FG_SET

#endif
