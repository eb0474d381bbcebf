// What the exports share: a model's input, and the plan of a function of it.
#pragma once

#include <string>
#include <type_traits>
#include <utility>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/compiler/plan/view.hpp"
#include "fusegrad/language/calls/programs.hpp"
#include "fusegrad/toolboxes/io/checkpoint/contents.hpp"
#include "fusegrad/toolboxes/nn/linear.hpp"

namespace fg::detail {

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

constexpr bool has_open_trajectory(Nodes graph) {
  for (int id = 0; id < graph.size; ++id) {
    if (graph.at[id].kind == Kind::output_step && graph.at[id].target() != none) return true;
  }
  return false;
}

// The Vec that the model takes, or void after an error.
template <int In, class Model>
constexpr auto exported_input() {
  if constexpr (is_reflectable<Model>()) {
    using First = typename decltype(first_input<Model>())::type;
    constexpr bool has_width = In > 0 || (In == 0 && !std::is_void_v<First>);
    static_assert(has_width,
                  "fg: export_c takes the input's width from the first Linear, but this model has "
                  "none; give it, as in fg::export_c<4>(path, name, model)");
    using Input = std::conditional_t<std::is_void_v<First>, Vec<1, CallScalar<Model>>, First>;
    if constexpr (has_width) return Vec<(In > 0 ? In : Input::width), typename Input::value_type>{};
  }
}

// By its members, as it is traced, and not as it may choose to be saved.
template <class Model>
auto leaves_of(const std::string& path, const Model& model) {
  const std::tuple<> nothing;
  Contents<false> contents(path, nothing);
  for_each_named_leaf(model,
                      [&](const std::string& key, const auto& leaf) { contents.add(key, leaf); });
  return std::move(contents.entries);
}

struct CProgram {
  PlanView plan;
  const OperationText* texts;
  int inputs;
};

// F(model, in), as fg::eval would compute it.
template <class F, class Model, class Input>
FG_PER_ISA CProgram c_program() {
  if constexpr (can_trace<F, Model, Input>) {
    using T = Trace<F, Model, Input>;
    static_assert(!has_open_trajectory(traced_graph<T>),
                  "fg: export_c needs a result of fixed width, but got a trajectory of run-time "
                  "length; give its steps as a template argument");
    using P = cpu::Passes<EvalProgram<T>>;
    static_assert(!has_kind(P::graph, Kind::external),
                  "fg: export_c cannot write fg::external, whose code it does not see; export "
                  "the network alone, or write that function with fg's operations");
    if constexpr (can_lower<EvalProgram<T>>) {
      have_verified<P>();
      return {view_of<P>(), texts_of<P>.data(), Input::width};
    }
  }
  __builtin_unreachable();  // The program has an error, and does not compile.
}

}  // namespace fg::detail
