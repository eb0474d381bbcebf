// Writes a model as a C header that needs nothing of this library.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fusegrad/expr/trace.hpp"
#include "fusegrad/io/c_writer.hpp"
#include "fusegrad/io/contents.hpp"
#include "fusegrad/io/replace_file.hpp"
#include "fusegrad/nn/linear.hpp"

namespace fg {
namespace detail::inline FG_ISA {

template <int In, int Out, class T, bool Bias>
constexpr auto input_of(const Linear<In, Out, T, Bias>* /*layer*/) {
  return Vec<In, T>{};
}

template <class First = void, class... Rest>
constexpr auto first_found() {
  if constexpr (!std::is_void_v<First> || sizeof...(Rest) == 0) {
    return std::type_identity<First>{};
  } else {
    return first_found<Rest...>();
  }
}

// The input of the first Linear among the members, or void.
template <class Object>
constexpr auto first_input() {
  if constexpr (requires(Object* object) { input_of(object); }) {
    return std::type_identity<decltype(input_of(std::declval<Object*>()))>{};
  } else if constexpr (Leaf<Object> || !Composite<Object>) {
    return std::type_identity<void>{};
  } else if constexpr (is_array<Object>) {
    return first_input<Bare<decltype(std::declval<Object&>()[0])>>();
  } else {
    const auto among = []<class... Member>(Member&... /*members*/) {
      return first_found<typename decltype(first_input<Bare<Member>>())::type...>();
    };
    return decltype(with_members(std::declval<Object&>(), among)){};
  }
}

template <class T>
struct Forward {
  constexpr auto operator()(const auto& model, auto input) const { return model(cast<T>(input)); }
};

template <class Op>
constexpr CSpelling c_spelling_of() {
  if constexpr (requires { typename Op::Definition; }) {
    return c_spelling_of<typename Op::Definition>();
  } else {
    CSpelling spelling{0, operation_name<Op>()};
    if constexpr (requires { Op::c_spelling; })
      spelling.for_reals = spelling.for_integers = Op::c_spelling;
    if constexpr (requires { Op::c_for_integers; }) spelling.for_integers = Op::c_for_integers;
    return spelling;
  }
}

template <Kind Of, std::uint64_t Key>
constexpr CSpelling c_spelling_of_node() {
  CSpelling spelling;
  if constexpr (Of == Kind::map) {
    spelling = c_spelling_of<OperationOf<Key>>();
    spelling.key = Key;
  }
  return spelling;
}

template <class T, int... Id>
constexpr std::array<CSpelling, sizeof...(Id)> c_spellings_in(
    std::integer_sequence<int, Id...> /*ids*/) {
  return {c_spelling_of_node<traced_graph<T>.nodes[Id].kind, traced_graph<T>.nodes[Id].bits>()...};
}

template <class Leaves>
std::string c_header(const std::string& name, int inputs, Nodes graph,
                     std::span<const CSpelling> spellings, const Leaves& leaves) {
  const CStorage<> storage(name, graph, leaves);
  const CWriter<> writer(storage, spellings);
  return message_of("/* ", name, "(in, out) reads ", inputs, " floats and writes ", writer.outputs,
                    ". Exported by fusegrad; C99 or C++. */\n#ifndef FUSEGRAD_EXPORT_", name,
                    "\n#define FUSEGRAD_EXPORT_", name, "\n\n#include <math.h>\n\nenum { ", name,
                    "_inputs = ", inputs, ", ", name, "_outputs = ", writer.outputs, " };\n\n",
                    storage.weights.definition(), "static inline void ", name,
                    "(const float* in, float* out) {\n", writer.body, "}\n\n#endif\n");
}

constexpr bool has_open_trajectory(Nodes graph) {
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].kind == Kind::output_step && graph.at[id].attribute != none) return true;
  }
  return false;
}

}  // namespace detail::inline FG_ISA

inline namespace FG_ISA {

/// Writes a header that defines `void name(const float* in, float* out)`, which does what model(x)
/// does. x has the width In, or else that of the model's first Linear.
template <int In = 0, class Path, class Model>
void export_c(const Path& path, std::string_view name, const Model& model) {
  using namespace detail;
  if constexpr (is_reflectable<Model>()) {
    using First = typename decltype(first_input<Model>())::type;
    constexpr bool has_width = In > 0 || (In == 0 && !std::is_void_v<First>);
    static_assert(has_width,
                  "fg: export_c takes the input's width from the first Linear, but this model has "
                  "none; give it, as in fg::export_c<4>(path, name, model)");
    using Input = std::conditional_t<std::is_void_v<First>, Vec<1, CallScalar<Model>>, First>;
    using F = Forward<typename Input::value_type>;
    using Floats = Vec<(In > 0 ? In : Input::width)>;
    if constexpr (!has_width) {
      return;
    } else if constexpr (can_trace<F, Model, Floats>) {
      using T = Trace<F, Model, Floats>;
      static_assert(!has_open_trajectory(traced_graph<T>),
                    "fg: export_c needs a result of fixed width, but got a trajectory of run-time "
                    "length; give its steps as a template argument");
      static constexpr auto spellings =
          c_spellings_in<T>(std::make_integer_sequence<int, traced_graph<T>.size>{});
      const std::string file = path_text(path);
      const std::string function(name);
      check_c_name(function);
      const Contents<false> contents(file, model);
      replace_file(file,
                   c_header(function, Floats::width, traced_graph<T>, spellings, contents.entries));
    }
  }
}

}  // namespace FG_ISA
}  // namespace fg
