// Forward-mode differentiation along several directions at once. A node's tangent is a matrix with
// a row for each element and a column for each direction, so the graph grows with neither.
#pragma once

#include "fusegrad/compiler/autodiff/activity.hpp"
#include "fusegrad/compiler/autodiff/funnels.hpp"
#include "fusegrad/compiler/autodiff/hazards.hpp"
#include "fusegrad/compiler/autodiff/linalg_rules.hpp"
#include "fusegrad/compiler/autodiff/slopes.hpp"
#include "fusegrad/compiler/graph/replay.hpp"

namespace fg::detail {

// A reverse sweep is taken to cost as much as this many directions, which lie side by side.
inline constexpr int directions_per_reverse_sweep = 4;

struct Dual {
  int value = none;
  int tangent = none;
};

class ForwardSweep {
 public:
  // `active` is what find_active gives for `variable`, which was opened in the current loop.
  constexpr ForwardSweep(Builder& builder, const List<bool>& active, int variable, int directions)
      : builder_(builder),
        active_(active),
        variable_(variable),
        directions_(directions),
        hazards_(builder),
        replay_(builder, variable, active.size()),
        funnels_(builder, active, variable, hazards_, replay_),
        tangents_(active.size() - variable) {}

  // A loop has ended and can take no more states, so then everything is added again, with its
  // tangents beside it. What only the first copy needs is pruned later.
  constexpr Dual run(int seed, int root) {
    const bool has_loop = passes_loop();
    const int end = active_.size();
    if (has_loop) own_nodes_.find(builder_, variable_, end);
    tangents_[0] = seed;
    for (int id = variable_ + 1; id < end; ++id) {
      if (has_loop && own_nodes_.holds(id)) replay_.copy(id);
      const Node& node = builder_[id];
      const bool wanted = needs_tangent(id);
      const int simple = wanted && !has_loop && node.width == 1 ? through_arithmetic(node) : none;
      tangents_.at[id - variable_] = wanted && simple == none ? tangent_for(id) : simple;
    }
    return {replay_[root], spread(root, builder_[root].width)};
  }

 protected:
  constexpr Term term(int id) const { return {&builder_, id}; }

  constexpr bool passes_loop() const {
    const Nodes graph{builder_.graph().at, active_.size()};
    for (int id = variable_; id < graph.size; ++id)
      if (active_.at[id] && graph.at[id].kind == Kind::state) return true;
    return false;
  }

  constexpr bool needs_tangent(int id) const {
    return active_.at[id] || (builder_[id].kind == Kind::carry && active_[builder_[id].in[0]]);
  }

  // Takes an original node. Gives none for a tangent of zeros.
  constexpr int tangent(int id) const {
    return id < variable_ ? none : tangents_.at[id - variable_];
  }

  // The tangent of a node that is broadcast to `width`, zeros included.
  constexpr int spread(int id, int width) {
    const int known = tangent(id);
    const int rows = width / builder_[id].width;
    return builder_.widen(known == none ? builder_.literal(0, builder_[id].type)
                                        : repeat_as_rows(builder_, known, rows),
                          width * directions_);
  }
  constexpr int dense(int id) { return spread(id, builder_[id].width); }

  constexpr int add(int a, int b) { return a == none ? b : b == none ? a : (term(a) + term(b)).id; }

  // A mechanism's equations are mostly sums and products of single numbers. This gives their
  // tangents in a fraction of the steps that the general rule takes the compiler, and none for
  // other nodes.
  constexpr int through_arithmetic(const Node node) {
    const std::uint64_t key = node.kind == Kind::map ? node.payload().bits : 0;
    const bool multiplies = key == key_of<ops::Multiply>, subtracts = key == key_of<ops::Subtract>;
    if (!multiplies && !subtracts && key != key_of<ops::Add>) return none;
    int a = tangent(node.in[0]), b = tangent(node.in[1]);
    if (multiplies && a != none) a = add_map<ops::Multiply>(builder_, {node.in[1], a});
    if (multiplies && b != none) b = add_map<ops::Multiply>(builder_, {node.in[0], b});
    if (b == none) return a;
    if (a == none) return subtracts ? add_map<ops::Negate>(builder_, {b}) : b;
    return subtracts ? add_map<ops::Subtract>(builder_, {a, b})
                     : add_map<ops::Add>(builder_, {a, b});
  }

