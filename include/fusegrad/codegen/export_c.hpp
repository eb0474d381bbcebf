// Writes a model as a C header that needs nothing of this library.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fusegrad/calls/programs.hpp"
#include "fusegrad/codegen/c_writer.hpp"
#include "fusegrad/core/files/replace_file.hpp"
#include "fusegrad/cpu/runtime/lower.hpp"
#include "fusegrad/io/checkpoint/contents.hpp"
#include "fusegrad/nn/linear.hpp"

namespace fg {
namespace detail::inline FG_ISA {

template <int In, int Out, class T, bool Bias>
constexpr auto input_of(const Linear<In, Out, T, Bias>* /*layer*/) {
  return Vec<In, T>{};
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
      return first_not_void<typename decltype(first_input<Bare<Member>>())::type...>();
    };
    return decltype(with_members(std::declval<Object&>(), among)){};
  }
}

template <class T>
struct Forward {
  constexpr auto operator()(const auto& model, auto input) const { return model(cast<T>(input)); }
};

template <class Leaves>
std::string c_header(const std::string& name, int inputs, const PlanView& plan,
                     const OperationText* texts, const Leaves& leaves) {
  const CWriter<typename Leaves::value_type> writer(name, plan, texts, leaves, inputs);
  const int outputs = writer.variables().outputs;
  return message_of("/* ", name, "(in, out) reads ", inputs, " floats and writes ", outputs,
                    ". Exported by fusegrad; C99 or C++. */\n#ifndef FUSEGRAD_EXPORT_", name,
                    "\n#define FUSEGRAD_EXPORT_", name, "\n\n#include <math.h>\n\nenum { ", name,
                    "_inputs = ", inputs, ", ", name, "_outputs = ", outputs, " };\n\n",
                    writer.variables().weights.definition(), "static inline void ", name,
                    "(const float* in, float* out) {\n", writer.body, "}\n\n#endif\n");
}

constexpr bool calls_external(Nodes graph) {
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].kind == Kind::external) return true;
  }
  return false;
}

constexpr bool has_open_trajectory(Nodes graph) {
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].kind == Kind::output_step && graph.at[id].target() != none) return true;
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
      using P = Passes<EvalProgram<T>>;  // as fg::eval runs it
      static_assert(!calls_external(P::graph),
                    "fg: export_c cannot write fg::external, whose code it does not see; export "
                    "the network alone, or write that function with fg's operations");
      if constexpr (can_lower<EvalProgram<T>>) {
        have_verified<P>();
        const std::string file = path_text(path);
        const std::string function(name);
        check_c_name(function);
        // By its members, as it is traced, and not as it may choose to be saved.
        const std::tuple<> nothing;
        Contents<false> contents(file, nothing);
        for_each_named_leaf(
            model, [&](const std::string& key, const auto& leaf) { contents.add(key, leaf); });
        replace_file(file, c_header(function, Floats::width, view_of<P>(), texts_of<P>.data(),
                                    contents.entries));
      }
    }
  }
}

}  // namespace FG_ISA
}  // namespace fg
