// Expression templates over whole arrays. An expression owns its sub-expressions, and views arrays.
//
// Each node gives its `value_type`, its `extents()`, and
//
//   arrays, numbers   how many of each its pass reads; an inner reduction counts as an array;
//   reductions        how many it holds, at any depth;
//   gradients         how many arrays with a gradient it holds, at any depth;
//   Function          the first function whose arguments it holds, or void;
//   intern<F>(graph)  adds it to the graph of its pass, in which the arguments of F are shared;
//   visit(f)          calls f on each array, number and inner reduction of its pass, in the order
//                     in which `intern` meets them.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/language/arrays/layout.hpp"
#include "fusegrad/language/arrays/stream_graph.hpp"
#include "fusegrad/language/functions/elementwise.hpp"

namespace fg::detail {

struct ArrayApplier {
  template <class Op, class... A>
  FG_INLINE static auto apply(const A&... operands);
};

template <class Node, class Element>
struct ArrayNode {  // NOLINT(bugprone-crtp-constructor-accessibility): nodes are aggregates
  using value_type = Element;
  using applier = ArrayApplier;
  using Function = void;

  std::vector<std::size_t> shape() const {
    const Extents all = static_cast<const Node&>(*this).extents();
    return {all.of.along + all.first_axis(), all.of.along + most_axes};
  }
  std::size_t size() const { return static_cast<const Node&>(*this).extents().size(); }

  // Unless a node has its own, it is one array of its pass.
  template <class Caller>
  static constexpr int intern(StreamGraph& graph) {
    return graph.array(Node::gradients > 0);
  }
  FG_INLINE void visit(auto&& f) const { f(static_cast<const Node&>(*this)); }
};

template <class E>
concept ArrayExpression = std::is_same_v<typename Bare<E>::applier, ArrayApplier>;

template <class T>
struct NumberNode : ArrayNode<NumberNode<T>, T> {
  static constexpr int arrays = 0, numbers = 1, reductions = 0, gradients = 0;

  T value;

  static Extents extents() { return {}; }
  template <class Caller>
  static constexpr int intern(StreamGraph& graph) {
    return graph.number();
  }
};

// A view of a named container owns nothing, and so is copied as plain bytes.
struct KeepsNothing {};
struct InDeviceMemory {};  // likewise, on a GPU

template <class T, class Keep>
struct Elements : Layout<T> {
  [[no_unique_address]] Keep keeper{};
};

struct NoGradient {};

// The last argument lets argument-dependent lookup find the public operators.
template <class T, class Keep, class Gradient = NoGradient, class InNamespaceFg = Error>
struct LeafNode : ArrayNode<LeafNode<T, Keep, Gradient>, T> {
  static constexpr int arrays = 1, numbers = 0, reductions = 0;
  static constexpr int gradients = std::is_same_v<Gradient, NoGradient> ? 0 : 1;
  static constexpr int position = none;

  Elements<T, Keep> values;
  [[no_unique_address]] Gradient gradient{};

  const LeafNode& leaf() const { return *this; }
  const Extents& extents() const { return values.shape; }
};

template <class T>
LeafNode<T, KeepsNothing> leaf_for(const Layout<T>& layout) {
  return {{}, {layout}};
}

// An array as a function's argument. Its type tells it from the others, so the kernel reads it
// once, sums its gradient in registers, and shares what is computed from it twice.
template <class F, int Position, class Leaf>
struct ArgumentNode : ArrayNode<ArgumentNode<F, Position, Leaf>, typename Leaf::value_type> {
  using Function = F;
  static constexpr int arrays = 1, numbers = 0, reductions = 0, gradients = Leaf::gradients;
  static constexpr int position = Position;

  const Leaf* passed;

  const Leaf& leaf() const { return *passed; }
  const Extents& extents() const { return passed->extents(); }
  template <class Caller>
  static constexpr int intern(StreamGraph& graph) {
    return graph.array(gradients > 0, std::is_same_v<Caller, F> ? Position : none);
  }
};

template <class Op, class T, class... Operand>
struct MapNode : ArrayNode<MapNode<Op, T, Operand...>, T> {
  using Function = typename decltype(first_not_void<typename Operand::Function...>())::type;
  static constexpr int arrays = (Operand::arrays + ...);
  static constexpr int numbers = (Operand::numbers + ...);
  static constexpr int reductions = (Operand::reductions + ...);
  static constexpr int gradients = (Operand::gradients + ...);

