// A scan that keeps the state after every step.
#pragma once

#include <type_traits>
#include <utility>

#include "fusegrad/language/functions/states.hpp"

namespace fg {
namespace detail {

// Rows of width N, as many as a run-time count. A function returns it, for `eval` or `map`.
template <int N, class T = float>
class Trajectory {
 public:
  using recorded_scalar = T;

  constexpr Trajectory() = default;
  constexpr Trajectory(Tracer& tracer, int length, int step)
      : tracer_(&tracer), length_(length), step_(step) {}

  constexpr void send_to(int target) const {
    if ((*tracer_)[length_].scope != none) tracer_->report(TraceError::escaped_loop);
    tracer_->send_to(length_, target);
    tracer_->send_to(step_, target);
  }

 private:
  Tracer* tracer_ = nullptr;
  int length_ = none;  // its two result nodes
  int step_ = none;
};

// A row is the parts of the state C, one after another.
template <class C>
struct StateRow {
  using Scalar = decltype(real_scalar(PartsOf<C>{}));
  using Element = Stored<Scalar>;

  static constexpr int width = total_width<C>();

  static constexpr int traced(Tracer& tracer, const C& state) {
    List<int> parts;
    for_each_part(state, [&](const auto& part) { parts.push(intern<Scalar>(tracer, part)); });
    return tracer.stored(tracer.concat(parts.begin(), parts.size()));
  }

  static constexpr void write(Element* row, const C& state) {
    for_each_part(state, [&](const auto& part) {
      const auto& array = as_array<Element>(part);
      for (const Element element : array.values) *row++ = element;
    });
  }
};

struct WholeState {
  constexpr auto operator()(const auto& state, const auto& /*t*/) const { return state; }
};

template <class C, class Observe, bool Tracing>
using ObservedRow = StateRow<Bare<std::invoke_result_t<Observe&, const C&, StepNumber<Tracing>>>>;

// Calls keep(the node of the new state's row) inside the loop. Returns the last state.
template <class C, class Body, class Observe, class Keep>
constexpr C add_keeping_loop(Tracer& tracer, int count, const C& start, Body& body,
                             Observe& observe, Keep keep) {
  return add_loop(tracer, count, start, [&](const C& state, auto t) {
    const C next = trace_body(body, state, t);
    tracer.steps().push(t.node_in(tracer));
    keep(ObservedRow<C, Observe, true>::traced(tracer, observe(next, t)));
    tracer.steps().pop();
    return next;
  });
}

}  // namespace detail

/// A scan of Steps steps, as a matrix whose row t is the state after step t, or
/// observe(that state, t).
template <int Steps, class State, class Body, class Observe = detail::WholeState>
FG_PER_ISA constexpr auto trajectory(const State& initial, Body body, Observe observe = {}) {
  static_assert(Steps > 0, "fg: trajectory<Steps> needs at least one step");
  constexpr bool traced = detail::scan_is_traced<int, State, Body>();
  using C = detail::Carried<State, Body, traced>;
  using Row = detail::ObservedRow<C, Observe, traced>;
  if constexpr (traced) {
    detail::Tracer& tracer = detail::tracer_of_scan(Steps, initial);
    int record = detail::none;
    detail::add_keeping_loop(tracer, tracer.literal(Steps, detail::Type::index),
                             detail::as_state<C>(tracer, initial), body, observe,
                             [&](int row) { record = tracer.record(row, Steps); });
    const int end = tracer[tracer.size() - 1].in[1];
    return VarMat<Steps, Row::width, typename Row::Scalar>(tracer, tracer.final_value(record, end));
  } else {
    detail::PlainShaped<Steps * Row::width, Steps, typename Row::Scalar> rows;
    detail::plain_scan(Steps, initial, body, [&](const C& state, Index t) {
      Row::write(rows.values + t * Row::width, observe(state, t));
    });
    return rows;
  }
}

/// A pair of a scan's last state, and its trajectory for a run-time count. On plain values, that is
/// a table at once.
template <detail::Operand Steps, class State, class Body, class Observe = detail::WholeState>
FG_PER_ISA constexpr auto scan_with_trajectory(const Steps& steps, const State& initial, Body body,
                                               Observe observe = {}) {
  constexpr bool traced = detail::scan_is_traced<Steps, State, Body>();
  using C = detail::Carried<State, Body, traced>;
  using Row = detail::ObservedRow<C, Observe, traced>;
  if constexpr (traced) {
    using detail::Node, detail::none;
    detail::Tracer& tracer = detail::tracer_of_scan(steps, initial);
    const int count = tracer.stored(detail::intern<Index>(tracer, steps));
    const int length = tracer.add_result(Node::output_length(none, count, Row::width));
    int step = none;
    const C last = detail::add_keeping_loop(
        tracer, count, detail::as_state<C>(tracer, initial), body, observe, [&](int row) {
          row = tracer.deferred_errors().checked(tracer, row);
          step = tracer.add_result(
              Node::output_step(none, row, tracer.step_number(tracer.current_loop()), Row::width));
        });
    return std::pair(last,
                     detail::Trajectory<Row::width, typename Row::Element>(tracer, length, step));
  } else {
    const auto count = static_cast<Index>(steps);
    detail::check_step_count(count);
    BasicTable<typename Row::Element> rows(count, Row::width);
    const C last = detail::plain_scan(count, initial, body, [&](const C& state, Index t) {
      Row::write(rows.data() + t * Row::width, observe(state, t));
    });
    return std::pair(last, std::move(rows));
  }
}

/// That trajectory alone.
template <detail::Operand Steps, class State, class Body, class Observe = detail::WholeState>
FG_PER_ISA constexpr auto trajectory(const Steps& steps, const State& initial, Body body,
                                     Observe observe = {}) {
  using Checked [[maybe_unused]] = std::bool_constant<detail::scan_is_traced<Steps, State, Body>()>;
  return scan_with_trajectory(steps, initial, body, observe).second;
}

}  // namespace fg
