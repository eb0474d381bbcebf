// Plans a program's memory and code for a processor with registers of a given size.
#pragma once

#include "fusegrad/backends/cpu/effort.hpp"
#include "fusegrad/backends/cpu/sums.hpp"
#include "fusegrad/backends/cpu/tile_means.hpp"
#include "fusegrad/compiler/plan/rounded.hpp"

namespace fg::detail {

// A batch of at most Most samples, which run one after another.
template <class Function, int Most>
struct Singly : Function {
  static constexpr Mode mode = Mode::singly;
};

template <class Function>
inline constexpr int most_samples = 0;
template <class Function, int Most>
inline constexpr int most_samples<Singly<Function, Most>> = Most;

// The interpreter needs a long tile more than it needs a tape in the cache.
constexpr int tile_for(Nodes graph, int register_bytes, bool is_interpreted) {
  bool has_floats = false;
  bool has_tape = false;
  int step_width = 0;
  for (int id = 0; id < graph.size; ++id) {
    const Node& node = graph.at[id];
    has_floats = has_floats || node.type == Type::f32;
    has_tape = has_tape || (node.is_reversed_loop() && node.level != Level::once);
    if (node.scope != none && node.level == Level::per_sample) step_width += node.width;
  }
  const bool is_long = has_tape && !is_interpreted && step_width > CpuTuning::most_narrow_step;
  const int registers = is_long ? CpuTuning::tile_registers_with_tape : CpuTuning::tile_registers;
  return registers * register_bytes / size_of(has_floats ? Type::f32 : Type::f64);
}

// All instruction sets share this much.
template <class Function>
using ArrangedForCpu =
    Arranged<std::conditional_t<gains_by_tile_means<Function>(), WithTileMeans<Function>, Function>,
             CpuTuning::passes>;

// With AnySet, the kernels of narrower registers can run it too.
template <class Function, int RegisterBytes, bool AnySet = false>
struct Planned : ArrangedForCpu<Function> {
  using ArrangedForCpu<Function>::graph;
  using ArrangedForCpu<Function>::size;
  using ArrangedForCpu<Function>::fusion;
  static constexpr Mode mode = Function::mode;
  static constexpr bool batched = mode == Mode::batch;
  static constexpr bool direct = !batched && mode != Mode::singly;  // it writes to its targets
  static constexpr int register_bytes = RegisterBytes, most_singly = most_samples<Function>;
  static constexpr int tile = batched ? tile_for(graph, RegisterBytes, AnySet) : 0;
  static constexpr int pitch = tile;
  static constexpr Spaces spaces = Function::spaces;
  static constexpr auto memory = allocate<size>(graph, fusion, spaces, tile, CpuTuning::passes);
  static constexpr auto sums =
      lay_out_sums<size>({graph.nodes, direct ? 0 : size}, Function::target_widths.data(),
                         SumsOnLanes{RegisterBytes, most_singly, AnySet}, CpuTuning::passes);
  static constexpr auto code = emit<fusion.count, most_instructions(graph)>(
      graph, fusion, memory.of, {spaces, sums.slots, sums.slot_of, direct});
};

// The form in which a batch of a few samples runs. FG_TILES_ONLY saves the time that it takes to
// compile.
template <class Function, int RegisterBytes>
using SinglyOf =
    Singly<Function, most_singly(effort_of(ArrangedForCpu<Function>::graph, RegisterBytes))>;

}  // namespace fg::detail
