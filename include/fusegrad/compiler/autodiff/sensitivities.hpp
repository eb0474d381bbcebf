// The Jacobian of one sample's values by all the parameters of a model, without a tape.
//
// It is a forward sweep with a direction for each parameter, so a loop carries its states'
// tangents. But where a value is far narrower than the model, its tangent comes from reverse
// sweeps, which go back no further than the start of the step. The tangents on the way are then
// never used, and are pruned.
#pragma once

#include "fusegrad/compiler/autodiff/forward.hpp"
#include "fusegrad/compiler/autodiff/propagate.hpp"

namespace fg::detail {

// A reverse sweep that enters no loop, and leaves the adjoints of what it stops at.
class StepSweep : Propagator {
 public:
  constexpr StepSweep(Builder& builder, List<bool> active, int root, Adjoint seed)
      : Propagator(builder, std::move(active)), table_(builder, active_.size()) {
    sums_arguments_ = false;
    give(table_, root, seed);
  }

  constexpr bool reaches(int id) const { return table_.has(id); }
  constexpr Adjoint adjoint(int id) const { return table_.of(id); }
  constexpr int whole_adjoint(int id) { return whole(table_.of(id), builder_[id].width); }
  constexpr void pass(int id) { propagate(table_, id, Node(builder_[id]), table_.of(id)); }

 private:
  AdjointTable table_;
};

class Sensitivities : ForwardSweep {
 public:
  // `widths` has each leaf's count of parameters, or 0. `active` is what find_active gives.
  constexpr Sensitivities(Builder& builder, const List<bool>& active, const List<int>& widths)
      : ForwardSweep(builder, active, 0, first_of(widths, widths.size())),
        widths_(widths),
        wanted_(active.size()),
        stops_(active.size()) {}

  // The sweeps go back no further than this value, whose own tangent is found once for a batch.
  constexpr void stop_at(int shared) { wanted_[shared] = stops_[shared] = true; }

  // Calls keep(result, its value, that value's tangent) for each result, inside its loop. With
  // `apart`, one row's infinite slope stays out of the others.
  constexpr void run(bool apart, auto keep) {
    const int end = active_.size();
    const bool has_loop = has_kind({builder_.graph().at, end}, Kind::loop);
    for (int id = 0; id < end; ++id) {
      const Node& node = builder_[id];
      if (node.is_result() || (node.kind == Kind::state && active_[id])) wanted_[node.in[0]] = true;
      if (node.writes_state() && active_[id]) wanted_[node.in[1]] = true;
    }
    for (int id = 0; id < end; ++id) {
      if (has_loop) replay_.copy(id);
      const Node node = builder_[id];
      if (node.is_result()) {
        keep(node, replay_[node.in[0]], dense(node.in[0]));
      } else if (!needs_tangent(id)) {
        tangents_[id] = none;
      } else if (node.kind == Kind::argument) {
        const int units = add_identity(builder_, directions_, node.type);
        tangents_[id] = builder_.slice(units, first_of(widths_, node.leaf()) * directions_,
                                       node.width * directions_);
      } else {
        const bool is_swept = wanted_[id] && !is_source(node) &&
                              directions_per_reverse_sweep * node.width <= directions_ &&
                              builder_[replay_[id]].scope == builder_.current_loop();
        tangents_[id] = is_swept ? rows_in_reverse(id, apart) : tangent_for(id);
        stops_[id] = stops_[id] || is_swept;
      }
    }
  }

 private:
  static constexpr int first_of(const List<int>& widths, int leaf) {
    int first = 0;
    for (int i = 0; i < leaf; ++i) first += widths[i];
    return first;
  }

  static constexpr bool is_source(const Node& node) {
    return node.kind == Kind::carry || node.kind == Kind::final;
  }

  // The rows are the steps of a loop, so that the graph does not grow with them.
  constexpr int rows_in_reverse(int id, bool apart) {
    const Node node = builder_[id];
    if (node.width == 1) return row_in_reverse(id, {builder_.literal(1, node.type)});
    const int units = add_identity(builder_, node.width, node.type);
    const int loop = builder_.open_loop(builder_.literal(node.width, Type::index));
    const int unit = builder_.gather(units, Builder::step_number(loop), node.width);
    const int row = row_in_reverse(id, {unit, apart && hazards_.any(id) ? unit : always});
    const int rows = builder_.record(row, node.width);
    return builder_.final_value(rows, builder_.close_loop());
  }

  constexpr int row_in_reverse(int root, Adjoint seed) {
    const Type type = builder_[root].type;
    List<bool> active(builder_.size());
    for (int id = 0; id <= root; ++id) active[replay_[id]] = active_[id];
    StepSweep sweep(builder_, std::move(active), replay_[root], seed);
    List<int> by_leaf(widths_.size());  // 0 for none, as an adjoint comes after its node
    bool meets_parameter = false;
    int row = none;
    for (int id = root; id >= 0; --id) {
      const int copy = replay_[id];
      if (!active_[id] || !sweep.reaches(copy)) continue;
      if (builder_[id].kind == Kind::argument) {
        const int leaf = builder_[id].leaf();
        by_leaf[leaf] = builder_.convert(sweep.whole_adjoint(copy), type);
        meets_parameter = true;
      } else if (is_source(builder_[id]) || (stops_[id] && id != root)) {
        row = add(row, builder_.convert(through_tangent(id, sweep.adjoint(copy)), type));
      } else {
        sweep.pass(copy);
      }
    }
    if (!meets_parameter && row != none) return row;
    List<int> parts;
    for (int leaf = 0; leaf < widths_.size(); ++leaf) {
      if (widths_[leaf] == 0) continue;
      const int part = by_leaf[leaf] != 0 ? by_leaf[leaf] : builder_.literal(0, type);
      parts.push(builder_.widen(part, widths_[leaf]));
    }
    return add(row, builder_.concat(parts.begin(), parts.size()));
  }

  // An adjoint times a known tangent, whose rejected rows may hold NaN.
  constexpr int through_tangent(int id, Adjoint g) {
    const AdjointAlgebra algebra(builder_);
    const int taken =
        g.taken == always ? always : repeat_as_columns(builder_, g.taken, directions_);
    const int rows = algebra.masked({dense(id), taken});
    const int factors = builder_.widen(algebra.masked(g), builder_[id].width);
    if (builder_[id].width == 1) return (term(factors) * term(rows)).id;
    return add_product(builder_, factors, rows, output_major, directions_);
  }

  const List<int>& widths_;
  List<bool> wanted_;  // by a result or a loop
  List<bool> stops_;   // later sweeps
};

// The nodes between the leaves that have a width and the results.
constexpr List<bool> find_sensitive(Nodes graph, const List<int>& widths) {
  List<bool> active(graph.size);
  for (int result = 0; result < graph.size; ++result) {
    if (!graph.at[result].is_result()) continue;
    List<bool> variables(graph.size);
    for (int id = 0; id < graph.size; ++id) {
      const Node& node = graph.at[id];
      variables[id] =
          node.kind == Kind::argument && node.leaf() < widths.size() && widths[node.leaf()] > 0;
    }
    const List<bool> own = find_active(graph, std::move(variables), graph.at[result].in[0]);
    for (int id = 0; id < graph.size; ++id) active[id] = active[id] || own[id];
  }
  return active;
}

}  // namespace fg::detail
