// Passes an adjoint from a node to its operands, for each kind of node but a loop's.
#pragma once

#include "fusegrad/base/span.hpp"
#include "fusegrad/compiler/autodiff/activity.hpp"
#include "fusegrad/compiler/autodiff/adjoints.hpp"
#include "fusegrad/compiler/autodiff/hazards.hpp"
#include "fusegrad/compiler/autodiff/linalg_rules.hpp"
#include "fusegrad/compiler/autodiff/slopes.hpp"
#include "fusegrad/compiler/ops/checks.hpp"

namespace fg::detail {

// Rearranges an adjoint and its predicate alike.
constexpr Adjoint both_of(Adjoint g, auto rearrange) {
  const int value = rearrange(g.value);
  return {value, g.taken == always ? always : rearrange(g.taken)};
}

// Values whose adjoints are summed over the batch, as an argument's is, and not followed further.
struct SummedValues {
  Span<int> nodes{};
  int first_target = 0;
};

class Propagator {
 protected:
  // An adjoint that a reversed loop carries from step to step, or records row by row.
  struct Carried {
    int node = none;
    Adjoint adjoint;
  };

  constexpr Propagator(Builder& builder, List<bool> active)
      : builder_(builder), algebra_(builder), hazards_(builder), active_(std::move(active)) {}

  constexpr void give(AdjointTable& table, int to, Adjoint adjoint, int first = 0, int width = 0) {
    if (adjoint.value == none || !active_[to]) return;
    const Node node = builder_[to];
    if (width == 0) width = node.width;
    if (const int target = target_of(to, node); target != none) {
      builder_.add_result(Node::accumulate(target, whole(adjoint, width), first));
    } else if (node.kind == Kind::slice) {
      give(table, node.in[0], adjoint, node.first() + first, width);
    } else {
      table.add(to, adjoint, first, width);
    }
  }

  constexpr void give_broadcast(AdjointTable& table, int to, Adjoint g, int width) {
    if (g.value == none || !active_[to]) return;
    give(table, to, builder_[to].width == width ? g : algebra_.total(g, width));
  }

  constexpr int whole(Adjoint adjoint, int width) {
    return builder_.widen(algebra_.masked(adjoint), width);
  }

  constexpr void propagate(AdjointTable& table, int id, const Node& node, Adjoint g) {
    const int operand = node.in[0];
    switch (node.kind) {
      case Kind::map:
        return through_map(table, id, node, g);
      case Kind::product:
        return through_product(table, node, g);
      case Kind::gather:
        return through_gather(table, node, g);
      case Kind::insert:
        return through_concat(table, id, g);
      case Kind::cumulate:
        return through_cumulation(table, node, g);
      case Kind::factor:  // LU factors are passed over, so this is Cholesky's.
        return through_cholesky(table, id, node, g);
      case Kind::solve:
        return through_solve(table, id, node, g);
      case Kind::pivots:
        return through_determinant(table, id, node, g);
      case Kind::ruled: {
        int adjoint = none;
        node.rule(builder_, id, whole(g, node.width), &adjoint);
        return give(table, node.in[1], {adjoint, algebra_.any(g.taken)});
      }
      case Kind::scatter: {
        const int width = builder_[operand].width;
        const int row = builder_.gather(whole(g, node.width), node.in[1], width);
        return give(table, operand, {row, algebra_.any(g.taken)});
      }
      case Kind::convert: {
        const Type type = builder_[operand].type;
        return give(table, operand, both_of(g, [&](int x) { return builder_.convert(x, type); }));
      }
      case Kind::transpose:
        return give(table, operand, both_of(g, [&](int x) {
                      return is_wide(x) ? add_transpose(builder_, x, node.columns(), node.rows())
                                        : x;
                    }));
      case Kind::state:
        return give_broadcast(table, operand, g, node.width);
      case Kind::sum:
      case Kind::maximum:
        return through_reduction(table, id, node, g);
      case Kind::slice:  // `give` sees through it.
      case Kind::carry:  // The sweep takes these when it reverses their loop.
      case Kind::next:
      case Kind::record:
      case Kind::final:
      FG_KINDS_WITHOUT_DERIVATIVE:
        return;
    }
  }

  Builder& builder_;
  AdjointAlgebra algebra_;
  Hazards hazards_;
  List<bool> active_;
  bool gives_results_ = false;  // and no values that the function could still reject
  bool sums_arguments_ = true;  // over the batch; otherwise their adjoints are values too
  SummedValues summed_;
  List<Carried> recorded_{0, 1};  // by the open reversed loops, which give them when they end

 private:
  // The sum over the batch that takes a node's adjoint, or none.
  constexpr int target_of(int id, const Node& node) const {
    if (node.kind == Kind::argument) return sums_arguments_ ? node.leaf() + 1 : none;
    for (std::size_t i = 0; i < summed_.nodes.size; ++i) {
      if (summed_.nodes.data[i] == id) return summed_.first_target + static_cast<int>(i);
    }
    return none;
  }

