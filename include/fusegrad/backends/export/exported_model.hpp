// What the exports share: a model's input, and its numbers under their names.
#pragma once

#include <cstddef>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/language/calls/calls.hpp"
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
  constexpr auto operator()(const auto& model, auto... inputs) const {
    return model(cast<T>(inputs)...);
  }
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
                  "fg: an export takes the input's width from the first Linear, but this model has "
                  "none; give it, as in fg::export_c<4>(path, name, model)");
    using Input = std::conditional_t<std::is_void_v<First>, Vec<1, CallScalar<Model>>, First>;
    if constexpr (has_width) return Vec<(In > 0 ? In : Input::width), typename Input::value_type>{};
  }
}

// A value that is computed from the model's numbers alone; see folding.hpp.
struct FoldedValue {
  int node = none;
  Type type = Type::f32;
  int width = 0;
  int source = none;     // a leaf that it depends on
  bool is_cast = false;  // of that leaf
};

// The model's leaves, and then the folded values.
struct ExportedLeaves {
  std::vector<Entry> entries;
  std::size_t own = entries.size();
  std::vector<std::vector<std::byte>> folded{};
};

// By its members, as it is traced, and not as it may choose to be saved.
template <class Model>
ExportedLeaves leaves_of(const std::string& path, const Model& model) {
  const std::tuple<> nothing;
  Contents<false> contents(path, nothing);
  for_each_named_leaf(model,
                      [&](const std::string& key, const auto& leaf) { contents.add(key, leaf); });
  return {std::move(contents.entries)};
}

// Returns the room for its numbers.
FG_FUNC std::byte* add_folded(ExportedLeaves& leaves, const FoldedValue& value);

// Refuses a NaN among the model's numbers that the graph reads, and an infinite parameter.
FG_FUNC void check_numbers(const char* call, const ExportedLeaves& leaves, Nodes graph);

#if !defined(FG_COMPILED) || defined(FG_SRC_EXPORT)
inline bool is_nan_bits(double value) {
  return !is_finite_bits(value) && std::bit_cast<std::uint64_t>(value) << 12 != 0;
}

FG_FUNC std::byte* add_folded(ExportedLeaves& leaves, const FoldedValue& value) {
  const auto count = static_cast<std::size_t>(value.width);
  std::byte* const room = leaves.folded.emplace_back(count * size_of(value.type)).data();
  const std::string key =
      value.source == none ? "constant"
                           : leaves.entries[value.source].key + (value.is_cast ? "" : ".derived");
  const Encoding encoding{value.type == Type::index ? Encoding::integer : Encoding::real,
                          static_cast<std::size_t>(size_of(value.type))};
  leaves.entries.push_back({key, encoding, reinterpret_cast<char*>(room), count, {count}});
  return room;
}

FG_FUNC void check_numbers(const char* call, const ExportedLeaves& leaves, Nodes graph) {
  for (int id = 0; id < graph.size; ++id) {
    for (const int operand : graph.at[id].in) {
      if (operand == none || graph.at[operand].kind != Kind::argument) continue;
      const auto number = static_cast<std::size_t>(graph.at[operand].leaf());
      if (number >= leaves.own || graph.at[operand].type == Type::index) continue;
      const Entry& leaf = leaves.entries[number];
      for (std::size_t i = 0; i < leaf.count; ++i) {
        const double value = leaf.encoding.value_at(leaf.element(i));
        if (leaf.trained ? !is_finite_bits(value) : is_nan_bits(value))
          fail(call, ": ", leaf.key, " holds ", value, ", so nothing was written");
      }
    }
  }
}
#endif

}  // namespace fg::detail
