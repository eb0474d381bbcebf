// A finished plan as plain tables, for what reads it at run time: the verifier, `explain` and the
// export to C.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "fusegrad/base/names.hpp"
#include "fusegrad/compiler/plan/passes.hpp"

namespace fg::detail {

struct PlanView {
  Nodes graph;
  FusionView fusion;
  const Placement* places;
  const KernelCode* kernels;
  const Instruction* instructions;
  const Address* addresses;
  Spaces spaces;
  int pitch;  // the elements that a per-sample number takes
  int scratch_bytes;
};

// Derivative rules stay behind, or they would all be compiled.
template <class P>
inline constexpr auto plain_graph = [] {
  auto graph = P::graph;
  for (Node& node : graph.nodes) node.rule = nullptr;
  return graph;
}();

template <class P>
PlanView view_of() {
  return {plain_graph<P>,    P::fusion, P::memory.of, P::code.kernels,        P::code.instructions,
          P::code.addresses, P::spaces, P::pitch,     P::memory.scratch_bytes};
}

struct OperationText {
  std::string_view name{};
  std::string_view c_for_reals{}, c_for_integers{};  // empty if it has none
};

template <class Op>
constexpr OperationText text_of() {
  if constexpr (requires { typename Op::Definition; }) {
    return text_of<typename Op::Definition>();
  } else {
    OperationText text{type_name<Op>()};
    if constexpr (requires { Op::c_spelling; })
      text.c_for_reals = text.c_for_integers = Op::c_spelling;
    if constexpr (requires { Op::c_for_integers; }) text.c_for_integers = Op::c_for_integers;
    return text;
  }
}

template <bool IsMap, std::uint64_t Key>
constexpr OperationText text_of_node() {
  if constexpr (IsMap) return text_of<OperationOf<Key>>();
  return {};
}

template <class P, int... Id>
constexpr std::array<OperationText, P::size> list_texts(
    std::integer_sequence<int, Id...> /*nodes*/) {
  return {
      text_of_node<P::graph.nodes[Id].kind == Kind::map, P::graph.nodes[Id].payload().bits>()...};
}

// By node.
template <class P>
inline constexpr auto texts_of = list_texts<P>(std::make_integer_sequence<int, P::size>{});

}  // namespace fg::detail
