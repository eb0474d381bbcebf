// A loop that each sample leaves for itself.
#pragma once

#include <utility>

#include "fusegrad/language/functions/scan.hpp"

namespace fg {
namespace detail {

// The error while a sample goes on, and then 0. What is left of it is the loop's error.
template <class Condition>
constexpr Term unfinished(Tracer& tracer, const Condition& going, DeferredError error) {
  check_width<1, width_of<Condition>>();
  const Term condition{&tracer, intern<ScalarOf<Condition>>(tracer, going)};
  return call<ops::Where>(condition, static_cast<double>(error), 0);
}

// A tile runs as long as any of its samples, and holds the state of the others.
template <class C, class KeepGoing, class Body>
constexpr C add_while_loop(Tracer& tracer, int most, const C& start, KeepGoing& keep_going,
                           Body& body, DeferredError error) {
  using Flag = Var<1>;  // Its node has the condition's type.
  const auto step = [&](const std::pair<C, Flag>& now, auto t) {
    const Term going{&tracer, now.second.node()};
    const int outer = tracer.set_running(going.id);
    C next = trace_body(body, now.first, t);
    zip_parts(next, now.first, [&]<class Part>(Part& part, const Part& before) {
      const int mask = tracer.convert(going.id, tracer[before.node()].type);
      part = Part(tracer, add_map<ops::Where>(tracer, {mask, part.node(), before.node()}));
    });
    tracer.steps().push(t.node());
    const Term still =
        call<ops::Where>(going, unfinished(tracer, keep_going(std::as_const(next)), error), 0);
    tracer.steps().pop();
    tracer.set_running(outer);
    tracer.stop_unless(still.id);
    return std::pair(next, Flag(tracer, still.id));
  };
  tracer.deferred_errors().watch();
  const int starts = tracer.while_running(unfinished(tracer, keep_going(start), error).id, 0);
  const Flag going(tracer, add_map<ops::LoopError>(tracer, {starts}));
  return add_loop(tracer, most, std::pair(start, going), step, stopping_loop).first;
}

// `error` is the error for a sample that needs more steps.
template <class Steps, class State, class KeepGoing, class Body>
FG_PER_ISA constexpr auto loop_while(DeferredError error, const Steps& max_steps,
                                     const State& initial, KeepGoing& keep_going, Body& body) {
  if constexpr (scan_is_traced<Steps, State, Body>()) {
    Tracer& tracer = tracer_of_scan(max_steps, initial);
    const auto start = as_state<Carried<State, Body, true>>(tracer, initial);
    return add_while_loop(tracer, intern<Index>(tracer, max_steps), start, keep_going, body, error);
  } else {
    const auto most = static_cast<Index>(max_steps);
    check_step_count(most);
    auto state = fg::scan(0, initial, body);
    for (Index t = 0; flat_as<double>(keep_going(std::as_const(state)))[0] != 0; ++t) {
      if (t == most) refuse(KernelError::deferred, static_cast<int>(error));
      auto seen = state;
      assign_state(state, call_or_keep(body, seen, t));
    }
    return state;
  }
}

}  // namespace detail

/// Repeats state = body(state, t) while keep_going(state), and returns the last state. It is an
/// error to need more than max_steps.
template <detail::Operand Steps, class State, class KeepGoing, class Body>
FG_PER_ISA constexpr auto while_loop(const Steps& max_steps, const State& initial,
                                     KeepGoing keep_going, Body body) {
  return detail::loop_while(detail::DeferredError::unfinished, max_steps, initial, keep_going,
                            body);
}

}  // namespace fg