  std::tuple<Operand...> operands;

  Extents extents() const {
    const Extents* known = nullptr;
    Extents both;
    visit([&]<class N>(const N& node) FG_INLINE_LAMBDA {
      if constexpr (N::arrays > 0) {
        const Extents& own = node.extents();
        known = known == nullptr || *known == own ? &own : &(both = broadcast(*known, own));
      }
    });
    return *known;
  }

  template <class Caller>
  static constexpr int intern(StreamGraph& graph) {
    return add_map<Op>(graph, {Operand::template intern<Caller>(graph)...});
  }

  FG_INLINE void visit(auto&& f) const {
    [&]<std::size_t... I>(std::index_sequence<I...>) FG_INLINE_LAMBDA {
      (std::get<I>(operands).visit(f), ...);
    }(std::index_sequence_for<Operand...>{});
  }
};

enum class Reduction : unsigned char { sum, mean, max, min };

constexpr bool is_extreme(Reduction how) { return how == Reduction::max || how == Reduction::min; }

template <Reduction How, class Operand>
struct ReductionNode : ArrayNode<ReductionNode<How, Operand>, typename Operand::value_type> {
  using T = typename Operand::value_type;
  static constexpr int arrays = 1, numbers = 0, reductions = 1 + Operand::reductions;
  static constexpr int gradients = Operand::gradients;
  static constexpr Reduction how = How;
  static constexpr bool has_adjoint = gradients > 0;

  Operand operand;
  Extents from;
  Extents to{};
  int dropped_axis = none;  // of the operand, if one axis is reduced and not kept

  // The result, with the operand's axes.
  Layout<T> over_operand(Layout<T> result) const {
    for (int axis = 0; axis < dropped_axis; ++axis) {
      result.shape.of[axis] = result.shape.of[axis + 1];
      result.strides[axis] = result.strides[axis + 1];
    }
    if (dropped_axis != none) {
      result.shape.of[dropped_axis] = 1;
      result.strides[dropped_axis] = 0;
    }
    return result;
  }

  T divisor() const {
    const std::size_t count = How == Reduction::mean && to.size() > 0 ? from.size() / to.size() : 1;
    return static_cast<T>(count);
  }

  const Extents& extents() const { return to; }
};

template <class E>
concept ReductionExpression = requires { E::how; };

// Under stop_gradient. Its adjoint would be 0, and cost several passes.
template <ReductionExpression Reduced>
struct StoppedReduction : Reduced {
  static constexpr bool has_adjoint = false;

  template <class Caller>
  static constexpr int intern(StreamGraph& graph) {
    return graph.array(false);
  }
  FG_INLINE void visit(auto&& f) const { f(*this); }
};

// The node that stands for an operand: itself, the leaf that a wrapper is, or a number.
template <class T, class A>
FG_INLINE decltype(auto) as_node(const A& operand) {
  if constexpr (Number<A>) {
    return NumberNode<T>{{}, static_cast<T>(operand)};
  } else if constexpr (requires { typename A::Leaf; }) {
    return operand.leaf();
  } else if constexpr (ArrayExpression<A>) {
    return operand;
  } else {
    static_assert(never<A>,
                  "fg: a whole-array expression takes arrays and numbers, but met something else; "
                  "wrap it in fg::array(...)");
    return NumberNode<T>{};
  }
}

template <class A>
auto element_tag() {
  if constexpr (ArrayExpression<A>) {
    return typename A::value_type{};
  } else {
    return Weak{};
  }
}

template <class Op, class... A>
FG_INLINE auto ArrayApplier::apply(const A&... operands) {
  constexpr bool has_floats = is_among<float, decltype(element_tag<A>())...>;
  static_assert(!has_floats || !is_among<double, decltype(element_tag<A>())...>,
                "fg: the arrays of an expression must have one element type, but float met double; "
                "convert one of them first");
  using T = std::conditional_t<has_floats, float, double>;
  if constexpr (std::is_same_v<Op, ops::StopGradient> && (ReductionExpression<A> && ...)) {
    return MapNode<Op, T, StoppedReduction<A>...>{{}, {StoppedReduction<A>{operands}...}};
  } else {
    return MapNode<Op, T, Bare<decltype(as_node<T>(operands))>...>{{}, {as_node<T>(operands)...}};
  }
}

}  // namespace fg::detail
