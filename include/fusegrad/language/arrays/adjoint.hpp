// The adjoint of a reduction's operand. The graph differentiates the reduction as it would for one
// sample, and its result is cut into passes where it reduces again.
#pragma once

#include "fusegrad/language/arrays/nodes.hpp"

namespace fg::detail {

// The operands are the reduction's adjoint, its divisor, its own operand, and then the results of
// the graph's reductions that are known so far. It is what the next one reduces or, if none is
// left, the adjoint. A minimum shares out its adjoint as a maximum does.
template <Reduction How, class T, class... Operand>
struct AdjointNode : MapNode<void, T, Operand...> {
  template <class Caller>
  static constexpr int intern(StreamGraph& graph) {
    const int given[] = {Operand::template intern<Caller>(graph)...};
    Builder whole;
    differentiate(whole);
    List<int> copies(whole.size());
    for (int id = 0, next_known = first_known; id < whole.size(); ++id) {
      Node node = whole[id];
      for (int& operand : node.in) operand = operand == none ? none : copies[operand];
      if (node.kind == Kind::argument) {
        copies[id] = given[node.leaf()];
      } else if (node.is(Form::head) && next_known < int{sizeof...(Operand)}) {
        copies[id] = given[next_known++];
      } else if (node.is(Form::head) || node.is_result()) {
        return node.in[0];
      } else {
        if (node.is(Form::formula)) node.width = stream_width;
        node.backward = false;
        copies[id] = node.applies<ops::Copy>() ? node.in[0] : graph.add(node);
      }
    }
    return none;
  }

 private:
  static constexpr int adjoint = 0, divisor = 1, elements = 2, first_known = 3;

  static constexpr void differentiate(Builder& whole) {
    const auto leaf = [&](int index, int width) {
      return Term{&whole, whole.add(Node::argument(type_of<T>, width, index))};
    };
    Term result{&whole, whole.reduce(is_extreme(How) ? Kind::maximum : Kind::sum,
                                     leaf(elements, stream_width).id)};
    if (How == Reduction::mean) result = result / leaf(divisor, 1);
    add_gradients(whole, result.id, {leaf(adjoint, 1).id},
                  [](int index) { return index == elements; });
  }
};

template <Reduction How, class T, class... A>
auto adjoint_through(const A&... operands) {
  return AdjointNode<How, T, Bare<decltype(as_node<T>(operands))>...>{
      {{}, {as_node<T>(operands)...}}};
}

}  // namespace fg::detail
