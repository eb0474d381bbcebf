// A loop whose body is compiled once, however many steps it takes.
#pragma once

#include <type_traits>

#include "fusegrad/language/functions/elementwise.hpp"
#include "fusegrad/language/trace/callable.hpp"
#include "fusegrad/language/trace/parts.hpp"

namespace fg {
namespace detail {

template <class... Part>
constexpr bool any_traced(PartList<Part...> /*parts*/) {
  return (Traced<Part> || ...);
}

template <class... Part>
constexpr bool all_traced(PartList<Part...> /*parts*/) {
  return (Traced<Part> && ...);
}

// float or double if some part is; otherwise Weak.
template <class... Part>
auto real_scalar(PartList<Part...> /*parts*/)
    -> std::conditional_t<is_among<float, ScalarOf<Part>...>, float,
                          std::conditional_t<is_among<double, ScalarOf<Part>...>, double, Weak>>;

// The state as the body sees it. Numbers in it, such as a total that starts at 0, take type S.
// So does a lone integer, if the body makes it real.
template <class State, class S, bool Tracing>
struct CarriedState {
  template <class Part>
  using Scalar = std::conditional_t<Number<Part> || std::is_same_v<ScalarOf<Part>, Weak> ||
                                        (Real<S> && std::is_same_v<Part, State>),
                                    S, ScalarOf<Part>>;
  template <class Part>
  using Replace =
      std::conditional_t<Tracing, RowMajorLike<Part, Scalar<Part>>,
                         PlainShaped<width_of<Part>, shape_of<Part>.rows, Scalar<Part>>>;
  using type = typename ReplacedParts<State, Replace>::type;
};

template <bool Tracing>
using StepNumber = std::conditional_t<Tracing, Var<1, Index>, Index>;

template <class Body, class C, bool Tracing>
using NextState = decltype(call_or_keep(std::declval<Body&>(), std::declval<C&>(),
                                        std::declval<StepNumber<Tracing>&>()));

// Where the state has no float or double in it, the body's result decides.
template <class State, class Body, bool Tracing>
constexpr auto state_scalar() {
  using Own = decltype(real_scalar(PartsOf<State>{}));
  if constexpr (Real<Own>) {
    return Own{};
  } else {
    using Trial = typename CarriedState<State, Weak, Tracing>::type;
    return decltype(real_scalar(PartsOf<NextState<Body, Trial, Tracing>>{})){};
  }
}

template <class State, class Body, bool Tracing>
using Carried =
    typename CarriedState<State, decltype(state_scalar<State, Body, Tracing>()), Tracing>::type;

template <class Part, class Value>
constexpr void check_rows() {
  static_assert(Number<Value> || width_of<Value> != width_of<Part> || width_of<Part> == 1 ||
                    shape_of<Part>.rows == shape_of<Value>.rows,
                "fg: a scan's body must return a value shaped like its state, but a matrix met "
                "another shape");
}

// A value in the types of the state C.
template <class C, class Value>
constexpr C as_state(Tracer& tracer, const Value& value) {
  C state{};
  static_assert(all_traced(PartsOf<C>{}),
                "fg: a traced scan's state must be able to hold traced values, but this struct "
                "has plain members; declare them as fg::Var<N>, or as template parameters");
  zip_parts(state, value, [&]<class Part, class From>(Part& part, const From& from) {
    check_rows<Part, From>();
    part = Part(tracer, node_of<Part::width, ScalarOf<Part>>(tracer, row_major(from)));
  });
  return state;
}

template <class Steps, class State>
constexpr Tracer& tracer_of_scan(const Steps& steps, const State& initial) {
  Tracer* found = find_tracer(steps);
  bool has_one = has_graph(steps);
  for_each_part(initial, [&](const auto& part) {
    if (!has_graph(part)) return;
    found = find_tracer(part);
    has_one = true;
  });
  if (!has_one) no_operand_is_traced_yet_so_start_from_fg_lift();
  return *found;
}

// Records one loop. `step` takes the state and the step number, and returns the same type.
template <class C, class Step>
constexpr C add_loop(Tracer& tracer, int count, C state, Step step, LoopKind kind = forward_loop) {
  const Var<1, Index> number(tracer, Tracer::step_number(tracer.open_loop(count, kind)));
  for_each_part(state, [&]<class Part>(Part& part) {
    part = Part(tracer, tracer.carry(part.node_in(tracer), Part::width));
  });
  int error = none;
  zip_parts(state, step(state, number), [&](const auto& part, const auto& value) {
    tracer.set_next(part.node_in(tracer), value.node_in(tracer));
    error = DeferredErrors::worse(tracer, error,
                                  tracer.deferred_errors().of(tracer, value.node_in(tracer)));
  });
  if (error != none) error = DeferredErrors::carry(tracer, error);
  const int end = tracer.close_loop();
  for_each_part(state, [&]<class Part>(Part& part) {
    part = Part(tracer, tracer.final_value(part.node_in(tracer), end));
  });
  if (error != none) tracer.final_value(error, end);
  return state;
}

template <class C, class Body>
constexpr C trace_body(Body& body, C state, Var<1, Index> step) {
  Tracer& tracer = step.tracer();
  tracer.steps().push(step.node_in(tracer));
  const C next = as_state<C>(tracer, call_or_keep(body, state, step));
  tracer.steps().pop();
  return next;
}

template <class C, class Next>
FG_PER_ISA constexpr void assign_state(C& state, const Next& next) {
  zip_parts(state, next, []<class Part, class Value>(Part& part, const Value& value) {
    if constexpr (Number<Part>) {
      part = as_array<Part>(value);
    } else if constexpr (check_width<Part::width,
                                     (Number<Value> ? Part::width : width_of<Value>)>()) {
      check_rows<Part, Value>();
      const auto& ordered = row_major(value);
      const auto& array = as_array<typename Part::value_type>(ordered);
      for (int i = 0; i < Part::width; ++i) part.values[i] = array.values[Number<Value> ? 0 : i];
    }
  });
}

// Calls keep(state, t) after each step.
template <class State, class Body, class Keep>
FG_PER_ISA constexpr auto plain_scan(Index steps, const State& initial, Body& body, Keep keep) {
  using C = Carried<State, Body, false>;
  constexpr bool plain = !any_traced(PartsOf<NextState<Body, C, false>>{});
  static_assert(plain,
                "fg: this scan's body gives traced values, but its step count and initial state "
                "have none; start from fg::lift(any_traced_value, state)");
  check_step_count(steps);
  C state{};
  if constexpr (plain) {
    assign_state(state, initial);
    for (Index step = 0; step < steps; ++step) {
      auto seen = state;
      assign_state(state, call_or_keep(body, seen, step));
      keep(state, step);
    }
  }
  return state;
}

// Every loop starts here, so this is where a mistake is within reach of the user's line.
template <class Steps, class State, class Body>
constexpr bool scan_is_traced() {
  static_assert(std::is_same_v<ScalarOf<Steps>, Index> && width_of<Steps> == 1,
                "fg: a scan's step count must be one integer, but is real or wider; pass an int");
  constexpr bool traced = Traced<Steps> || any_traced(PartsOf<State>{});
  using C = Carried<State, Body, traced>;
  if constexpr (!traced || all_traced(PartsOf<C>{})) {
    constexpr Widths widths = first_mismatch<C, Bare<NextState<Body, C, traced>>>();
    check_width<widths.expected, widths.given>();
  }
  return traced;
}

}  // namespace detail

/// Repeats state = body(state, t) for t = 0, ..., steps - 1, and returns the last state.
/// The state is a value, or a tuple, array or aggregate of values.
template <detail::Operand Steps, class State, class Body>
FG_PER_ISA constexpr auto scan(const Steps& steps, const State& initial, Body body) {
  if constexpr (detail::scan_is_traced<Steps, State, Body>()) {
    using C = detail::Carried<State, Body, true>;
    detail::Tracer& tracer = detail::tracer_of_scan(steps, initial);
    const C start = detail::as_state<C>(tracer, initial);
    return detail::add_loop(
        tracer, detail::intern<Index>(tracer, steps), start,
        [&](const C& state, auto t) { return detail::trace_body(body, state, t); });
  } else {
    return detail::plain_scan(static_cast<Index>(steps), initial, body, [](const auto&, Index) {});
  }
}

/// A scan whose gradient needs memory for about 2 sqrt(steps) steps, and runs each step twice.
template <detail::Operand Steps, class State, class Body>
FG_PER_ISA constexpr auto checkpointed_scan(const Steps& steps, const State& initial, Body body) {
  if constexpr (detail::scan_is_traced<Steps, State, Body>()) {
    using C = detail::Carried<State, Body, true>;
    detail::Tracer& tracer = detail::tracer_of_scan(steps, initial);
    const Var<1, detail::ScalarOf<Steps>> count(tracer, detail::intern<Index>(tracer, steps));
    const auto allowed = clamp(count, 0, detail::most_items);
    const auto length = cast<Index>(sqrt(allowed)) + 1;
    // Any other count goes to the loop as it is, to be refused there.
    const auto segments = where(count == allowed, (allowed + length - 1) / length, count);
    const auto run_segment = [&](const C& start, auto segment) {
      const auto first = segment * length;
      return detail::add_loop(
          tracer, (fg::min)(length, count - first).node_in(tracer), start,
          [&](const C& state, auto t) { return detail::trace_body(body, state, first + t); });
    };
    return detail::add_loop(tracer, segments.node_in(tracer), detail::as_state<C>(tracer, initial),
                            run_segment, detail::recomputed_loop);
  } else {
    return fg::scan(steps, initial, body);
  }
}

}  // namespace fg
