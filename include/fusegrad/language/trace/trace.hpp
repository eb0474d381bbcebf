// Calls a function at compile time, and keeps the graph that it records.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/base/extremes.hpp"
#include "fusegrad/base/flat_tuple.hpp"
#include "fusegrad/compiler/graph/hoisting.hpp"
#include "fusegrad/language/trace/callable.hpp"
#include "fusegrad/language/trace/record_arguments.hpp"

namespace fg::detail {

template <TraceError Found>
constexpr bool is_sound() {
  static_assert(
      Found != TraceError::foreign_parameter,
      "fg: every parameter and run-time value must belong to an argument, but the "
      "function used one from elsewhere, such as a global or a local copy. Pass its model "
      "as an argument, and take models and layers by const reference");
  if constexpr (Found == TraceError::index_out_of_range)
    static_assert(
        already_reported<std::integral_constant<TraceError, Found>>,
        "fg: an index must be below the value's width, but a constant one is out of range");
  static_assert(Found != TraceError::lost_assignment,
                "fg: a function assigns only to named values and their elements, as x[i] or "
                "m(row, col), but this one assigns to a copy; call fg::set_slice or fg::set_row");
  static_assert(Found != TraceError::escaped_loop,
                "fg: a value may leave a scan only through its state, but one from the body was "
                "used after it; make it a part of the state");
  static_assert(Found != TraceError::varying_step_count,
                "fg: a scan's step count must be the same for all samples, but this one depends on "
                "the sample; run the longest count, and hold finished samples with fg::where");
  static_assert(Found != TraceError::derivative_of_reversed_loop,
                "fg: a gradient through a scan cannot be differentiated in reverse, but this one "
                "is; take the inner derivative with fg::jvp, or inside the scan's body");
  static_assert(Found != TraceError::second_derivative_of_external,
                "fg: fg::external has first derivatives only, but one of those is differentiated; "
                "put fg::stop_gradient around it, or write the function with fg's operations");
  static_assert(
      Found != TraceError::missing_derivative,
      "fg: a derivative passes through an operation of fg::apply, but its struct has no "
      "static function named derivative. Add one, or put fg::stop_gradient around the call");
  return Found == TraceError::none;
}

template <class T, class A>
constexpr bool holds_arrays_of() {
  bool found = false;
  if constexpr (View<A>) {
    found = std::is_same_v<typename A::value_type, T>;
  } else if constexpr (is_records<A>) {
    found = holds_arrays_of<T, typename A::value_type>();
  } else if constexpr (!Opaque<A>) {
    found = std::is_same_v<T, float> ? census<Owned<A>>.floats : census<Owned<A>>.doubles;
  }
  return found;
}

// The element type of noise: double only where the call has doubles and no floats.
template <class... A>
using CallScalar = std::conditional_t<
    (holds_arrays_of<double, A>() || ...) && !(holds_arrays_of<float, A>() || ...), double, float>;

// Stands for F where two compilers trace it, and must arrive at one graph.
template <class F>
struct InGraphOrder {};

template <class F>
struct Ordering {
  using Function = F;
  static constexpr NodeOrder order = NodeOrder::as_traced;
};
template <class F>
struct Ordering<InGraphOrder<F>> {
  using Function = F;
  static constexpr NodeOrder order = NodeOrder::by_graph;
};

// A function may say that its batches have at least this many samples.
template <class F>
inline constexpr int least_samples_of = 1;
template <class F>
  requires std::is_integral_v<decltype(F::least_samples)>
inline constexpr int least_samples_of<F> = F::least_samples;

// The argument that a function takes as its parameter of this number.
template <class... A>
constexpr std::size_t argument_for(std::size_t parameter) {
  constexpr bool is_seen[] = {!Unseen<A>...};
  std::size_t position = 0;
  while (!is_seen[position] || parameter-- > 0) ++position;
  return position;
}

// The graph ends with one `output` node for each part of the result but a trajectory.
template <class Given, class... A>
struct Trace {
  using F = typename Ordering<Given>::Function;
  static constexpr NodeOrder order = Ordering<Given>::order;
  static constexpr int leaves = (0 + ... + Argument<A>::leaves);
  static constexpr bool batched = (Argument<A>::batched || ...);
  static constexpr int least_samples = least_samples_of<F>;
  using LastArgument =
      typename decltype((std::type_identity<void>{}, ..., std::type_identity<A>{}))::type;

  // One object for all, because under its sanitizers g++ cannot compare the addresses of two.
  using Probes = std::tuple<typename Argument<A>::Probe...>;

  template <std::size_t Position>
  static constexpr decltype(auto) see_one(Tracer& tracer, const Probes& probes) {
    using Own = Argument<std::tuple_element_t<Position, std::tuple<A...>>>;
    return Own::template trace<CallScalar<A...>>(tracer, std::get<Position>(probes));
  }

  // A braced list, so that leaves are declared from left to right.
  template <std::size_t... I>
  static constexpr auto see([[maybe_unused]] Tracer& tracer, [[maybe_unused]] const Probes& probes,
                            std::index_sequence<I...> /*parameters*/) {
    return FlatTuple<decltype(see_one<argument_for<A...>(I)>(tracer, probes))...>{
        {see_one<argument_for<A...>(I)>(tracer, probes)}...};
  }

