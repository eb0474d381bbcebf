// Builds the Executable of a function, with fused kernels that are compiled for it.
#if defined(FG_RUNTIME_LOWERED_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_RUNTIME_LOWERED_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_RUNTIME_LOWERED_HPP
#endif

#include <array>
#include <utility>

#include "fusegrad/backends/cpu/kernels/collect.hpp"
#include "fusegrad/backends/cpu/runtime/executable.hpp"
#include "fusegrad/backends/cpu/runtime/inlined.hpp"
#include "fusegrad/backends/cpu/runtime/light_loop.hpp"
#include "fusegrad/backends/cpu/runtime/packing.hpp"

namespace fg::FG_SET {

// Over a register or two, looking up the addresses would take longer than the work.
template <class P, int Number>
void placed_kernel(const Tile& tile, const Address* /*addresses*/) {
  constexpr KernelCode code = entry_of<KernelsOf<P>, Number>;
  KernelAt<P, code.same_as>::run(tile, addresses_from<P>(code.first));
}

// Set has the shared kernels. The others are those of this instruction set.
template <class Set, class P, KernelName Name>
constexpr Kernel kernel_named() {
  using T = ElementOf<Name.type>;
  if constexpr (Name.own == none && Name.kind == Kind::map) {
    return Set::template shared<Interpreter<T>>;
  } else if constexpr (Name.own == none) {
    return Set::template shared<NodeKernel<Name.kind, T, Name.variant>>;
  } else if constexpr (Name.kind == Kind::loop) {
    return LightLoop<P, Name.own>::run;
  } else if constexpr (P::direct && Name.kind == Kind::map) {
    return placed_kernel<P, Name.own>;
  } else {
    return KernelAt<P, Name.own>::run;
  }
}

template <class Set, class P, const auto& Staged,
          class Numbers = std::make_integer_sequence<int, Staged.count>>
struct KernelTable;

template <class Set, class P, const auto& Staged, int... Number>
struct KernelTable<Set, P, Staged, std::integer_sequence<int, Number...>> {
  static constexpr Kernel kernels[] = {kernel_named<Set, P, entry_of<NamesOf<Staged>, Number>>()...,
                                       nullptr};
};

template <class Set, class P, Sharing How,
          class Numbers = std::make_integer_sequence<int, P::sums.count>>
struct Collections;

template <class Set, class P, Sharing How, int... Number>
struct Collections<Set, P, How, std::integer_sequence<int, Number...>> {
  template <SumSlot Slot>
  static constexpr Collector collector() {
    using T = ElementOf<Slot.type>;
    if constexpr (Slot.layout == SumLayout::gram) {
      return GramSums<Slot.columns, P::batched>::collect;
    } else if constexpr (Slot.layout == SumLayout::factored && How != Sharing::all) {
      return collect_factors<T, Slot.rows, Slot.columns, Slot.overwrites>;
    } else {
      return Set::template shared<CollectorKernel<T, Slot.layout>>;
    }
  }

  static constexpr Collection list[] = {
      {collector<P::sums.slots[Number]>(), P::sums.slots[Number]}..., {}};

  static constexpr void add_to(Executable& built) {
    built.collections = {list, sizeof...(Number)};
    if constexpr (P::sums.slots[0].layout == SumLayout::gram)  // It is then the only slot.
      built.end_chunk = GramSums<P::sums.slots[0].columns, P::batched>::empty_panel;
  }
};

template <class Function>
struct Lowered {
  using P = Passes<Function>;
  static constexpr Sharing sharing = P::batched ? Sharing::whole : Sharing::none;

  static constexpr const bool* inlined_kernels() {
    if constexpr (P::batched && P::memory.loops > 0 && !IsUnfused<Function>) {
      return light_loops_of<P>.data();
    } else {
      return nullptr;
    }
  }

  static constexpr auto staged = stage<P>({sharing, shareable_kinds, P::direct, inlined_kernels()});

  static constexpr auto list_addresses() {
    std::array<Address, P::code.size> list;
    for (int i = 0; i < P::code.size; ++i) list[i] = P::code.addresses[i];
    return list;
  }
  static constexpr auto addresses = list_addresses();

  template <int... Number>
  static constexpr auto list_packers(std::integer_sequence<int, Number...> /*matrices*/) {
    constexpr const auto& of = Function::packed.of;
    return std::array<Packer, sizeof...(Number)>{
        Packer{pack_matrix<of[Number].rows, of[Number].depth, of[Number].major>, of[Number].leaf,
               of[Number].first, of[Number].offset}...};
  }

  template <int Count>
  static constexpr auto packers = list_packers(std::make_integer_sequence<int, Count>{});

  static constexpr Executable build() {
    Executable built = outline<P>();
    Collections<SharedKernels, P, sharing>::add_to(built);
    if constexpr (RoundsProducts<Function> && P::batched) {
      built.packers = {packers<Function::packed.count>.data(), Function::packed.count};
      built.packed_bytes = packed_bytes<Function>;
      if (packed_bytes<Function> != 0) built.pack = pack_matrices<>;
    }
    if (has_only_light_loops(P::fusion, inlined_kernels()))
      built.most_chunks = min_of(built.most_chunks, CpuTuning::most_light_chunks);
    // Outside a loop, inlining would save less than the rest of a batch call takes.
    if constexpr ((P::direct ? !RoundsProducts<Function> : P::memory.loops > 0) &&
                  can_inline<Function> &&
                  P::memory.scratch_bytes <= CpuTuning::most_inlined_scratch_bytes) {
      built.inlined = Inlined<P>::run_tile;
      built.stage_count = built.first_tile_stage = built.scratch_bytes = 0;
    } else {
      built.stages = staged.stages;
      built.kernels = KernelTable<SharedKernels, P, staged>::kernels;
      built.addresses = addresses.data();
    }
    return built;
  }

  static constexpr Executable executable = build();
};

}  // namespace fg::FG_SET

#endif