  constexpr int tangent_for(int id) {
    const Node original = builder_[id];
    const int operand = original.in[0];
    Node node = builder_[replay_[id]];
    const int width = node.width;
    node.width *= directions_;
    switch (node.kind) {
      case Kind::map:
        return through_map(replay_[id], original);
      case Kind::product:
        if (const int entry = funnels_.entry_to(id, directions_); entry != none) {
          const int slopes = funnels_.transposed_jacobian(entry, id);
          return add_product(builder_, slopes, dense(entry), input_major, directions_);
        }
        return through_product(builder_[replay_[id]], original);
      case Kind::insert:
        return through_concat(id);
      case Kind::slice:
        return builder_.slice(dense(operand), node.first() * directions_, node.width);
      case Kind::maximum: {
        const int slopes = slopes_of_maximum(builder_, replay_[id]);
        const int each = hazards_.masks(original, 0)
                             ? chosen(slopes, operand, builder_[operand].width)
                             : scaled(slopes, operand, builder_[operand].width);
        return builder_.sum(each, node.width);
      }
      case Kind::factor:
        if (node.factoring() != Factoring::cholesky) return dense(operand);
        return through_cholesky(replay_[id], dense(operand));
      case Kind::solve:
        return through_solve(replay_[id], original);
      case Kind::pivots:
        return add_product(builder_, slopes_of_determinant(builder_, replay_[id]), tangent(operand),
                           output_major, directions_);
      case Kind::ruled: {
        int slopes = none;
        node.rule(builder_, replay_[id], none, &slopes);
        return add_product(builder_, slopes, dense(original.in[1]), input_major, directions_);
      }
      case Kind::state:
        node.in[0] = spread(operand, width);
        return builder_.add_copy(node);
      case Kind::next:
      case Kind::record:
        node.in[1] =
            node.kind == Kind::next ? spread(original.in[1], width) : dense(original.in[1]);
        [[fallthrough]];
      case Kind::carry:
      case Kind::final:
        node.in[0] = tangent(operand);
        return builder_.add_copy(node);
      case Kind::cumulate:
        return add_cumulation(builder_, dense(operand), node.columns() * directions_,
                              node.from_last());
      // These are linear, and treat a row of the tangent as they treat an element.
      case Kind::convert:
      case Kind::sum:
      case Kind::gather:
      case Kind::scatter:
      case Kind::transpose:
        node.in[0] = dense(operand);
        return builder_.add(node);
      FG_KINDS_WITHOUT_DERIVATIVE:
        break;
    }
    return none;
  }

  // Each row of an operand's tangent times that element's slope.
  constexpr int scaled(int slopes, int operand, int width) {
    if (builder_[operand].width < builder_[slopes].width) {
      return add_outer(builder_, slopes, dense(operand));
    }
    const int factors = repeat_as_columns(builder_, slopes, directions_);
    return (term(factors) * term(spread(operand, width))).id;
  }

  // The same, where a slope of 0 rejects a tangent that may be infinite.
  constexpr int chosen(int slopes, int operand, int width) {
    const Term factors = term(repeat_as_columns(builder_, slopes, directions_));
    return call<ops::Where>(factors, factors * term(spread(operand, width)), 0).id;
  }

  // The same, where a slope may be infinite.
  constexpr int steeply_scaled(int slopes, int operand, int width) {
    const int factors = repeat_as_columns(builder_, slopes, directions_);
    return add_map<ops::ScaleTangent>(builder_, {spread(operand, width), factors});
  }

