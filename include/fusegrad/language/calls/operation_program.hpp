// A user's operation as a graph of built-in ones, for what cannot call its `value`: a GPU's kernel,
// or an ONNX file.
#pragma once

#include <array>

#include "fusegrad/compiler/plan/passes.hpp"
#include "fusegrad/language/functions/custom.hpp"

namespace fg::detail {

template <class Op, class T, int... Operand>
struct OperationProgram {
  static constexpr Mode mode = Mode::stream;
  static constexpr Spaces spaces{sizeof...(Operand), 1};
  static constexpr std::array<int, 1> target_widths{};
  static constexpr bool generic = requires { Op::value((void(Operand), Handle<Term>{})...); };

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Builder builder;
      const Term operands[] = {{&builder, builder.add(Node::argument(type_of<T>, 1, Operand))}...};
      const auto result = Op::value(Handle<Term>{operands[Operand]}...);
      if constexpr (Number<decltype(result)>) {
        builder.add_result(Node::output(0, operands[0].literal(result).id));
      } else {
        builder.add_result(Node::output(0, result.inner.id));
      }
      return freeze<Capacity>(builder);
    }
  };
};

template <class Operation>
struct WithGraph : Operation {
  static constexpr const auto& graph = Frozen<typename Operation::Pass, 32>::graph;
};

}  // namespace fg::detail
