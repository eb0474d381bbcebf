// Turns any operand into a node of the graph.
#pragma once

#include "fusegrad/compiler/graph/matrices.hpp"
#include "fusegrad/language/trace/promotion.hpp"
#include "fusegrad/language/trace/tracer.hpp"

namespace fg::detail {

// A literal holds a double, so an integer with more digits is the sum of two.
template <class T>
constexpr int intern_constant(Tracer& tracer, T number, Type type) {
  if constexpr (std::is_integral_v<T>) {
    constexpr Index exact = Index{1} << 53;
    if (const auto whole = static_cast<Index>(number);
        type == Type::index && (whole > exact || whole < -exact)) {
      const Index low = whole % exact;
      const int high = tracer.literal(static_cast<double>(whole - low), type);
      return add_map<ops::Add>(tracer, {high, tracer.literal(static_cast<double>(low), type)});
    }
  }
  return tracer.literal(static_cast<double>(number), type);
}

// Each run of equal numbers is one part of a concatenation.
template <class Array>
constexpr int intern_constants(Tracer& tracer, const Array& array, Type type) {
  const auto literal = [&](int i) { return intern_constant(tracer, array.values[i], type); };
  List<int> runs;
  for (int first = 0, end = 1; first < Array::width; first = end++) {
    const int value = literal(first);
    while (end < Array::width && literal(end) == value) ++end;
    runs.push(end - first == 1 ? value : tracer.widen(value, end - first));
  }
  return tracer.concat(runs.begin(), runs.size());
}

// The operand as a node of element type S.
template <class S, class A>
constexpr int intern(Tracer& tracer, const A& operand) {
  constexpr Type type = type_of<S>;
  if constexpr (Traced<A>) {
    return tracer.convert(operand.node_in(tracer), type);
  } else if constexpr (LazyExpression<A>) {
    return intern<S>(tracer, operand.traced(tracer));
  } else if constexpr (ModelArray<A>) {
    return tracer.convert(tracer.find_array(operand), type);
  } else if constexpr (Number<A>) {
    if (!tracer.is_constant(operand)) return tracer.convert(tracer.find_number(operand), type);
    return tracer.convert(intern_constant(tracer, operand, Real<A> ? type_of<A> : type), type);
  } else {
    if (!tracer.is_constant(operand.values[0]))
      return tracer.convert(tracer.find_array(operand), type);
    constexpr Type own = type_of<typename A::value_type>;
    return tracer.convert(intern_constants(tracer, operand, Real<ScalarOf<A>> ? own : type), type);
  }
}

// The same, with a matrix's elements row by row.
template <class S, class A>
constexpr int intern_row_major(Tracer& tracer, const A& operand) {
  if constexpr (ColumnMajor<A>) {
    const int stored = intern<ScalarOf<A>>(tracer, operand);
    const int rows = add_transpose(tracer, stored, shape_of<A>.cols, shape_of<A>.rows);
    return tracer.convert(rows, type_of<S>);
  } else {
    return intern<S>(tracer, operand);
  }
}

// The graph of the first operand that has one, or null.
template <class... A>
constexpr Tracer* find_tracer(const A&... operands) {
  Tracer* found = nullptr;
  [[maybe_unused]] const auto look = [&]<class B>(const B& operand) {
    if constexpr (Traced<B>) {
      if (operand.has_graph()) found = &operand.tracer();
    }
  };
  (look(operands), ...);
  return found;
}

template <class A>
constexpr bool has_graph(const A& operand) {
  if constexpr (Traced<A>) return operand.has_graph();
  return false;
}

// Not constexpr: reaching it ends the trace, and its name is the compiler's message.
inline void no_operand_is_traced_yet_so_start_from_fg_lift() {}

template <class... A>
constexpr Tracer& tracer_of(const A&... operands) {
  if (!(has_graph(operands) || ...)) no_operand_is_traced_yet_so_start_from_fg_lift();
  return *find_tracer(operands...);
}

}  // namespace fg::detail
