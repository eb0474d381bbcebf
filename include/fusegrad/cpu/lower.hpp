// Lowers a graph to kernels. Each pass is a constant expression of its own.
#pragma once

#include <array>
#include <utility>

#include "fusegrad/cpu/executable.hpp"
#include "fusegrad/cpu/fused.hpp"
#include "fusegrad/cpu/indexed.hpp"
#include "fusegrad/cpu/noise.hpp"
#include "fusegrad/cpu/outer.hpp"
#include "fusegrad/cpu/rearrange.hpp"
#include "fusegrad/cpu/trajectory.hpp"
#include "fusegrad/cpu/transfer.hpp"
#include "fusegrad/graph/arrange.hpp"
#include "fusegrad/graph/verify.hpp"

namespace fg::detail::inline FG_ISA {

// Four registers of samples, or two where a tape competes with the weights for the cache.
constexpr int tile_for(Nodes graph) {
  bool has_floats = false;
  bool has_tape = false;
  for (int id = 0; id < graph.size; ++id) {
    has_floats = has_floats || graph.at[id].type == Type::f32;
    has_tape = has_tape || graph.at[id].is_reversed_loop();
  }
  return (has_tape ? 2 : 4) * (has_floats ? simd::lane_count<float> : simd::lane_count<double>);
}

template <class Function>
inline constexpr int fusion_limit = most_fused;
template <class Function>
  requires(Function::fusion_limit > 0)
inline constexpr int fusion_limit<Function> = Function::fusion_limit;

// The passes that every back end shares. Function supplies `graph`, `mode`, `spaces` and
// `target_widths`, and may set `fusion_limit`.
template <class Function>
struct Arranged {
  struct ArrangePass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      const Arrangement arranged(Function::graph, Function::mode);
      return freeze<Capacity>(arranged);
    }
  };

  static constexpr const auto& graph = Frozen<ArrangePass, Function::graph.size + 4>::graph;
  static constexpr int size = graph.size;
  static constexpr auto fusion = fuse<size>(graph, fusion_limit<Function>);
};

template <class Function>
struct Passes : Arranged<Function> {
  using Arranged<Function>::graph;
  using Arranged<Function>::size;
  using Arranged<Function>::fusion;
  static constexpr Mode mode = Function::mode;
  static constexpr bool batched = mode == Mode::batch;
  static constexpr int tile = batched ? tile_for(graph) : 0;
  static constexpr int pitch = tile;
  static constexpr Spaces spaces = Function::spaces;
  static constexpr auto memory = allocate<size>(graph, fusion, spaces, tile);
  static constexpr auto sums = lay_out_sums<size>({graph.nodes, batched ? size : 0},
                                                  Function::target_widths.data(), FG_LANE_BYTES);
  static constexpr auto code = emit<fusion.count, most_instructions(graph)>(
      graph, fusion, memory.of, {spaces, sums.slots, sums.slot_of, !batched});
};

template <class P, int Position>
constexpr auto spell_instruction() {
  constexpr Instruction code = P::code.instructions[Position];
  if constexpr (code.action == Action::literal) {
    return Literal<code.bits>{};
  } else if constexpr (code.action == Action::compute) {
    return Compute<OperationOf<code.bits>, code.in[0], code.in[1], code.in[2]>{};
  } else if constexpr (code.action == Action::store || code.action == Action::accumulate) {
    return Write<code.action, code.in[0]>{};
  } else {
    return Access<code.action, ElementOf<code.type>, code.per_sample ? P::tile : 0, code.width>{};
  }
}

template <class P, int First, int... I>
auto spell_body(std::integer_sequence<int, I...> positions)
    -> Body<decltype(positions), decltype(spell_instruction<P, First + I>())...>;

template <class P, int Number>
struct Spelled {
  static constexpr KernelCode code = P::code.kernels[Number];
  using S = Shape<code.head, ElementOf<code.type>, code.per_sample ? P::tile : 0, code.width,
                  code.attribute, code.columns>;
  using Code = decltype(spell_body<P, code.first>(std::make_integer_sequence<int, code.count>{}));
};

