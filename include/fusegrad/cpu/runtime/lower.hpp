// Lowers a plan to the processor's kernels.
#pragma once

#include <array>
#include <utility>

#include "fusegrad/cpu/kernels/fused.hpp"
#include "fusegrad/cpu/kernels/indexed.hpp"
#include "fusegrad/cpu/kernels/noise.hpp"
#include "fusegrad/cpu/kernels/outer.hpp"
#include "fusegrad/cpu/kernels/rearrange.hpp"
#include "fusegrad/cpu/kernels/trajectory.hpp"
#include "fusegrad/cpu/kernels/transfer.hpp"
#include "fusegrad/cpu/runtime/executable.hpp"
#include "fusegrad/plan/verify.hpp"

namespace fg::detail::inline FG_ISA {

template <class Function>
using Passes = Planned<Function, FG_LANE_BYTES>;

struct OnLanes {
  template <class P, int Number, int At>
  using Memory =
      Values<ElementOf<P::code.instructions[At].type>,
             P::code.instructions[At].per_sample ? P::tile : 0, P::code.instructions[At].width>;

  template <class Op, class T, int Arity>
  using Operation = Op;
};

// The runner itself starts and ends a loop.
template <>
struct KernelFor<Kind::loop> {
  template <class S, class Operand>
  static constexpr Kernel run = nullptr;
};

template <>
struct KernelFor<Kind::end_loop> : KernelFor<Kind::loop> {};

static_assert(has_every_kernel<KernelFor>());

template <class S, class Positions, class First, class... Operands>
constexpr Kernel kernel_for(Body<Positions, First, Operands...> code) {
  if constexpr (is_fused(S::head)) {
    return FusedKernel<S, decltype(code)>::run;
  } else {
    return KernelFor<S::head>::template run<S, typename Operands::Memory...>;
  }
}

template <class P, int Number>
inline constexpr Kernel kernel_at = kernel_for<typename Spelled<OnLanes, P, Number>::S>(
    typename Spelled<OnLanes, P, Number>::Code{});

// A kernel with its addresses built in.
template <class P, int Number>
FG_INLINE void run_placed(const Tile& tile) {
  using K = Spelled<OnLanes, P, Number>;
  FusedKernel<typename K::S, typename K::Code>::run_inline(tile, P::code.addresses + K::code.first);
}

template <class P, int Number>
void placed_kernel(const Tile& tile, const Address* /*addresses*/) {
  run_placed<P, Number>(tile);
}

// Over a register or two, looking up the addresses would take longer than the work.
template <class P, int Number>
constexpr Kernel stage_kernel() {
  if constexpr (!P::batched && P::code.kernels[Number].head == Kind::map) {
    return placed_kernel<P, Number>;
  } else {
    return kernel_at<P, P::code.kernels[Number].same_as>;
  }
}

template <class Function>
struct Lowered {
  using P = Passes<Function>;

  template <int... Number>
  static constexpr auto list_stages(std::integer_sequence<int, Number...> /*kernels*/) {
    return std::array<Stage, sizeof...(Number)>{
        Stage{loops_of<P>[Number], stage_kernel<P, Number>(), P::code.kernels[Number].first}...};
  }

  template <int Number>
  static constexpr Collection collection() {
    constexpr SumSlot slot = P::sums.slots[Number];
    return {collect<ElementOf<slot.type>, slot.layout, slot.rows, slot.columns, slot.overwrites>,
            slot.target, slot.first * size_of(slot.type), slot.offset};
  }

  template <int... Number>
  static constexpr auto list_collections(std::integer_sequence<int, Number...> /*slots*/) {
    return std::array<Collection, sizeof...(Number) + 1>{collection<Number>()...};
  }

  static constexpr auto list_addresses() {
    std::array<Address, P::code.size> list;
    for (int i = 0; i < P::code.size; ++i) list[i] = P::code.addresses[i];
    return list;
  }

  struct Cleared {
    std::array<int, Function::spaces.targets + 1> targets{};
    std::size_t count = 0;
  };

  static constexpr Cleared list_cleared() {
    List<bool> overwritten(Function::spaces.targets);
    for (int i = 0; i < P::sums.count; ++i) {
      if (P::sums.slots[i].overwrites) overwritten[P::sums.slots[i].target] = true;
    }
    Cleared list;
    for (int target = 0; target < overwritten.size(); ++target) {
      if (!overwritten[target]) list.targets[list.count++] = target;
    }
    return list;
  }

  static constexpr auto stages = list_stages(std::make_integer_sequence<int, P::fusion.count>{});
  static constexpr auto addresses = list_addresses();
  static constexpr auto collections =
      list_collections(std::make_integer_sequence<int, P::sums.count>{});

  static constexpr Cleared cleared = list_cleared();

  static constexpr Executable executable{
      .stages = stages.data(),
      .addresses = addresses.data(),
      .collections = {collections.data(), collections.size() - 1},
      .cleared_targets = {cleared.targets.data(), cleared.count},
      .stage_count = P::fusion.count,
      .first_tile_stage = count_once(P::fusion),
      .spaces = Function::spaces,
      .loops = P::memory.loops,
      .tile = P::tile,
      .scratch_bytes = P::memory.scratch_bytes,
      .double_sum_bytes = P::sums.double_bytes,
      .sum_bytes = P::sums.bytes};
};

}  // namespace fg::detail::inline FG_ISA
