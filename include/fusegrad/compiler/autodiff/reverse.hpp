// Reverse-mode differentiation. The adjoints are ordinary nodes of the same graph.
#pragma once

#include "fusegrad/compiler/autodiff/propagate.hpp"
#include "fusegrad/compiler/graph/order.hpp"
#include "fusegrad/compiler/graph/replay.hpp"

namespace fg::detail {

// Visits the nodes from the root back, and adds those that compute each one's adjoint. A loop gains
// a reversed one. For a root with the adjoint g, after n steps of s = sin(w * s) from x:
//
//   loop n                   loop, reversed
//     s = carry(x)             ds = carry(g)           a state's adjoint is carried backwards
//     p = w * s                dp = ds * cos(p)        this reads the p of the same step
//     next(s, sin(p))          next(ds, dp * w)
//   root = final(s)            dw = carry(0)           w is from outside, so its adjoint is a sum
//                              next(dw, dw + dp * s)
//
// The sweep goes on with final(ds) for x and final(dw) for w. If w is an argument, each step
// accumulates straight into its gradient. That p and s need a tape is found later, by the
// Allocator.
class ReverseSweep : Propagator {
 public:
  // `active` is what find_active gives for `root` and `first`.
  constexpr ReverseSweep(Builder& builder, List<bool> active, int root, int first = 0)
      : Propagator(builder, std::move(active)),
        root_(root),
        first_(first),
        end_(active_.size()),
        order_(list_active(builder, active_, first, root)) {}

  // Adds the results that accumulate the gradient of each active argument. `seed` is the root's
  // adjoint.
  constexpr void accumulate_gradients(Adjoint seed, SummedValues summed) {
    AdjointTable table(builder_, end_);
    summed_ = summed;
    gives_results_ = true;
    run(table, seed, none);
  }

  // The adjoint of a variable that was opened in the current loop.
  constexpr int adjoint_of(int variable, Adjoint seed) {
    AdjointTable table(builder_, end_);
    run(table, seed, variable);
    const Node node = builder_[variable];
    const Adjoint zero{builder_.literal(0, node.type)};
    return whole(table.has(variable) ? table.of(variable) : zero, node.width);
  }

 private:
  constexpr void run(AdjointTable& table, Adjoint seed, int before_first) {
    const bool was_backward = builder_.mark_backward(true);
    seed_is_conditional_ = seed.taken != always;
    give(table, root_, seed);
    sweep(table, builder_.current_loop(), before_first, end_);
    builder_.mark_backward(was_backward);
  }

  // Visits the nodes of one scope that lie between two others, last first.
  constexpr void sweep(AdjointTable& table, int scope, int before_first, int end) {
    for (int i = order_.size(); i-- > 0;) {
      const int id = order_.at[i];
      if (id <= before_first || id >= end) continue;
      const Node node = builder_[id];
      if (node.scope != scope) continue;
      if (node.kind == Kind::end_loop) {
        reverse_loop(table, node.in[0], id);
      } else if (table.has(id) && node.kind != Kind::carry && node.kind != Kind::final) {
        propagate(table, id, node, table.of(id));
      }
    }
  }

  // Predicates travel through a loop only if some node could reject what it computes. That may be
  // one that comes before it, at the next step of an enclosing loop.
  constexpr bool branches_after(int loop) {
    while (builder_[loop].scope != none) loop = builder_[loop].scope;
    if (builder_[loop].is_reversed_loop()) loop = builder_[loop].in[0];
    const bool as_traced = builder_.node_order() == NodeOrder::as_traced;
    bool after = loop < first_;
    for (const int id : order_) {
      after = after ||
              (as_traced ? id >= loop : is_within(builder_.graph().at, builder_[id].scope, loop));
      if (after && id < end_ && active_[id] && rejects(builder_[id])) return true;
    }
    return seed_is_conditional_;
  }

  constexpr bool rejects(const Node& node) {
    for (int i = 0; i < most_operands && node.in[i] != none; ++i) {
      if (active_[node.in[i]] && hazards_.masks(node, i)) return true;
    }
    return node.applies<ops::Where>();
  }

  constexpr Adjoint start_carry(int node, Adjoint initial, bool guarded) {
    const Type type = builder_[node].type;
    const int width = builder_[node].width;
    const int zero = builder_.literal(0, type);
    const int value = builder_.carry(initial.value == none ? zero : initial.value, width);
    return {value, guarded ? builder_.carry(predicate(initial, type), width) : always};
  }

  constexpr void end_carry(Adjoint carry, Adjoint next) {
    const Type type = builder_[carry.value].type;
    builder_.set_next(carry.value, next.value == none ? builder_.literal(0, type) : next.value);
    if (carry.taken != always) builder_.set_next(carry.taken, predicate(next, type));
  }

  constexpr int predicate(Adjoint adjoint, Type type) {
    return adjoint.taken != always ? adjoint.taken
                                   : builder_.literal(adjoint.value == none ? 0 : 1, type);
  }

