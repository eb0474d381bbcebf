// Operations on whole states: the tuples, arrays and aggregates of values that a scan carries.
#pragma once

#include <type_traits>

#include "fusegrad/language/functions/lift.hpp"
#include "fusegrad/language/functions/scan.hpp"

namespace fg {
namespace detail {

template <class State>
concept WholeOfParts = Composite<State> && !Elemental<State>;

template <class... Part>
constexpr int count_numbers(PartList<Part...> /*parts*/) {
  return (0 + ... + int{Number<Part>});
}

// float if all parts are; double holds the others too.
template <class... Part>
auto common_element(PartList<Part...> /*parts*/)
    -> std::conditional_t<(std::is_same_v<ScalarOf<Part>, float> && ...), float, double>;

template <class State>
constexpr int total_width() {
  int total = 0;
  const State state{};
  for_each_part(state, [&]<class Part>(const Part& /*part*/) { total += width_of<Part>; });
  return total;
}

}  // namespace detail

/// One state or the other, by a condition of width 1.
template <detail::Operand Condition, detail::WholeOfParts A, detail::WholeOfParts B>
FG_PER_ISA constexpr auto where(const Condition& condition, const A& chosen, const B& otherwise) {
  using namespace detail;
  constexpr auto parts = PartsOf<A>{} + PartsOf<B>{};
  constexpr bool traced = Traced<Condition> || any_traced(parts);
  // A number fits any part, so the state with fewer of them gives the types.
  using Model =
      std::conditional_t<(count_numbers(PartsOf<B>{}) < count_numbers(PartsOf<A>{})), B, A>;
  using State = typename CarriedState<Model, decltype(real_scalar(parts)), traced>::type;
  if constexpr (!check_width<1, width_of<Condition>>()) {
    return chosen;
  } else if constexpr (traced) {
    Tracer& tracer = tracer_of_scan(condition, std::tie(chosen, otherwise));
    const auto test = lift(Var<1>(tracer, tracer.literal(0, Type::f32)), condition);
    State state = as_state<State>(tracer, chosen);
    zip_parts(
        state, as_state<State>(tracer, otherwise), [&]<class Part>(Part& part, const Part& other) {
          part =
              Part(tracer, node_of<Part::width, ScalarOf<Part>>(tracer, where(test, part, other)));
        });
    return state;
  } else if constexpr (std::is_same_v<A, B>) {
    return flat_as<double>(condition)[0] != 0 ? chosen : otherwise;
  } else {
    State state{};
    flat_as<double>(condition)[0] != 0 ? assign_state(state, chosen)
                                       : assign_state(state, otherwise);
    return state;
  }
}

namespace kit {

/// double if a part of the state is, and otherwise float.
template <class State>
using ElementOfState = std::conditional_t<
    std::is_same_v<decltype(detail::real_scalar(detail::PartsOf<State>{})), double>, double, float>;

/// `value` as a State of traced values, in the graph that `traced` belongs to.
template <class State, class Source, class Value>
constexpr State traced_state(const Source& traced, const Value& value) {
  constexpr detail::Widths widths = detail::first_mismatch<State, Value>();
  detail::check_width<widths.expected, widths.given>();
  return detail::as_state<State>(traced.tracer(), value);
}

/// All parts of a traced state in one vector: of floats if they all are, and otherwise of doubles.
template <class State>
constexpr auto flatten_state(const State& state) {
  using namespace detail;
  using T = decltype(common_element(PartsOf<State>{}));
  Tracer& tracer = tracer_of_scan(0, state);
  List<int> parts;
  for_each_part(state, [&](const auto& part) {
    parts.push(tracer.convert(part.node_in(tracer), type_of<T>));
  });
  return Var<total_width<State>(), T>(tracer, tracer.concat(parts.begin(), parts.size()));
}

/// The inverse, for a State of traced values.
template <class State, int N, class T>
constexpr State unflatten_state(const Var<N, T>& flat) {
  using namespace detail;
  check_width<total_width<State>(), N>();
  Tracer& tracer = flat.tracer();
  State state{};
  int first = 0;
  for_each_part(state, [&]<class Part>(Part& part) {
    const int own = tracer.slice(flat.node_in(tracer), first, Part::width);
    part = Part(tracer, tracer.convert(own, type_of<ScalarOf<Part>>));
    first += Part::width;
  });
  return state;
}

}  // namespace kit
}  // namespace fg
