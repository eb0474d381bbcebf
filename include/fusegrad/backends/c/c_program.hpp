// The plan of an exported function.
#pragma once

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/backends/export/folding.hpp"
#include "fusegrad/compiler/plan/view.hpp"

namespace fg::detail {

struct CProgram {
  PlanView plan;
  const OperationText* texts;
  int inputs;
};

// F(model, in), as fg::eval would compute it. With `Folds`, it adds the folded values to the
// leaves.
template <class F, class Input, bool Folds = false, class Model>
FG_PER_ISA CProgram c_program(const Model& model, ExportedLeaves& leaves) {
  if constexpr (can_trace<F, Model, Input>) {
    using T = Trace<F, Model, Input>;
    static_assert(!has_open_trajectory(traced_graph<T>),
                  "fg: export_c needs a result of fixed width, but got a trajectory of run-time "
                  "length; give its steps as a template argument");
    using Whole = EvalProgram<T>;
    using Folding = Folded<Whole, Model, true>;
    using Program = typename std::conditional_t<Folds, Folding, Unfolded<Whole>>::Rest;
    using P = cpu::Passes<Program>;
    static_assert(!has_kind(P::graph, Kind::external),
                  "fg: export_c cannot write fg::external, whose code it does not see; export "
                  "the network alone, or write that function with fg's operations");
    if constexpr (can_lower<Program>) {
      have_verified<P>();
      check_numbers("export_c", leaves, plain_graph<Whole>);
      if constexpr (Folds) Folding::compute(model, leaves);
      return {view_of<P>(), texts_of<P>.data(), Input::width};
    }
  }
  __builtin_unreachable();  // The program has an error, and does not compile.
}

}  // namespace fg::detail
