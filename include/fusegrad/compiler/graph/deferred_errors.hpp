// Follows an error that a node has found, such as a singular matrix, to the results that depend on
// that node. It is raised only there, so a branch that `where` rejects raises none.
#pragma once

#include "fusegrad/compiler/graph/linalg_nodes.hpp"
#include "fusegrad/compiler/ops/checks.hpp"
#include "fusegrad/compiler/ops/piecewise.hpp"

namespace fg::detail {

// A deferred error is a node of width 1, whose value is a DeferredError or 0; or it is none.
class DeferredErrors {
 public:
  // Until this is called, there is nothing to follow.
  constexpr void watch() { watching_ = true; }

  constexpr int of(Builder& builder, int id) {
    if (!watching_) return none;
    while (errors_.size() <= id) errors_.push(find(builder, errors_.size()));
    return errors_[id];
  }

  constexpr int checked(Builder& builder, int value) {
    const int error = of(builder, value);
    if (error == none) return value;
    return add_map<ops::Checked>(builder, {builder.convert(error, builder[value].type), value});
  }

  // Gives the open loop a state for the worst error of all its steps, and returns its carry. The
  // loop's results then share that error.
  static constexpr int carry(Builder& builder, int error) {
    const int start = add_map<ops::LoopError>(builder, {builder.literal(0, builder[error].type)});
    const int worst = builder.carry(start, 1);
    builder.set_next(worst, worse(builder, worst, error));
    return worst;
  }

  static constexpr int worse(Builder& builder, int a, int b) {
    if (b == none || covers(builder, a, b)) return a;
    if (a == none || covers(builder, b, a)) return b;
    return add_map<ops::Max>(builder, {a, builder.convert(b, builder[a].type)});
  }

 private:
  // Spares most nodes a deferred error of their own. Only the first operands are followed far,
  // which keeps the search linear.
  static constexpr bool covers(const Builder& builder, int a, int b) {
    for (; a > b && builder[a].applies<ops::Max>(); a = builder[a].in[0]) {
      if (builder[a].in[1] == b) return true;
    }
    return a == b;
  }

  constexpr int known(const Builder& builder, int id) const {
    const int error = id == none ? none : errors_[id];
    return error != none && builder.is_open(builder[error].scope) ? error : none;
  }

  constexpr int find(Builder& builder, int id) {
    const Node node = builder[id];
    if (!builder.is_open(node.scope) || node.applies<ops::Unchecked>()) return none;
    if (node.kind == Kind::end_loop) return errors_[node.in[0]] = of_loop(builder, id);
    if (node.applies<ops::Where>()) return of_choice(builder, node);
    int error = own(builder, id);
    for (int i = 0; i < most_operands; ++i) {
      if (node.in[i] != none) error = worse(builder, known(builder, node.in[i]), error);
    }
    return error;
  }

  static constexpr int own(Builder& builder, int id) {
    const Node node = builder[id];
    if (node.kind == Kind::factor && node.factoring() == Factoring::cholesky) {
      const Term failed{&builder, add_singularity(builder, id, true, node.order())};
      return (failed * static_cast<double>(DeferredError::indefinite)).id;
    }
    if (node.kind == Kind::solve)
      return add_singularity(builder, node.in[0], is_triangular(node.system()), node.order());
    if (node.kind == Kind::pivots && node.summary() == Summary::log_determinant)
      return add_singularity(builder, node.in[0], false, node.order());
    return none;
  }

  // A branch counts if any element takes it.
  constexpr int of_choice(Builder& builder, const Node& choice) const {
    int error = known(builder, choice.in[0]);
    for (const int branch : {1, 2}) {
      const int own = known(builder, choice.in[branch]);
      if (own == none) continue;
      const Term condition{&builder, choice.in[0]};
      const Term taken =
          branch == 1 ? call<ops::NotEqual>(condition, 0) : call<ops::Not>(condition);
      const Term any{&builder, builder.convert(builder.sum(taken.id), builder[own].type)};
      error = worse(builder, error, call<ops::Where>(any, Term{&builder, own}, 0).id);
    }
    return error;
  }

  // What a loop starts from, and what it has carried. A reversed one starts from its forward loop.
  constexpr int of_loop(Builder& builder, int end) const {
    const int loop = builder[end].in[0];
    int error = known(builder, loop);
    for (int id = loop; id < end; ++id) {
      if (builder[id].kind == Kind::state && builder[id].scope == builder[end].scope)
        error = worse(builder, error, known(builder, id));
    }
    for (int id = end + 1; id < builder.size() && builder[id].kind == Kind::final; ++id) {
      const int start = builder[builder[id].in[0]].in[0];
      if (builder[start].applies<ops::LoopError>()) error = worse(builder, error, id);
    }
    return error;
  }

  List<int> errors_{0, 1};  // by node
  bool watching_ = false;
};

}  // namespace fg::detail
