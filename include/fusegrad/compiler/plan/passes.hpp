// The pipeline from a graph to its code. Each pass is a constant expression of its own.
#pragma once

#include "fusegrad/compiler/plan/arrange.hpp"
#include "fusegrad/compiler/plan/code.hpp"
#include "fusegrad/compiler/plan/loops.hpp"

namespace fg::detail {

template <class Function>
constexpr Tuning with_fusion_limit(Tuning tuning) {
  if constexpr (requires { Function::fusion_limit; }) tuning.most_fused = Function::fusion_limit;
  return tuning;
}

template <class Function>
concept IsUnfused = (Function::fusion_limit == 1);

template <class Function>
struct WithoutFusion : Function {
  static constexpr int fusion_limit = 1;
};

// The passes that every back end shares. Function supplies `graph`, `mode`, `spaces` and
// `target_widths`, and may set `fusion_limit`. A back end's plan derives from this, chooses a tile,
// and goes on with `allocate`, `lay_out_sums` and `emit`.
template <class Function, Tuning Tuned>
struct Arranged {
  struct ArrangePass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Nodes given = Function::graph;
      const Arrangement arranged(given, Function::mode, Tuned.most_inlined_nodes);
      return freeze<Capacity>(arranged);
    }
  };

  static constexpr const auto& graph = Frozen<ArrangePass, Function::graph.size + 4>::graph;
  static constexpr int size = graph.size;
  static constexpr auto fusion = fuse<size>(graph, with_fusion_limit<Function>(Tuned));
};

// The kernels that run once for a call come first.
constexpr int count_once(FusionView fusion) {
  int count = 0;
  while (count < fusion.count && fusion.groups[count].level == Level::once) ++count;
  return count;
}

}  // namespace fg::detail