  constexpr Adjoint adjoint_after_loop(const AdjointTable& table, int state, int end) const {
    for (int id = end + 1; id < active_.size() && builder_[id].kind == Kind::final; ++id) {
      if (builder_[id].in[0] == state && table.has(id)) return table.of(id);
    }
    return {};
  }

  // Computes a step again inside the reversed loop, from the states that it started with.
  constexpr void recompute(Replay& replay, int loop, int end) {
    replay.rename(loop, builder_.current_loop());
    while (active_.size() < builder_.size()) active_.push(false);
    for (int id = loop + 1; id < end; ++id) {
      const Node node = builder_[id];
      const bool boundary = node.scope == loop && (node.kind == Kind::carry || node.writes_state());
      if (boundary || !is_within(builder_.graph().at, node.scope, loop)) continue;
      if (replay.copy(id) != id) active_.push(active_[id]);
    }
    for (int i = 0, count = order_.size(); i < count; ++i) {
      const int id = order_[i];
      if (id != loop && replay[id] != id) order_.push(replay[id]);
    }
  }

  // This step's row of the adjoint of a recorded table.
  constexpr Adjoint row_at_step(Adjoint table, const Node& record) {
    const auto row = [&](int id) {
      if (builder_[id].width == 1) return id;
      return builder_.gather(id, record.in[2], builder_[record.in[1]].width);
    };
    return table.value == none ? table : both_of(table, row);
  }

  // Runs the loop backwards. It carries the adjoint of each state, and a running sum for each
  // outer value that the body reads.
  constexpr void reverse_loop(AdjointTable& outer, int loop, int end) {
    List<Carried> states;  // by their `next` nodes
    List<Carried> records;
    bool is_reached = false;  // Its results' adjoints may all have gone into sums.
    for (int id = loop; id < end; ++id) {
      if (!builder_[id].writes_state() || builder_[id].scope != loop || !active_[id]) continue;
      const Adjoint last = adjoint_after_loop(outer, state_of(builder_.graph().at, id), end);
      (builder_[id].kind == Kind::next ? states : records).push({id, last});
      is_reached = is_reached || last.value != none;
    }
    if (!is_reached) return;
    if (builder_[loop].is_reversed_loop()) builder_.report(TraceError::derivative_of_reversed_loop);
    const bool guarded = branches_after(loop);

    const int reversed = builder_.open_reversed_loop(loop);
    const bool recomputes = builder_[loop].loop_kind() == recomputed_loop;
    Replay replay(builder_, loop, recomputes ? end : loop);
    if (recomputes) recompute(replay, loop, end);
    const int body_end = recomputes ? builder_.size() : end;
    AdjointTable inner(builder_, body_end);
    for (int i = 0; i < states.size(); ++i) {
      const Node next = builder_[states[i].node];
      states[i].adjoint = start_carry(states[i].node, states[i].adjoint, guarded);
      give_broadcast(inner, replay[next.in[1]], states[i].adjoint, next.width);
    }
    for (const auto& [id, table] : records) {
      const Node record = builder_[id];
      give(inner, replay[record.in[1]], row_at_step(table, record));
    }
    const int body = recomputes ? reversed : loop, recorded_before = recorded_.size();
    sweep(inner, body, body, body_end);

    List<Carried> leaving;
    for (const Carried& state : states) {
      const int carry = builder_[state.node].in[0];
      end_carry(state.adjoint, inner.has(carry) ? inner.of(carry) : Adjoint{});
      leaving.push({builder_[carry].in[0], state.adjoint});
    }
    for (const int id : order_) {
      if (id >= end || !inner.has(id) || builder_[id].scope == loop) continue;
      const Adjoint sum = start_carry(id, {}, guarded);
      end_carry(sum, algebra_.add(sum, inner.of(id)));
      leaving.push({id, sum});
    }

    for (int i = recorded_before; i < recorded_.size(); ++i) leaving.push(recorded_[i]);
    while (recorded_.size() > recorded_before) recorded_.pop();
    const int reversed_end = builder_.close_loop();
    for (const auto& [node, carried] : leaving)
      give(outer, node,
           both_of(carried, [&](int x) { return builder_.final_value(x, reversed_end); }));
  }

  int root_;
  int first_;
  int end_;  // of the nodes that came before the sweep
  List<int> order_;
  bool seed_is_conditional_ = false;
};

// Accumulates the gradient of `root` by each argument whose leaf is `wanted`.
constexpr void add_gradients(Builder& builder, int root, Adjoint seed, auto wanted,
                             SummedValues summed = {}) {
  List<bool> variables(builder.size());
  for (int id = 0; id < builder.size(); ++id) {
    variables[id] = builder[id].kind == Kind::argument && wanted(builder[id].leaf());
  }
  List<bool> active = find_active(builder.graph(), std::move(variables), root);
  builder.mark_differentiated(active);
  ReverseSweep(builder, std::move(active), root).accumulate_gradients(seed, summed);
}

}  // namespace fg::detail