  constexpr bool is_wide(int id) const { return id != always && builder_[id].width > 1; }

  constexpr int as_rows(int taken, int rows) {
    return is_wide(taken) ? repeat_as_rows(builder_, taken, rows) : taken;
  }
  constexpr int as_columns(int taken, int columns) {
    return is_wide(taken) ? repeat_as_columns(builder_, taken, columns) : taken;
  }
  constexpr int as_flags(int taken) { return call<ops::NotEqual>(algebra_.term(taken), 0).id; }

  constexpr void through_map(AdjointTable& table, int id, const Node& node, Adjoint g) {
    int values[most_operands] = {none, none, none};
    int taken[most_operands] = {g.taken, g.taken, g.taken};
    node.rule(builder_, id, g.value, values);
    if (node.applies<ops::Where>()) {
      taken[1] = algebra_.both(g.taken, node.in[0]);
      taken[2] = algebra_.both(g.taken, add_map<ops::Not>(builder_, {node.in[0]}));
    }
    for (int i = 0; i < most_operands; ++i) {
      if (values[i] == none || !active_[node.in[i]]) continue;
      if (hazards_.masks(node, i)) taken[i] = algebra_.both(g.taken, slope_of(builder_, id, i));
      give_broadcast(table, node.in[i], {values[i], taken[i]}, node.width);
    }
  }

  constexpr void through_concat(AdjointTable& table, int last, Adjoint g) {
    for (int id = last; id != none; id = builder_[id].in[0]) {
      const int part = builder_[id].in[1];
      if (!active_[part]) continue;
      give(table, part, algebra_.slice(g, builder_[id].first(), builder_[part].width));
    }
  }

  constexpr void through_reduction(AdjointTable& table, int id, const Node& node, Adjoint g) {
    const int rows = builder_[node.in[0]].width / node.width;
    Adjoint each = both_of(g, [&](int x) { return repeat_as_rows(builder_, x, rows); });
    if (node.kind == Kind::maximum) {
      const Term slopes = algebra_.term(slopes_of_maximum(builder_, id));
      each.value = call<ops::ScaleTangent>(slopes, algebra_.term(each.value)).id;
      if (hazards_.masks(node, 0)) each.taken = algebra_.both(each.taken, slopes.id);
    }
    give(table, node.in[0], each);
  }

  constexpr void through_cumulation(AdjointTable& table, const Node& node, Adjoint g) {
    const auto back = [&](int x) {
      return add_cumulation(builder_, x, node.columns(), !node.from_last());
    };
    const int value = back(whole(g, node.width));
    give(table, node.in[0], {value, is_wide(g.taken) ? back(as_flags(g.taken)) : g.taken});
  }

  // A rejected row of the result takes its row of the left operand out of the other's adjoint, and
  // a rejected column its column of the right one, because either may hold NaN.
  constexpr void through_product(AdjointTable& table, const Node& node, Adjoint g) {
    const int left = node.in[0];
    const int right = node.in[1];
    const int columns = node.columns();
    const int depth = builder_[right].width / columns;
    const bool inputs_first = node.left_major() == input_major;
    const bool is_parameter = builder_[left].kind == Kind::argument;
    const int output = whole(g, node.width);

    int left_taken = g.taken;
    int right_taken = g.taken;
    int by_row = none;
    if (is_wide(g.taken)) {
      const int flags = as_flags(g.taken);
      right_taken = as_rows(builder_.sum(flags, columns), depth);
      if (!is_parameter) {
        by_row = columns == 1 ? flags
                              : add_product(builder_, flags, add_ones(builder_, flags, columns),
                                            output_major);
        left_taken = inputs_first ? as_rows(by_row, depth) : as_columns(by_row, depth);
      }
    }
    if (active_[left]) {
      const int input = algebra_.masked({right, right_taken});
      give_outer(table, left, inputs_first ? input : output, inputs_first ? output : input, columns,
                 left_taken);
    }
    if (!active_[right]) return;
    const Major back = other_major(node.left_major());
    if (is_parameter || !is_wide(left_taken)) {
      give(table, right, {add_product(builder_, left, output, back, columns), right_taken});
    } else if (target_of(left, builder_[left]) != none) {
      give(table, right, {times_shared_rows(node, output, by_row), right_taken});
    } else {
      const int matrix = algebra_.masked({left, left_taken});
      give(table, right, {add_product(builder_, matrix, output, back, columns), right_taken});
    }
  }

