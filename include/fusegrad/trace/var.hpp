// Traced values: what a function sees while its graph is being recorded.
#pragma once

#include "fusegrad/trace/intern.hpp"

namespace fg {
namespace detail::inline FG_ISA {

// A node, or a number that has not met a graph yet, as in `fg::Var<1> total = 0`.
template <int N, class T>
class TracedValue {
 public:
  using traced_scalar = T;
  static constexpr int width = N;

  constexpr TracedValue() = default;
  constexpr TracedValue(Tracer& tracer, int node) : tracer_(&tracer), node_(node) {}
  constexpr explicit TracedValue(double number) : number_(number) {}

  constexpr bool has_graph() const { return node_ != none; }
  constexpr Tracer& tracer() const { return *tracer_; }
  constexpr double number() const { return number_; }
  constexpr int node_in(Tracer& tracer) const {
    if (has_graph()) return node_;
    const int literal = tracer.literal(number_, type_of<T>);
    return N == 1 ? literal : tracer.widen(literal, N);
  }

  constexpr operator double() const {
    static_assert(never<T>,
                  "fg: a number was needed, as in `if`, `?:` or std::sin, but a traced value has "
                  "none until the kernel runs. Branch with fg::where(condition, a, b), loop with "
                  "fg::scan, build a vector with fg::concat, and call fg:: functions");
    return 0;
  }

 private:
  Tracer* tracer_ = nullptr;
  int node_ = none;
  double number_ = 0;
};

}  // namespace detail::inline FG_ISA

inline namespace FG_ISA {

/// N numbers of one sample. Operators on it are recorded, and nothing is computed yet.
template <int N, class T = float>
class Var : public detail::TracedValue<N, T> {
  using Base = detail::TracedValue<N, T>;

 public:
  using graph_index = void;

  /// Zeros.
  constexpr Var() = default;
  constexpr Var(detail::Tracer& tracer, int node) : Base(tracer, node) {}

  template <detail::Operand A>
  constexpr Var(const A& value) : Base(from(value)) {}

  constexpr Var(const Var&) = default;
  constexpr ~Var() = default;
  FG_ASSIGNED_BY_NAME(Var)

  template <detail::Operand A>
  constexpr Var& operator=(const A& value) & {
    if constexpr (detail::Number<A> || detail::Traced<A>) {
      if (!this->has_graph()) return *this = Var(value);
    }
    return *this = Var(detail::tracer_of(*this, value), value, Interning{});
  }

  /// One element, by a plain or a traced index.
  template <detail::Operand I>
  constexpr Var<1, T> operator[](const I& index) const {
    if (!this->has_graph() && !detail::has_graph(index)) return this->number();
    return detail::Indexing<I>::template row<1>(*this, index);
  }

  static constexpr std::size_t size() { return N; }

 private:
  struct Interning {};

  template <class A>
  constexpr Var(detail::Tracer& tracer, const A& value, Interning /*tag*/)
      : Base(tracer, detail::intern<T>(tracer, value)) {
    using Given = detail::ScalarOf<A>;
    static_assert(!detail::Real<T> || !detail::Real<Given> || std::is_same_v<T, Given>,
                  "fg: a traced value keeps its element type, but float met double; use fg::cast");
    static_assert(!std::is_same_v<T, Index> || std::is_same_v<Given, Index>,
                  "fg: an integer was needed, but a real value came; use fg::cast<int>");
    if constexpr (detail::Number<A>) {
      if (N > 1) *this = Var(tracer, tracer.widen(this->node_in(tracer), N));
    } else {
      detail::check_width<N, detail::width_of<A>>();
    }
  }

  template <class A>
  static constexpr Base from(const A& value) {
    if constexpr (detail::Number<A>) {
      return Base(static_cast<double>(value));
    } else if constexpr (detail::Traced<A>) {
      return value.has_graph() ? Var(value.tracer(), value, Interning{}) : Base(value.number());
    } else {
      static_assert(detail::never<A>,
                    "fg: a Var was needed, but this value has no traced operand; give it one with "
                    "fg::lift(any_traced_value, value)");
      return {};
    }
  }
};

/// A traced matrix, such as a function sees of a Mat argument.
template <int R, int C, class T = float, Order O = Order::row_major>
class VarMat : public detail::TracedValue<R * C, T> {
 public:
  using detail::TracedValue<R * C, T>::TracedValue;

  FG_ASSIGNED_BY_NAME(VarMat)

  static constexpr detail::MatrixShape shape{R, C, O};
  static constexpr int rows() { return R; }
  static constexpr int cols() { return C; }

  template <detail::Operand I>
  constexpr Var<C, T> at(const I& row) const {
    return detail::Indexing<I>::template row<C>(*this, row);
  }
  template <detail::Operand I, detail::Operand J>
  constexpr Var<1, T> operator()(const I& row, const J& col) const {
    return at(row)[col];
  }
};

}  // namespace FG_ISA

namespace detail::inline FG_ISA {

template <int Width, int Rows, Order O, class S>
using TracedOf = std::conditional_t<(Rows > 0), VarMat<Rows, Width / (Rows > 0 ? Rows : 1), S, O>,
                                    Var<Width, S>>;

template <class A, class S>
using TracedLike = TracedOf<width_of<A>, shape_of<A>.rows, shape_of<A>.order, S>;

}  // namespace detail::inline FG_ISA
}  // namespace fg
