// A whole function with a derivative rule of the user's own.
#pragma once

#include <tuple>
#include <utility>

#include "fusegrad/compiler/autodiff/nested.hpp"
#include "fusegrad/language/functions/shapes.hpp"

namespace fg {
namespace detail {

template <class... X>
constexpr std::tuple<X...> cut_into(Tracer& tracer, int joined) {
  int end = 0;
  const auto next = [&](int width) {
    return tracer.slice(joined, std::exchange(end, end + width), width);
  };
  return {X(tracer, next(X::width))...};
}

// The derivative of a `ruled` node of type Y, whose input is the X one after another.
template <class Rule, class Y, class... X>
struct FG_PER_ISA OwnRule {
  using S = ScalarOf<Y>;

  template <class Like, class Given>
  static constexpr int adjoint_like(Tracer& tracer, const Given& given) {
    return node_of<Like::width, S>(tracer, row_major(given));
  }

  static constexpr int pull_back(Tracer& tracer, int node, int adjoint) {
    const int input = tracer[node].in[1];
    const auto derivative = [&](auto... x) {
      return Rule::derivative(Y(tracer, adjoint), Y(tracer, node), x...);
    };
    const auto adjoints = std::apply(derivative, cut_into<X...>(tracer, input));
    constexpr bool one_each = sizeof...(X) == 1 || requires {
      requires std::tuple_size<Bare<decltype(adjoints)>>::value == sizeof...(X);
    };
    static_assert(one_each,
                  "fg: the derivative of an operation with several operands returns a std::tuple "
                  "with an adjoint for each, but this one does not");
    if constexpr (sizeof...(X) == 1) {
      return tracer.stored(adjoint_like<X...>(tracer, adjoints));
    } else if constexpr (one_each) {
      const auto join = [&](const auto&... each) {
        const int parts[] = {adjoint_like<X>(tracer, each)...};
        return tracer.concat(parts, sizeof...(X));
      };
      return std::apply(join, adjoints);
    }
    return input;
  }

  static constexpr void apply(Builder& builder, int node, int adjoint, int* result) {
    if (!__builtin_is_constant_evaluated()) return;
    auto& tracer = static_cast<Tracer&>(builder);
    if (adjoint != none) {
      *result = pull_back(tracer, node, adjoint);
      return;
    }
    // The rule is linear in the adjoint, so its slopes by that are the function's, transposed.
    const int variable = tracer.open_variable(add_ones(tracer, node, Y::width));
    *result =
        Differentiation(tracer, variable, pull_back(tracer, node, variable)).jacobian().tangent;
  }
};

template <class Rule>
struct WithRule {
  template <class... A>
  static constexpr auto traced(Tracer& tracer, const A&... operands) {
    using S = RealScalar<A...>;
    const int parts[] = {intern_row_major<S>(tracer, operands)...};
    const int input = tracer.stored(tracer.concat(parts, sizeof...(A)));
    const auto value = std::apply([](auto... all) { return Rule::value(all...); },
                                  cut_into<RowMajorLike<A, S>...>(tracer, input));
    using Y = RowMajorLike<Bare<decltype(value)>, S>;
    const int stored = tracer.stored(node_of<Y::width, S>(tracer, row_major(value)));
    const Node node = Node::ruled(type_of<S>, Y::width, stored, input,
                                  OwnRule<Rule, Y, RowMajorLike<A, S>...>::apply);
    // Two rules may give one value, so it is not shared.
    return Y(tracer, tracer.add_distinct(node, tracer.current_loop()));
  }

  template <class... A>
  FG_PER_ISA static constexpr auto plain(const A&... operands) {
    using S = RealScalar<A...>;
    return Rule::value(Reshape<shape_of<A>.rows>::plain(flat_as<S>(operands))...);
  }
};

}  // namespace detail

/// Rule::value(x...), differentiated by Rule::derivative(g, y, x...). That gives the adjoint of x,
/// or a tuple of one for each operand, from the result y and its adjoint g.
template <class Rule, detail::Operand... A>
  requires(sizeof...(A) > 0)
FG_PER_ISA constexpr auto custom_vjp(A&&... operands) {
  return detail::apply_primitive<detail::WithRule<Rule>>(std::forward<A>(operands)...);
}

}  // namespace fg
