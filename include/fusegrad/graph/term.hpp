// The handle in which derivative rules are written: a node of any width and type.
#pragma once

#include <type_traits>

#include "fusegrad/graph/builder.hpp"
#include "fusegrad/ops/arithmetic.hpp"

namespace fg::detail::inline FG_ISA {

struct Term {
  Builder* builder = nullptr;
  int id = none;

  constexpr const Node& node() const { return (*builder)[id]; }

  // Whether it is a literal that can be folded with another without overflowing.
  constexpr bool is_small_literal() const {
    return node().kind == Kind::literal && (node().bits << 1 >> 53) < 1023 + 32;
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

template <class Op, int Arity>
constexpr void derivative_rule(Builder& builder, int node, int adjoint, int* operand_adjoints) {
  const Term g{&builder, adjoint};
  const Term y{&builder, node};
  const auto operand = [&](int i) { return Term{&builder, builder[node].in[i]}; };
  if constexpr (Arity == 1) {
    operand_adjoints[0] = Op::derivative(g, y, operand(0)).id;
  } else {
    std::array<Term, Arity> adjoints;
    if constexpr (Arity == 2) adjoints = Op::derivative(g, y, operand(0), operand(1));
    if constexpr (Arity == 3) adjoints = Op::derivative(g, y, operand(0), operand(1), operand(2));
    for (int i = 0; i < Arity; ++i) operand_adjoints[i] = adjoints[i].id;
  }
}

// Adds one element-wise node. Operands of width 1 broadcast.
template <class Op, class... Id>
constexpr int add_map(Builder& builder, Id... operands) {
  Node node{Kind::map, Type::f32, 1, {none, none, none}, 0, key_of<Op>};
  node.costly = ops::Costly<Op>;
  if constexpr (requires { Op::slope; }) node.slope = Op::slope;
  int count = 0;
  for (const int operand : {operands...}) {
    node.in[count++] = operand;
    node.type = builder[operand].type;
    if (builder[operand].width > node.width) node.width = builder[operand].width;
  }
  if constexpr (ops::Differentiable<Op>) {
    node.attribute = 1;
    node.rule = derivative_rule<Op, sizeof...(Id)>;
  }
  // A constant divisor is no pole.
  if (std::is_same_v<Op, ops::Divide> && builder[node.in[1]].kind == Kind::literal)
    node.slope = ops::Slope::ordinary;
  const int id = builder.add(node);
  // The derivative will find this node. Without one, it is dropped.
  if constexpr (requires { typename Op::Alongside; })
    add_map<typename Op::Alongside>(builder, operands...);
  return id;
}

// The slope of an element-wise node by one operand, or none.
constexpr int slope_of(Builder& builder, int id, int operand) {
  const Node node = builder[id];
  int slopes[3] = {none, none, none};
  node.rule(builder, id, builder.literal(1, node.type), slopes);
  return slopes[operand];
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
  return {any.builder, add_map<Op>(*any.builder, id_of(operands)...)};
}

// Folding literals removes the seed of 1, and the chain of constant factors that follows it.
constexpr Term operator*(Term a, Term b) {
  if (a.builder->is_literal(a.id, 1)) return b;
  if (b.builder->is_literal(b.id, 1)) return a;
  if (a.is_small_literal() && b.is_small_literal()) {
    return a.literal(a.node().literal() * b.node().literal());
  }
  return call<ops::Multiply>(a, b);
}
constexpr Term operator/(Term a, Term b) {
  if (a.is_small_literal() && b.is_small_literal() && b.node().literal() >= 1) {
    return a.literal(a.node().literal() / b.node().literal());
  }
  return b.builder->is_literal(b.id, 1) ? a : call<ops::Divide>(a, b);
}
constexpr Term operator-(Term a) {
  return a.is_small_literal() ? a.literal(-a.node().literal()) : call<ops::Negate>(a);
}
constexpr Term operator+(Term a, Term b) { return call<ops::Add>(a, b); }
constexpr Term operator-(Term a, Term b) { return call<ops::Subtract>(a, b); }

}  // namespace fg::detail::inline FG_ISA