  // The same without a masked copy of the matrix for each sample. All samples leave out what is not
  // finite, and one that has taken such a row gets NaN.
  constexpr int times_shared_rows(const Node& product, int output, int taken_rows) {
    const int columns = product.columns();
    const Term matrix = algebra_.term(product.in[0]), flaws = matrix - matrix;
    const int finite = call<ops::Where>(flaws, 0, matrix).id;
    const int ones = add_ones(builder_, output, builder_[product.in[1]].width / columns);
    const int row_flaws = add_product(builder_, flaws.id, ones, product.left_major());
    const int flaw = builder_.sum(algebra_.masked({row_flaws, taken_rows}));
    const int adjoint =
        add_product(builder_, finite, output, other_major(product.left_major()), columns);
    return (algebra_.term(adjoint) + algebra_.term(flaw)).id;
  }

  // Gives a * b transposed. What is summed over the batch has a kernel for that.
  constexpr void give_outer(AdjointTable& table, int matrix, int a, int b, int columns, int taken) {
    if (const int target = target_of(matrix, builder_[matrix]); target != none) {
      builder_.add_result(Node::accumulate_outer(target, a, b, columns));
      return;
    }
    const bool is_parameter = builder_[matrix].kind == Kind::argument;
    give(table, matrix, {times_transpose(a, b, columns), is_parameter ? always : taken});
  }

  constexpr int times_transpose(int a, int b, int columns) {
    const int rows = builder_[b].width / columns;
    return add_product(builder_, a, add_transpose(builder_, b, rows, columns), output_major, rows);
  }

  // The right sides get A⁻ᵀ g, and A minus that times xᵀ. Each column is a system of its own.
  constexpr void through_solve(AdjointTable& table, int id, const Node& node, Adjoint g) {
    const System with = node.system();
    const int columns = node.columns();
    const int taken = is_wide(g.taken)
                          ? as_rows(builder_.sum(as_flags(g.taken), columns), node.order())
                          : g.taken;
    const int sides =
        add_solve(builder_, node.in[0], whole(g, node.width), transposed(with), columns);
    give(table, node.in[1], {sides, taken});
    if (!active_[node.in[0]]) return;
    int left = (-algebra_.term(algebra_.masked({sides, taken}))).id;
    int right = algebra_.masked({id, taken});
    if (is_transposed(with)) std::swap(left, right);
    if (is_triangular(with)) {
      const int square = times_transpose(left, right, columns);
      give(table, node.in[0],
           {lower_triangle(builder_, square, node.order()), algebra_.any(taken)});
    } else {
      give_outer(table, builder_[node.in[0]].in[0], left, right, columns, algebra_.any(taken));
    }
  }

  constexpr void through_cholesky(AdjointTable& table, int id, const Node& node, Adjoint g) {
    const int n = node.order();
    const int lower = lower_triangle(builder_, whole(g, node.width), n);
    const int inner = lower_half(builder_, add_product(builder_, id, lower, input_major, n), n);
    const int outer = solve_both_sides(builder_, id, inner, System::lower_transposed, n);
    give(table, node.in[0],
         {lower_half(builder_, plus_transpose(builder_, outer, n), n), algebra_.any(g.taken)});
  }

  constexpr void through_determinant(AdjointTable& table, int id, const Node& node, Adjoint g) {
    int slopes = slopes_of_determinant(builder_, id);
    if (gives_results_ && node.summary() == Summary::determinant) {
      const int singular = add_singularity(builder_, node.in[0], false, node.order());
      slopes = add_map<ops::Checked>(builder_, {algebra_.masked({singular, g.taken}), slopes});
    }
    give(table, builder_[node.in[0]].in[0],
         {(algebra_.term(g.value) * algebra_.term(slopes)).id, g.taken});
  }

  // Each step of the open reversed loop then has a row of that table's adjoint to itself.
  constexpr bool reads_row_of_step(const Node& gather) const {
    const int loop = builder_.current_loop();
    if (loop == none || !builder_[loop].is_reversed_loop()) return false;
    const int forward = builder_[loop].in[0];
    return gather.in[1] == Builder::step_number(forward) && gather.scope == forward &&
           builder_[gather.in[0]].scope != forward;
  }

  constexpr void through_gather(AdjointTable& table, const Node& node, Adjoint g) {
    const Node source = builder_[node.in[0]];
    const int row = whole(g, node.width);
    if (const int target = target_of(node.in[0], source); target != none) {
      builder_.add_result(Node::accumulate_at(target, row, node.in[1], node.rows()));
      return;
    }
    if (reads_row_of_step(node)) {
      const auto record = [&](int x) {
        return builder_.record(builder_.widen(x, node.width), node.rows(), node.in[1]);
      };
      recorded_.push({node.in[0], both_of({row, g.taken}, record)});
      return;
    }
    give(table, node.in[0], both_of({row, g.taken}, [&](int x) {
           const int part = builder_.widen(x, node.width);
           return builder_.add(
               Node::scatter(node.type, source.width, part, node.in[1], node.rows()));
         }));
  }
};

}  // namespace fg::detail
