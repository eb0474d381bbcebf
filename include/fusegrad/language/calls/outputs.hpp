// Sends the parts of each sample's result to views, for `map` and for fg::into.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/language/calls/aliasing.hpp"
#include "fusegrad/language/trace/trace.hpp"

namespace fg::detail {

constexpr int count_parts(Nodes traced) {
  int count = 0;
  for (int id = 0; id < traced.size; ++id) {
    const Node& node = traced.at[id];
    if (node.is_result() && node.target() >= count) count = node.target() + 1;
  }
  return count;
}

// The node that writes a part: an `output`, or for a trajectory an `output_step`.
constexpr const Node& output_of(Nodes traced, int part) {
  int id = traced.size - 1;
  while (!traced.at[id].is_result() || traced.at[id].target() != part) --id;
  return traced.at[id];
}

// `builder` has the nodes of `traced`, but for its outputs. With the leaf none, the part is
// dropped.
constexpr void send_part(Builder& builder, Nodes traced, int part, int leaf, Type type) {
  if (const Node& output = output_of(traced, part); output.kind == Kind::output) {
    if (leaf != none)
      builder.add_result(
          Node::output_row(leaf, builder.stored(builder.convert(output.in[0], type))));
    return;
  }
  for (int id = 0; id < traced.size; ++id) {
    if (traced.at[id].is_result() && traced.at[id].target() == part) builder.send_to_view(id, leaf);
  }
}

template <class Views>
struct Outputs;

// They take the last parts of a result, and are the call's last leaves.
template <class... View>
struct Outputs<std::tuple<View...>> {
  static constexpr int count = sizeof...(View), leaves = leaves_of_views<std::tuple<View...>>;

  static constexpr void send([[maybe_unused]] Builder& builder, [[maybe_unused]] Nodes traced,
                             [[maybe_unused]] int part, [[maybe_unused]] int leaf) {
    (send_part(builder, traced, part++, std::exchange(leaf, leaf + Argument<View>::leaves),
               type_of<typename View::value_type>),
     ...);
  }

  template <class T, int First>
  static constexpr bool fit() {
    constexpr bool enough = count_parts(traced_graph<T>) == First + count;
    if constexpr (!enough)
      static_assert(already_reported<T>,
                    "fg: a call writes one value to each view, and to each member of a struct, but "
                    "the function returns another number of values; fg::concat joins them");
    if constexpr (enough) {
      return []<int... I>(std::integer_sequence<int, I...>) {
        return (fits<T, First + I>(static_cast<const View*>(nullptr)) && ...);
      }(std::make_integer_sequence<int, count>{});
    }
    return false;
  }

 private:
  template <class T, int Part, int N, class Element>
  static constexpr bool fits(const Rows<N, Element>* /*out*/) {
    constexpr Node output = output_of(traced_graph<T>, Part);
    static_assert(Real<Element>,
                  "fg: a call writes to rows of float or double, but these are const or integers");
    static_assert(output.kind == Kind::output,
                  "fg: a call writes a trajectory to an fg::series, but got rows");
    if constexpr (Real<Element> && output.kind == Kind::output)
      return check_width<N, output.width>();
    return false;
  }

  template <class T, int Part, int N, class Element>
  static constexpr bool fits(const Series<N, Element>* /*out*/) {
    constexpr Node output = output_of(traced_graph<T>, Part);
    constexpr bool alike = output.kind == Kind::output_step && Real<Element> &&
                           output.type == type_of<Element> && output.width == N;
    static_assert(alike,
                  "fg: a call writes an fg::trajectory(steps, ...) to a writable series of its "
                  "width and element type, but this result or this series is something else");
    return alike;
  }
};

// What a mean makes of a function's Result, given its last argument.
template <class Result, class Last>
struct SplitResult {
  using Averaged = Result;
  using Written = Outputs<std::tuple<>>;
};

template <class Result, class... Out>
struct SplitResult<Result, Into<Out...>> {
  static constexpr int count_averaged() {
    int count = 0;
    if constexpr (is_tuple<Result>) count = int{std::tuple_size_v<Result>} - int{sizeof...(Out)};
    return max_of(count, 0);
  }

  template <std::size_t... I>
  static auto first(std::index_sequence<I...>) {
    if constexpr (sizeof...(I) == 1) {
      return Bare<std::tuple_element_t<0, Result>>{};
    } else {
      return std::tuple<Bare<std::tuple_element_t<I, Result>>...>{};
    }
  }

  using Averaged = decltype(first(std::make_index_sequence<count_averaged()>{}));
  using Written = Outputs<SingleViews<Into<Out...>>>;
};

template <class Out, class... A>
void check_output(const Out& out, const A&... arguments) {
  const auto against = [&](const auto& input) {
    if constexpr (is_rows<Out>) {
      check_overlap(out, input);
    } else {
      check_apart(out, input);
    }
  };
  if constexpr (is_series<Out>) check_apart(out);
  [[maybe_unused]] const auto check = [&]<class Input>(const Input& input) {
    if constexpr (View<Input> || is_records<Input>) for_each_view(input, against);
  };
  (check(arguments), ...);
}

}  // namespace fg::detail