  // An element-wise operation has a diagonal Jacobian, so its rule for adjoints serves tangents.
  constexpr int through_map(int id, const Node& original) {
    const Node node = builder_[id];
    if (node.applies<ops::Where>()) {
      const int condition = repeat_as_columns(builder_, node.in[0], directions_);
      const auto branch = [&](int operand) {
        return tangent(operand) == none ? builder_.literal(0, node.type)
                                        : spread(operand, node.width);
      };
      const int first = branch(original.in[1]);
      const int choice = add_map<ops::Where>(builder_, {condition, first, branch(original.in[2])});
      return builder_.widen(choice, node.width * directions_);
    }
    int total = none;
    for (int i = 0; i < most_operands; ++i) {
      if (tangent(original.in[i]) != none) total = add(total, through_operand(id, original, i));
    }
    return total == none ? none : builder_.widen(total, node.width * directions_);
  }

  constexpr int through_operand(int id, const Node& original, int i) {
    const int operand = original.in[i];
    const bool steep = original.slope == ops::Slope::pole;
    const bool masks = hazards_.masks(original, i);
    if (directions_ == 1 && !steep && !masks) {
      int parts[most_operands] = {none, none, none};
      original.rule(builder_, id, tangent(operand), parts);
      return parts[i];
    }
    const int slopes = slope_of(builder_, id, i);
    if (slopes == none) return none;
    if (steep) return steeply_scaled(slopes, operand, original.width);
    return masks ? chosen(slopes, operand, original.width)
                 : scaled(slopes, operand, original.width);
  }

  constexpr int through_concat(int last) {
    const Node whole = builder_[last];
    if (whole.first() + builder_[whole.in[1]].width < whole.width) return none;  // not yet whole
    int count = 0;
    for (int id = last; id != none; id = builder_[id].in[0]) ++count;
    List<int> parts(count);
    for (int id = last; id != none; id = builder_[id].in[0])
      parts[--count] = dense(builder_[id].in[1]);
    return builder_.concat(parts.begin(), parts.size());
  }

  constexpr int through_product(const Node node, const Node& original) {
    const int columns = node.columns();
    int total = tangent(original.in[1]);
    if (total != none) {
      total = add_product(builder_, node.in[0], total, node.left_major(), columns * directions_);
    }
    const int left = tangent(original.in[0]);
    if (left == none) return total;
    return add(total, tangent_times(left, node.in[1], node.left_major(), columns));
  }

  constexpr int tangent_times(int left, int right, Major major, int columns) {
    if (directions_ == 1) return add_product(builder_, left, right, major, columns);
    const int depth = builder_[right].width / columns;
    const int rows = builder_[left].width / depth / directions_;
    // The transposed product, which has the directions in its columns.
    if (major == output_major) left = add_transpose(builder_, left, rows, depth);
    const int transposed = add_product(builder_, right, left, input_major, rows * directions_);
    return add_transpose(builder_, transposed, columns, rows);
  }

  // dx = A⁻¹ (db - dA x)
  constexpr int through_solve(int id, const Node& original) {
    const System with = original.system();
    int sides = tangent(original.in[1]);
    if (int matrix = tangent(original.in[0]); matrix != none) {
      if (is_triangular(with))
        matrix = lower_triangle(builder_, matrix, original.order(), directions_);
      const Major major = is_transposed(with) ? input_major : output_major;
      sides = add(sides, (-term(tangent_times(matrix, id, major, original.columns()))).id);
    }
    if (sides == none) return none;
    return add_solve(builder_, builder_[id].in[0], sides, with, original.columns() * directions_);
  }

  // dL = L half(L⁻¹ dA L⁻ᵀ), where dA is the symmetric matrix of the lower triangle.
  constexpr int through_cholesky(int lower, int matrix) {
    const int n = builder_[lower].order();
    const int symmetric = plus_transpose(builder_, lower_half(builder_, matrix, n, directions_), n);
    const int inner = solve_both_sides(builder_, lower, symmetric, System::lower, n);
    return add_product(builder_, lower, lower_half(builder_, inner, n, directions_), output_major,
                       n * directions_);
  }

  Builder& builder_;
  const List<bool>& active_;
  int variable_;
  int directions_;
  Hazards hazards_;
  OwnNodes own_nodes_;
  Replay replay_;
  Funnels funnels_;
  List<int> tangents_;
};

}  // namespace fg::detail
