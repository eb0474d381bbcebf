// The pipeline from a graph to its code. Each pass is a constant expression of its own.
#pragma once

#include "fusegrad/compiler/plan/arrange.hpp"
#include "fusegrad/compiler/plan/code.hpp"
#include "fusegrad/compiler/plan/effort.hpp"
#include "fusegrad/compiler/plan/loops.hpp"

namespace fg::detail {

// Four registers of samples, or two where a tape competes with the weights for the cache.
constexpr int tile_for(Nodes graph, int register_bytes) {
  bool has_floats = false;
  bool has_tape = false;
  for (int id = 0; id < graph.size; ++id) {
    has_floats = has_floats || graph.at[id].type == Type::f32;
    has_tape = has_tape || graph.at[id].is_reversed_loop();
  }
  return (has_tape ? 2 : 4) * register_bytes / size_of(has_floats ? Type::f32 : Type::f64);
}

template <class Function>
inline constexpr int fusion_limit = most_fused;
template <class Function>
  requires(Function::fusion_limit > 0)
inline constexpr int fusion_limit<Function> = Function::fusion_limit;

template <class Function>
struct WithoutFusion : Function {
  static constexpr int fusion_limit = 1;
};

// A batch of at most Most samples, which run one after another.
template <class Function, int Most>
struct Singly : Function {
  static constexpr Mode mode = Mode::singly;
};

template <class Function>
inline constexpr int most_samples = 0;
template <class Function, int Most>
inline constexpr int most_samples<Singly<Function, Most>> = Most;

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

// The rest, for a processor. A GPU has its own choice of tile and sums.
template <class Function, int RegisterBytes>
struct Planned : Arranged<Function> {
  using Arranged<Function>::graph;
  using Arranged<Function>::size;
  using Arranged<Function>::fusion;
  static constexpr Mode mode = Function::mode;
  static constexpr bool batched = mode == Mode::batch;
  static constexpr bool direct = !batched && mode != Mode::singly;  // it writes to its targets
  static constexpr int tile = batched ? tile_for(graph, RegisterBytes) : 0;
  static constexpr int pitch = tile;
  static constexpr Spaces spaces = Function::spaces;
  static constexpr auto memory = allocate<size>(graph, fusion, spaces, tile);
  static constexpr auto sums =
      lay_out_sums<size>({graph.nodes, direct ? 0 : size}, Function::target_widths.data(),
                         RegisterBytes, most_samples<Function>);
  static constexpr auto code = emit<fusion.count, most_instructions(graph)>(
      graph, fusion, memory.of, {spaces, sums.slots, sums.slot_of, direct});
};

// The kernels that run once for a call come first.
constexpr int count_once(FusionView fusion) {
  int count = 0;
  while (count < fusion.count && fusion.groups[count].level == Level::once) ++count;
  return count;
}

}  // namespace fg::detail
