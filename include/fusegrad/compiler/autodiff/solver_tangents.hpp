// Lets a solver that chooses its own steps see the error of its derivatives.
//
// Whether a solver is differentiated, and by what, is known only once the graph is complete. So the
// solver marks its start and end, and asks for the tangents of some values, which are 0 at first.
// If a derivative has passed through its end, this pass makes them real: it sweeps forward along
// one direction, which mixes the start with all that is differentiated and enters from outside.
#pragma once

#include "fusegrad/compiler/autodiff/forward.hpp"
#include "fusegrad/compiler/ops/checks.hpp"
#include "fusegrad/compiler/ops/piecewise.hpp"
#include "fusegrad/compiler/ops/trigonometric.hpp"

namespace fg::detail {

// A SolverStart has the size of its tangent as a second operand, and an AskedTangent, whose value
// is zeros, what it asks for. A marker is never shared or moved.
template <class Marker>
constexpr int add_marker(Builder& builder, int value, int second = none) {
  constexpr bool passes = !std::is_same_v<Marker, ops::AskedTangent>;
  Node node = Node::map(builder[value].type, builder[value].width, key_of<Marker>, passes);
  node.in[0] = builder.stored(value), node.in[1] = second, node.rule = copy_adjoint;
  node.mark_as_alias();
  return builder.add_distinct(node, builder.current_loop());
}

constexpr bool has_solver(Nodes graph, bool differentiated = false) {
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].differentiated >= differentiated && graph.at[id].applies<ops::SolverEnd>())
      return true;
  }
  return false;
}

class SolverTangents : ForwardSweep {
 public:
  // `active` has a false for each node.
  constexpr SolverTangents(Builder& builder, List<bool>& active)
      : ForwardSweep(builder, active, 0, 1), reached_(active), salts_(0, active.size()) {}

  // Adds the graph again, as a loop that has ended can take no more states.
  constexpr void run() {
    const int end = active_.size();
    const TraceError before = builder_.error();
    for (int id = 0; id < end; ++id) {
      const Node node = builder_[id];
      note_salt(node);
      tangents_[id] = none;
      if (node.is_result()) {
        move_result(id);
        continue;
      }
      replay_.copy(id);
      if (id > last_ && node.applies<ops::SolverStart>() && open(id)) {
        tangents_[id] = (term(replay_[node.in[1]]) * uneven(id)).id;
      } else if (id < last_ && node.applies<ops::AskedTangent>()) {
        replay_.rename(id, add_map<ops::StopGradient>(builder_, {dense(node.in[1])}));
      } else if (id < last_ && !enters(id) && needs_tangent(id)) {
        tangents_[id] = tangent_within(id);
      }
    }
    builder_.restore_error(before);  // What has no derivative is only left out.
  }

 private:
  static constexpr int largest_dense_seed = 64;
  static constexpr double golden_angle = 2.4;  // in radians; its multiples never bunch up

  // Finds the stretch that starts here, and the nodes in it that the tangent passes through.
  constexpr bool open(int start) {
    int end = start;
    for (int depth = 1; depth > 0;) {
      const Node& node = builder_[++end];
      depth += int{node.applies<ops::SolverStart>()} - int{node.applies<ops::SolverEnd>()};
    }
    if (!builder_[end].differentiated) return false;
    last_ = end;
    own_nodes_.find(builder_, start, end);
    List<bool> varies(end);
    int asked = start;
    for (int id = 0; id < end; ++id) {
      varies[id] = id == start || (enters(id) && builder_[id].differentiated);
      if (id > start && builder_[id].applies<ops::AskedTangent>()) asked = builder_[id].in[1];
    }
    const List<bool> found =
        find_active({builder_.graph().at, end}, std::move(varies), asked, start);
    for (int id = 0; id < end; ++id) reached_[id] = found[id];
    return true;
  }

  constexpr bool enters(int id) const {
    return !own_nodes_.holds(id) || builder_[id].kind == Kind::argument;
  }

  constexpr int tangent_within(int id) {
    const Node node = builder_[id];
    for (const int operand : node.in) {
      if (operand != none && active_[operand] && enters(operand) && tangent(operand) == none)
        tangents_[operand] = seed(operand);
    }
    const int left = node.in[0];
    if (node.kind != Kind::product || !active_[left] || !enters(left) || node.columns() > 1 ||
        builder_[left].width <= largest_dense_seed)
      return tangent_for(id);
    // One seed for all of a layer's weights spares a second product.
    const Term each = term(builder_.sum(tangent(left))) / builder_[left].width;
    int total = (each * term(builder_.sum(replay_[node.in[1]]))).id;
    if (const int right = tangent(node.in[1]); right != none)
      total = add(add_product(builder_, replay_[left], right, node.left_major()), total);
    return builder_.widen(total, node.width);
  }

  // A share of each number, or 1 for a 0, which has no size to go by. LU factors stand for their
  // matrix.
  constexpr int seed(int id) {
    if (builder_[id].kind == Kind::factor && builder_[id].factoring() != Factoring::cholesky)
      id = builder_[id].in[0];
    const Term value = term(replay_[id]);
    return (call<ops::Where>(value, 0.25 * call<ops::Abs>(value), 1) * uneven(id)).id;
  }

  // Weights about 1, so that equal numbers do not cancel.
  constexpr Term uneven(int id) {
    const int width = builder_[id].width;
    const Term counts = term(add_cumulation(builder_, add_ones(builder_, id, width), 1, false));
    return 1 + 0.5 * call<ops::Sin>(golden_angle * counts + salts_[id]);
  }

  // A hash, as a phase for `uneven`. It follows from what a node computes, and not from its place,
  // so a step that is computed again gets the same seeds.
  constexpr void note_salt(const Node& node) {
    const Payload own = node.payload();
    const int variant = node.kind == Kind::external ? static_cast<int>(own.bits >> 32) : own.option;
    long long salt = 31LL * variant + own.place;
    for (const int operand : node.in) salt = 7 * salt + (operand == none ? 0 : salts_[operand]);
    salts_.push(static_cast<int>(salt % 997));
  }

  constexpr void move_result(int id) {
    Node result = builder_[id];
    if (result.target() == none) return;
    for (int& operand : result.in) operand = replay_[operand];
    result.scope = replay_[result.scope];
    builder_.add_copy(result);
    builder_.send_to(id, none);
  }

  List<bool>& reached_;
  List<int> salts_;
  int last_ = none;
};

constexpr void add_solver_tangents(Builder& builder) {
  List<bool> active(builder.size());
  SolverTangents(builder, active).run();
}

}  // namespace fg::detail