  using Parameters = std::make_index_sequence<(0 + ... + int{!Unseen<A>})>;
  using Seen = decltype(see(std::declval<Tracer&>(), probe<Probes>, Parameters{}));

  template <std::size_t... I, class... Value>
  static constexpr decltype(auto) call(
      [[maybe_unused]] FlatTupleOf<std::index_sequence<I...>, Value...>& seen) {
    constexpr Callable found = callable<F, Value&...>;
    if constexpr (found == Callable::yes) {
      return F{}(static_cast<TupleElement<I, Value>&>(seen).value...);
    } else {
      if constexpr (found == Callable::other_parameters)
        static_assert(
            already_reported<F, Seen>,
            "fg: the function must take one parameter for each argument but fg::samples and "
            "fg::into, and "
            "this one does not. Take models and structs as `const auto&`, the rest as `auto`");
      return Var<1>{};
    }
  }

  using Result = Bare<decltype(call(std::declval<Seen&>()))>;

  template <int Capacity>
  static constexpr Graph<Capacity> run() {
    if constexpr (local_probes) {
      Probes probes{};
      return record<Capacity>(probes);
    } else {
      return record<Capacity>(probe<Probes>);
    }
  }

  static constexpr bool meets_taint(bool stops) {
    Probes probes{};
    taint_numbers(probes);
    return record<1>(probes, stops).error == TraceError::tainted_number;
  }

  template <int Capacity>
  static constexpr Graph<Capacity> record(const Probes& probes, bool stops_at_taint = false) {
    Tracer tracer(order);
    if (stops_at_taint) tracer.stop_at_taint();
    Seen seen = see(tracer, probes, Parameters{});
    const auto& result = call(seen);
    List<int> parts;
    for_each_part(result, [&]<class Part>(const Part& part) {
      if constexpr (Recording<Part>) {
        part.send_to(parts.push(none));
      } else {
        parts.push(tracer.deferred_errors().checked(
            tracer, intern_row_major<ScalarOf<Part>>(tracer, part)));
      }
    });
    for (int i = 0; i < parts.size(); ++i) {
      if (parts[i] != none) tracer.add_result(Node::output(i, parts[i]));
    }
    return freeze<Capacity>(tracer);
  }
};

// The capacity of the run that shows whether a function can be traced. g++ remembers a call's
// result and spends nothing on unused room, so there that run gives the graph too.
#if defined(__clang__) || defined(__CUDACC__)
inline constexpr int trial_capacity = 1;
#else
inline constexpr int trial_capacity = 8192;
#endif

template <class T, int Size = T::template run<trial_capacity>().size>
constexpr int count_nodes(int /*preferred*/) {
  return Size;
}
template <class T>
constexpr int count_nodes(long /*otherwise*/) {
  return none;
}

// Or none, if the function does not run at compile time.
template <class T>
inline constexpr int traced_size = count_nodes<T>(0);

template <class T>
struct FrozenTrace {
  static constexpr int size = max_of(traced_size<T>, 1);
  static constexpr Graph<size> graph{T::template run<max_of(size, trial_capacity)>()};
};

template <class T>
inline constexpr const auto& traced_graph = WithHoistedLoops<FrozenTrace<T>>::choose();

template <class T>
struct FinishedTrace {
  static constexpr const auto& graph = traced_graph<T>;
};

template <class T>
concept ComputesWithMembers =
    needs_taint && traced_size<T> == none && std::bool_constant<T::meets_taint(false)>::value;

template <class A>
constexpr bool is_argument() {
  if constexpr (View<A> || Opaque<A>) {
    return true;
  } else {
    return is_reflectable<Owned<A>>();
  }
}

// Checks for the misuses that can be named before the compiler reports them in its own words.
template <class F, class... A>
auto check_function() {
  using Own = typename Ordering<F>::Function;
  constexpr bool captures_nothing = std::is_empty_v<Own> && std::is_default_constructible_v<Own>;
  static_assert(captures_nothing,
                "fg: the function must be a lambda or a struct that captures nothing, but this one "
                "holds state or is a function pointer. Pass run-time values as arguments");
  if constexpr (!captures_nothing || !(is_argument<A>() && ...)) {
    return std::false_type{};
  } else if constexpr (ComputesWithMembers<Trace<F, A...>>) {
    [[maybe_unused]] constexpr bool where_it_stops = Trace<F, A...>::meets_taint(true);
    return std::false_type{};
  } else if constexpr (traced_size<Trace<F, A...>> != none) {
    return std::bool_constant<is_sound<traced_graph<Trace<F, A...>>.error>()>{};
  } else {
    if constexpr (!already_reported<Trace<F, A...>>) {
      static_assert(
          never<F>,
          "fg: the function must run at compile time, and this one does not (the next "
          "error says where). Make all that it calls constexpr; take models and structs by "
          "const reference; combine their plain numbers with a traced value, or pass them "
          "through fg::lift(any_traced_value, number). If that error names a limit, the "
          "graph is too large: raise -fconstexpr-ops-limit for g++, or -fconstexpr-steps "
          "for clang");
      [[maybe_unused]] constexpr auto where_it_stops =
          Trace<F, A...>::template run<trial_capacity>();
    }
    return std::false_type{};
  }
}

template <class F, class... A>
inline constexpr bool can_trace = decltype(check_function<F, A...>())::value;

}  // namespace fg::detail
