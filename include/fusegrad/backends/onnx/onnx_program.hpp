// A graph with what the ONNX writer must know of its operations, as plain tables.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "fusegrad/compiler/plan/view.hpp"
#include "fusegrad/language/calls/operation_program.hpp"

namespace fg::detail {

struct OnnxOperation;

struct OnnxProgram {
  Nodes graph{nullptr, 0};
  const OnnxOperation* operations = nullptr;  // by node
};

struct OnnxOperation {
  std::string_view name{}, spelling{};
  OnnxProgram (*body)() = nullptr;  // of a user's operation without a spelling
};

template <class Program>
OnnxProgram onnx_program();

template <std::uint64_t Key, Type Of, int... Operand>
constexpr OnnxOperation onnx_operation(std::integer_sequence<int, Operand...> /*operands*/) {
  using Op = OperationOf<Key>;
  if constexpr (requires { Op::Definition::onnx_spelling; }) {
    return {text_of<Op>().name, Op::Definition::onnx_spelling};
  } else if constexpr (requires { typename Op::Definition; }) {
    using Body = OperationProgram<typename Op::Definition, ElementOf<Of>, Operand...>;
    if constexpr (Body::generic) return {text_of<Op>().name, {}, onnx_program<WithGraph<Body>>};
  } else if constexpr (requires { Op::onnx_spelling; }) {
    return {text_of<Op>().name, Op::onnx_spelling};
  }
  return {text_of<Op>().name};
}

template <class Program, int Id>
constexpr OnnxOperation onnx_operation_at() {
  constexpr const Node& node = Program::graph.nodes[Id];
  if constexpr (node.kind == Kind::map) {
    return onnx_operation<node.operation(), node.type>(
        std::make_integer_sequence<int, count_operands(node.in)>{});
  } else {
    return {node.traits().name};
  }
}

template <class Program, int... Id>
constexpr std::array<OnnxOperation, sizeof...(Id)> list_onnx_operations(
    std::integer_sequence<int, Id...> /*nodes*/) {
  return {onnx_operation_at<Program, Id>()...};
}

template <class Program>
OnnxProgram onnx_program() {
  static constexpr auto operations =
      list_onnx_operations<Program>(std::make_integer_sequence<int, Program::graph.size>{});
  return {plain_graph<Program>, operations.data()};
}

}  // namespace fg::detail
