// Collects the contributions to each node's adjoint during a reverse sweep.
#pragma once

#include "fusegrad/compiler/graph/term.hpp"
#include "fusegrad/compiler/ops/logic.hpp"

namespace fg::detail {

inline constexpr int always = -1;

// `value` counts only where `taken` is non-zero. Elsewhere it comes from a branch that `where`
// rejected and may be NaN, so it is selected away and never multiplied by zero. Both may have
// width 1, which stands for the same value in every element.
struct Adjoint {
  int value = none;
  int taken = always;
};

// Arithmetic on adjoints that respects their predicates.
class AdjointAlgebra {
 public:
  constexpr explicit AdjointAlgebra(Builder& builder) : builder_(builder) {}

  constexpr Term term(int id) const { return {&builder_, id}; }

  // The value, with zeros where it does not count.
  constexpr int masked(Adjoint a) const {
    return a.taken == always ? a.value : call<ops::Where>(term(a.taken), term(a.value), 0).id;
  }

  constexpr int both(int taken, int condition) const {
    return taken == always ? condition : add_map<ops::And>(builder_, {taken, condition});
  }

  // Whether any element counts, as a predicate of width 1.
  constexpr int any(int taken) const {
    if (taken == always || builder_[taken].width == 1) return taken;
    return builder_.sum(call<ops::NotEqual>(term(taken), 0).id);
  }

  constexpr Adjoint add(Adjoint a, Adjoint b) const {
    if (a.value == none) return b;
    if (a.taken == b.taken) return {(term(a.value) + term(b.value)).id, a.taken};
    const Term left = term(masked(a));
    return {(left + term(masked(b))).id, either(a.taken, b.taken)};
  }

  constexpr Adjoint slice(Adjoint a, int first, int width) const {
    const auto part = [&](int id) {
      return id == always || builder_[id].width == 1 ? id : builder_.slice(id, first, width);
    };
    return {part(a.value), part(a.taken)};
  }

  // The adjoint of an operand of width 1 that was broadcast to `width`.
  constexpr Adjoint total(Adjoint a, int width) const {
    const int taken = any(a.taken);
    const int value = taken == a.taken ? a.value : masked(a);
    return {builder_[value].width == 1 ? (term(value) * width).id : builder_.sum(value), taken};
  }

 private:
  constexpr bool is_negation(int a, int b) const {
    return builder_[a].applies<ops::Not>() && builder_[a].in[0] == b;
  }

  // The two branches of one `where` together cover what reached it.
  constexpr int either(int a, int b) const {
    if (a == always || b == always || is_negation(a, b) || is_negation(b, a)) return always;
    const Node x = builder_[a];
    const Node y = builder_[b];
    if (x.applies<ops::And>() && y.applies<ops::And>() && x.in[0] == y.in[0] &&
        (is_negation(x.in[1], y.in[1]) || is_negation(y.in[1], x.in[1]))) {
      return x.in[0];
    }
    return add_map<ops::Or>(builder_, {a, b});
  }

  Builder& builder_;
};

// Contributions may cover part of a node. They are joined by one concatenation at the end, which
// is cheaper than padding each with zeros.
class AdjointTable {
 public:
  constexpr AdjointTable(Builder& builder, int node_count)
      : builder_(builder), algebra_(builder), first_piece_(node_count) {}

  constexpr bool has(int node) const { return first_piece_[node] != 0; }

  constexpr void add(int node, Adjoint adjoint, int first, int width) {
    for (int link = first_piece_[node]; link != 0; link = pieces_[link - 1].next) {
      Piece& piece = pieces_[link - 1];
      if (piece.first != first || piece.width != width) continue;
      piece.adjoint = algebra_.add(piece.adjoint, adjoint);
      return;
    }
    first_piece_[node] = pieces_.push({adjoint, first, width, first_piece_[node]}) + 1;
  }

  // The whole adjoint of a node that has one.
  constexpr Adjoint of(int node) const {
    const int width = builder_[node].width;
    if (const Piece& only = pieces_[first_piece_[node] - 1];
        only.next == 0 && only.width == width) {
      return only.adjoint;
    }
    const int zero = builder_.literal(0, builder_[node].type);
    List<Piece> segments;
    bool conditional = false;
    for (int first = 0; first < width; first += segments[segments.size() - 1].width) {
      const Piece segment = segment_from(node, first);
      conditional = conditional || segment.adjoint.taken != always;
      segments.push(segment);
    }
    List<int> values;
    List<int> predicates;
    for (const Piece& segment : segments) {
      const auto [value, taken] = segment.adjoint;
      values.push(builder_.widen(value == none ? zero : value, segment.width));
      if (!conditional) continue;
      const int constant = builder_.literal(value == none ? 0 : 1, builder_[node].type);
      predicates.push(builder_.widen(taken == always ? constant : taken, segment.width));
    }
    return {builder_.concat(values.begin(), values.size()),
            conditional ? builder_.concat(predicates.begin(), predicates.size()) : always};
  }

 private:
  struct Piece {
    Adjoint adjoint;
    int first = 0;
    int width = 0;
    int next = 0;  // links count from 1, so that 0 ends a chain
  };

  // The sum of the pieces over the longest run from `first` in which none starts or ends.
  constexpr Piece segment_from(int node, int first) const {
    int end = builder_[node].width;
    for (int link = first_piece_[node]; link != 0; link = pieces_[link - 1].next) {
      const Piece& piece = pieces_[link - 1];
      const int edge = piece.first > first ? piece.first : piece.first + piece.width;
      if (edge > first && edge < end) end = edge;
    }
    Adjoint sum;
    for (int link = first_piece_[node]; link != 0; link = pieces_[link - 1].next) {
      const Piece& piece = pieces_[link - 1];
      if (piece.first > first || piece.first + piece.width < end) continue;
      sum = algebra_.add(sum, algebra_.slice(piece.adjoint, first - piece.first, end - first));
    }
    return {sum, first, end - first};
  }

  Builder& builder_;
  AdjointAlgebra algebra_;
  List<int> first_piece_;
  List<Piece> pieces_;
};

}  // namespace fg::detail
