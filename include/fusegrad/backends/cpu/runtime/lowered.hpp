// Builds the Executable of a function.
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

namespace fg::FG_SET {

template <class P, int Number>
void placed_kernel(const Tile& tile, const Address* /*addresses*/) {
  run_placed<P, Number>(tile);
}

// Over a register or two, looking up the addresses would take longer than the work.
template <class P, int Number>
constexpr Kernel stage_kernel() {
  constexpr KernelCode code = entry_of<KernelsOf<P>, Number>;
  if constexpr (P::direct && code.head == Kind::map) {
    return placed_kernel<P, Number>;
  } else {
    return kernel_at<P, code.same_as>;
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
    if constexpr (slot.layout == SumLayout::gram) {
      return {GramSums<slot.columns, P::batched>::collect, slot.target};
    } else {
      return {collect<ElementOf<slot.type>, slot.layout, slot.rows, slot.columns, slot.overwrites>,
              slot.target, slot.first * size_of(slot.type), slot.offset};
    }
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

  template <int Count = P::fusion.count>  // A template, so that an inlined program compiles none.
  static constexpr auto stages = list_stages(std::make_integer_sequence<int, Count>{});
  static constexpr auto addresses = list_addresses();
  static constexpr auto collections =
      list_collections(std::make_integer_sequence<int, P::sums.count>{});

  static constexpr Cleared cleared = list_cleared();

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
    Executable built{.collections = {collections.data(), collections.size() - 1},
                     .cleared_targets = {cleared.targets.data(), cleared.count},
                     .spaces = Function::spaces,
                     .loops = P::memory.loops,
                     .tile = P::batched ? P::tile : 1,
                     .double_sum_bytes = P::sums.double_bytes,
                     .sum_bytes = P::sums.bytes};
    built.least_chunk =
        P::batched ? least_chunk(effort_of(P::graph, FG_LANE_BYTES), P::sums.bytes, P::tile)
                   : most_samples<Function>;
    if constexpr (P::sums.slots[0].layout == SumLayout::gram) {  // It is then the only slot.
      built.end_chunk = GramSums<P::sums.slots[0].columns, P::batched>::empty_panel;
      built.most_chunks = CpuTuning::most_gram_chunks;
    }
    if constexpr (RoundsProducts<Function> && P::batched) {
      built.packers = packers<Function::packed.count>;
      built.packed_bytes = packed_bytes<Function>;
    }
    // Outside a loop, inlining would save less than the rest of the call takes.
    if constexpr (!P::direct && P::memory.loops > 0 && can_inline<Function> &&
                  P::memory.scratch_bytes <= CpuTuning::most_inlined_scratch_bytes) {
      built.inlined = Inlined<P>::run_tile;
    } else {
      built.stages = stages<>.data();
      built.addresses = addresses.data();
      built.stage_count = P::fusion.count;
      built.first_tile_stage = count_once(P::fusion);
      built.scratch_bytes = P::memory.scratch_bytes;
    }
    return built;
  }

  static constexpr Executable executable = build();
};

// The form in which a batch of a few samples runs. FG_TILES_ONLY saves the time that it takes to
// compile.
template <class Function>
using SinglyOf =
    Singly<Function, most_singly(effort_of(ArrangedForCpu<Function>::graph, FG_LANE_BYTES))>;

template <class Function>
inline constexpr bool may_run_singly =
#if defined(FG_TILES_ONLY)
    false;
#else
    Function::mode == Mode::batch && !IsUnfused<Function>;
#endif

}  // namespace fg::FG_SET

#endif