template <class S, class Positions, class First, class... Operands>
constexpr Kernel kernel_for(Body<Positions, First, Operands...> code) {
  if constexpr (S::head == Kind::map || is_head(S::head)) {
    return FusedKernel<S, decltype(code)>::run;
  } else if constexpr (S::head == Kind::accumulate_outer) {
    return outer_kernel<S, Operands...>;
  } else if constexpr (S::head == Kind::row) {
    return row_kernel<S>;
  } else if constexpr (S::head == Kind::series_row) {
    return series_row_kernel<S, std::tuple_element_t<0, std::tuple<Operands...>>>;
  } else if constexpr (S::head == Kind::output_row) {
    return output_row_kernel<S>;
  } else if constexpr (S::head == Kind::noise) {
    return noise_kernel<S>;
  } else if constexpr (S::head == Kind::convert) {
    return convert_kernel<S, Operands...>;
  } else if constexpr (S::head == Kind::gather) {
    return gather_kernel<S, Operands...>;
  } else if constexpr (S::head == Kind::scatter) {
    return scatter_kernel<S, Operands...>;
  } else if constexpr (S::head == Kind::accumulate_at) {
    return accumulate_at_kernel<S, Operands...>;
  } else if constexpr (S::head == Kind::identity) {
    return identity_kernel<S>;
  } else if constexpr (S::head == Kind::transpose) {
    return transpose_kernel<S>;
  } else if constexpr (S::head == Kind::cumulate) {
    return cumulate_kernel<S>;
  } else if constexpr (S::head == Kind::record) {
    return record_kernel<S, Operands...>;
  } else if constexpr (S::head == Kind::output_length) {
    return output_length_kernel<S>;
  } else if constexpr (S::head == Kind::output_step) {
    return output_step_kernel<S, Operands...>;
  } else {
    return nullptr;  // the start or the end of a loop
  }
}

template <class P, int Number>
inline constexpr Kernel kernel_at =
    kernel_for<typename Spelled<P, Number>::S>(typename Spelled<P, Number>::Code{});

// A kernel with its addresses built in.
template <class P, int Number>
FG_INLINE void run_placed(const Tile& tile) {
  using K = Spelled<P, Number>;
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

constexpr void describe_loops(Nodes graph, FusionView fusion, const Placement* places,
                              Stage* stages) {
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].kind != Kind::end_loop) continue;
    const int loop = graph.at[id].in[0];
    Stage& stage = stages[fusion.group_of[loop]];
    stage.body_end = fusion.group_of[id];
    stage.reversed = graph.at[loop].is_reversed_loop();
    const int forward = stage.reversed ? graph.at[loop].in[0] : loop;
    if (stage.reversed) stages[fusion.group_of[forward]].has_reversal = true;
    stage.loop_number = places[forward].loop_number;
    stage.frame_bytes = places[forward].frame_bytes;
    stage.keeps_earlier_runs = places[forward].address.space != Spaces::scratch;
    if (stage.keeps_earlier_runs && graph.at[graph.at[forward].in[0]].scope == none)
      stage.repeated_by = fusion.group_of[graph.at[forward].scope];
  }
}

constexpr int count_once(FusionView fusion) {
  int count = 0;
  while (count < fusion.count && fusion.groups[count].level == Level::once) ++count;
  return count;
}

template <class Function>
struct Lowered {
  using P = Passes<Function>;

  template <int... Number>
  static constexpr auto list_stages(std::integer_sequence<int, Number...> /*kernels*/) {
    std::array<Stage, sizeof...(Number)> list{
        Stage{stage_kernel<P, Number>(), P::code.kernels[Number].first}...};
    describe_loops(P::graph, P::fusion, P::memory.of, list.data());
    return list;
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
