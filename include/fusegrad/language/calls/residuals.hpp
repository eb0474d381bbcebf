// Each sample's Jacobian by a model, within a graph.
#pragma once

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/compiler/autodiff/sensitivities.hpp"
#include "fusegrad/compiler/autodiff/shared_values.hpp"
#include "fusegrad/language/calls/flat.hpp"
#include "fusegrad/language/calls/programs.hpp"

namespace fg::detail {

// A Jacobian's kernels have a direction for each parameter, and a matrix of their square.
inline constexpr int most_parameters = 2048;

template <class Model>
constexpr bool check_parameter_count() {
  constexpr bool few = parameter_count<Model> <= most_parameters;
  static_assert(few,
                "fg: least_squares and a Jacobian by a model take at most 2048 parameters, but "
                "this model has more. Use fg::minimize or fg::train_step, or pass the parts that "
                "stay fixed as later arguments");
  return few;
}

// Replaces each result of a trace by what keep(value, its Jacobian by Model) adds. Unless it
// Linearises, the Jacobian is none, but a solver still takes the same steps, for the same values.
template <class Model, bool Linearises = true>
constexpr void replace_results(Tracer& builder, bool rows_apart, auto keep) {
  List<int> widths(census<Model>.leaves);
  take_census<Model>(widths.at);
  const int end = builder.size();
  const auto keep_wanted = [&](const Node& result, int value, int slopes) {
    if (result.kind != Kind::output_length && result.target() != none) keep(value, slopes);
  };
  if constexpr (Linearises && parameter_count<Model> > 0) {
    const List<bool> active = find_sensitive(builder.graph(), widths);
    builder.mark_differentiated(active);
    const SharedValues shared(builder.graph(), NodeOrder::as_traced,
                              {widths.at, static_cast<std::size_t>(widths.size())}, end,
                              operations_of);
    long long tangent_work = 0;
    for (const int id : shared.values)
      tangent_work += 1LL * builder[id].width * parameter_count<Model>;
    Sensitivities sensitivities(builder, active, widths);
    for (const int id : shared.values) {
      if (tangent_work < shared.shared_work) sensitivities.stop_at(id);
    }
    sensitivities.run(rows_apart, keep_wanted);
  } else {
    if (has_solver(builder.graph()))
      builder.mark_differentiated(find_sensitive(builder.graph(), widths));
    Replay replay(builder, 0, end);  // A result in a loop needs that loop to be open.
    for (int id = 0; id < end; ++id) {
      replay.copy(id);
      const Node node = builder[id];
      if (node.is_result()) keep_wanted(node, replay[node.in[0]], none);
    }
  }
  for (int id = 0; id < end; ++id) {
    if (builder[id].is_result()) builder.send_to(id, none);
  }
}

}  // namespace fg::detail
