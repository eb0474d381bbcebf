// The handle in which derivative rules are written: a node of any width and type.
#pragma once

#include <array>
#include <bit>
#include <type_traits>
#include <utility>

#include "fusegrad/compiler/graph/builder.hpp"
#include "fusegrad/compiler/ops/arithmetic.hpp"

namespace fg::detail {

struct Term {
  Builder* builder = nullptr;
  int id = none;

  constexpr const Node& node() const { return (*builder)[id]; }

  // Whether it is a literal that can be folded with another without overflowing.
  constexpr bool is_small_literal() const {
    using F = simd::Format<double>;
    constexpr int most_digits = 32;  // in binary, so that a product of two is a finite float
    return node().kind == Kind::literal &&
           (std::bit_cast<F::Bits>(node().number()) & F::exponent) >> F::mantissa_bits <
               F::bias + most_digits;
  }
  constexpr Term literal(double value) const {
    return {builder, builder->literal(value, node().type)};
  }
};

// Declared ahead, because these operators' own rules are written with them.
constexpr Term operator+(Term a, Term b);
constexpr Term operator-(Term a, Term b);
constexpr Term operator*(Term a, Term b);
constexpr Term operator/(Term a, Term b);
constexpr Term operator-(Term a);

constexpr Term operator+(Term a, double b) { return a + a.literal(b); }
constexpr Term operator-(Term a, double b) { return a - a.literal(b); }
constexpr Term operator*(Term a, double b) { return a * a.literal(b); }
constexpr Term operator/(Term a, double b) { return a / a.literal(b); }
constexpr Term operator+(double a, Term b) { return b.literal(a) + b; }
constexpr Term operator-(double a, Term b) { return b.literal(a) - b; }
constexpr Term operator*(double a, Term b) { return b.literal(a) * b; }
constexpr Term operator/(double a, Term b) { return b.literal(a) / b; }

template <class Op, class Operands>
struct AdjointsOf;

template <class Op, int... I>
struct AdjointsOf<Op, std::integer_sequence<int, I...>> {
  static constexpr void rule(Builder& builder, int node, int adjoint, int* operand_adjoints) {
    if (!__builtin_is_constant_evaluated()) return;
    const std::array<Term, sizeof...(I)> adjoints{Op::derivative(
        Term{&builder, adjoint}, Term{&builder, node}, Term{&builder, builder[node].in[I]}...)};
    ((operand_adjoints[I] = adjoints[I].id), ...);
  }
};

template <class Op>
inline constexpr ops::Slope slope_kind = ops::Slope::ordinary;
template <class Op>
  requires requires { Op::slope; }
inline constexpr ops::Slope slope_kind<Op> = Op::slope;

// Adds one element-wise node. Operands of width 1 broadcast. Each statement here is a step of
// clang's limit on a constant expression, for each node.
template <class Op, int Arity>
constexpr int add_map(Builder& builder, const int (&operands)[Arity]) {
  const Node *const nodes = builder.nodes().at, &last = nodes[operands[Arity - 1]];
  Node node = Node::map(last.type, last.width, key_of<Op>, ops::Differentiable<Op>);
  // A constant divisor is no pole.
  node.slope = std::is_same_v<Op, ops::Divide> && last.kind == Kind::literal ? ops::Slope::ordinary
                                                                             : slope_kind<Op>;
  node.costly = ops::Costly<Op>, node.in[Arity - 1] = operands[Arity - 1];
  for (int i = 0; i < Arity - 1; ++i)
    node.in[i] = operands[i], node.width = node.width == 1 ? nodes[operands[i]].width : node.width;
  if constexpr (requires { Op::alias; }) node.mark_as_alias();
  if constexpr (ops::Differentiable<Op>)
    node.rule = AdjointsOf<Op, std::make_integer_sequence<int, Arity>>::rule;
  const int id = builder.add(node);
  // The derivative will find this node. Without one, it is dropped.
  if constexpr (requires { typename Op::Alongside; })
    add_map<typename Op::Alongside>(builder, operands);
  return id;
}

// Applies an operation to Terms and numbers.
template <class Op, class... Operand>
constexpr Term call(Operand... operands) {
  Term any;
  const auto note = [&]<class O>(O operand) {
    if constexpr (std::is_same_v<O, Term>) any = operand;
  };
  (note(operands), ...);
  const auto id_of = [&]<class O>(O operand) {
    if constexpr (std::is_same_v<O, Term>) {
      return operand.id;
    } else {
      return any.literal(operand).id;
    }
  };
  return {any.builder, add_map<Op>(*any.builder, {id_of(operands)...})};
}

// Folding literals removes the seed of 1, and the chain of constant factors that follows it.
constexpr Term operator*(Term a, Term b) {
  if (a.builder->is_literal(a.id, 1)) return b;
  if (b.builder->is_literal(b.id, 1)) return a;
  if (a.is_small_literal() && b.is_small_literal()) {
    return a.literal(a.node().number() * b.node().number());
  }
  return call<ops::Multiply>(a, b);
}
constexpr Term operator/(Term a, Term b) {
  if (a.is_small_literal() && b.is_small_literal() && b.node().number() >= 1) {
    return a.literal(a.node().number() / b.node().number());
  }
  if (b.builder->is_literal(b.id, 1)) return a;
  // Each step of a loop waits for the one before, so a fixed divisor is inverted outside it.
  if (a.node().scope != none && b.node().scope == none) return a * (1 / b);
  return call<ops::Divide>(a, b);
}
constexpr Term operator-(Term a) {
  return a.is_small_literal() ? a.literal(-a.node().number()) : call<ops::Negate>(a);
}
constexpr Term operator+(Term a, Term b) { return call<ops::Add>(a, b); }
constexpr Term operator-(Term a, Term b) { return call<ops::Subtract>(a, b); }

}  // namespace fg::detail
