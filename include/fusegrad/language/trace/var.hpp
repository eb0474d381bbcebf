// Traced values: what a function sees while its graph is being recorded.
#pragma once

#include <utility>

#include "fusegrad/language/trace/symbol.hpp"

namespace fg {
namespace detail {

template <class Whole>
constexpr auto element_of(const Whole& whole, int position) {
  if constexpr (Matrix<Whole>) {
    return whole(position / shape_of<Whole>.cols, position % shape_of<Whole>.cols);
  } else {
    return whole[position];
  }
}

// Reads the elements of a value that has no memory to point to, row by row.
template <class Whole>
struct ElementIterator {
  using difference_type = std::ptrdiff_t;
  using value_type = decltype(element_of(std::declval<const Whole&>(), 0));

  const Whole* whole = nullptr;
  int position = 0;

  // It is const, so that a write through a reference to it is refused.
  constexpr const value_type operator*() const { return element_of(*whole, position); }
  constexpr ElementIterator& operator++() { return ++position, *this; }
  constexpr ElementIterator operator++(int) { return {whole, position++}; }
  constexpr bool operator==(const ElementIterator&) const = default;
};

template <int N, class T>
class TracedValue : public Symbol {
 public:
  using traced_scalar = T;
  static constexpr int width = N;

  using Symbol::Symbol;

  constexpr int node_in(Tracer& tracer) const {
    if (has_graph()) return node();
    const int literal = constant(tracer, type_of<T>);
    return N == 1 ? literal : tracer.widen(literal, N);
  }

  constexpr auto number() const {
    return Symbol::number<std::conditional_t<std::is_same_v<T, Index>, Index, double>>();
  }

  constexpr operator double() const {
    static_assert(never<T>,
                  "fg: a number was needed, as in `if`, `?:` or std::sin, but a traced value has "
                  "none until the kernel runs. Branch with fg::where(condition, a, b), loop with "
                  "fg::scan, start a vector with fg::zeros_like, and call fg:: functions");
    return 0;
  }
};

}  // namespace detail

/// N numbers of one sample. Operators on it are recorded, and nothing is computed yet.
template <int N, class T = float>
class Var : public detail::TracedValue<N, T> {
  using Base = detail::TracedValue<N, T>;

 public:
  using graph_index = void;

  /// Zeros.
  constexpr Var() = default;
  constexpr Var(detail::Tracer& tracer, int node) : Base(tracer, node) {}
  constexpr Var(const Var& element, detail::ElementRef origin) : Base(element), origin_(origin) {}

  template <detail::Operand A>
  constexpr Var(const A& value) : Base(from(value)) {}

  constexpr Var(const Var&) = default;
  constexpr ~Var() = default;
  constexpr Var& operator=(const Var&) & = default;

  template <detail::Operand A>
  constexpr Var& operator=(const A& value) & {
    constexpr bool may_lack_graph = detail::Number<A> || detail::Traced<A>;
    if (!may_lack_graph || this->has_graph())
      return *this = Var(detail::tracer_of(*this, value), value, Interning{});
    if constexpr (may_lack_graph) *this = Var(value);
    return *this;
  }

  /// An element comes as a const copy, so that a write through a reference to it is refused here.
  template <class A = Var>
  constexpr void operator=(const A& /*lost*/) const& {
    detail::refuse_write_through_reference<A>();
  }

  /// Of all temporaries, only an element of a named value can be assigned to.
  template <class A = Var>
  constexpr Var operator=(const A& value) const&& {
    if constexpr (N > 1) {
      detail::refuse_lost_assignment<A>();
    } else if (origin_.whole == nullptr) {
      tracer_of(*this, value).report(detail::TraceError::lost_assignment);
    } else {
      Var element = *this;
      element = value;
      detail::Symbol& whole = *origin_.whole;
      detail::Tracer& tracer = whole.has_graph() ? whole.tracer() : tracer_of(element);
      whole.overwrite(tracer, origin_.width, origin_.subscript, element.node_in(tracer));
      return element;
    }
    return *this;
  }

  /// One element, by a plain or a traced index.
  template <detail::Operand I>
  constexpr Var<1, T> operator[](const I& index) const& {
    if (!this->has_graph() && !detail::has_graph(index)) return this->number();
    return detail::Indexing<I>::template row<1>(*this, index);
  }

  template <detail::Operand I>
    requires(detail::width_of<I> == 1)
  constexpr const Var<1, T> operator[](const I& index) & {
    if (!this->has_graph() && !detail::has_graph(index)) {
      if constexpr (detail::Number<I>)
        return {this->number(), {this, N, {static_cast<int>(index)}}};
      return this->number();
    }
    detail::Tracer& tracer = detail::tracer_of(*this, index);
    const detail::Subscript subscript = tracer.locate(detail::intern<Index>(tracer, index), N, 1);
    if (subscript.mask != detail::none || !this->has_graph())
      return {std::as_const(*this)[index], {this, N, subscript}};
    return {Var<1, T>(tracer, this->element(subscript.first)), {this, N, subscript}};
  }

  static constexpr std::size_t size() { return N; }
  constexpr detail::ElementIterator<Var> begin() const { return {this, 0}; }
  constexpr detail::ElementIterator<Var> end() const { return {this, N}; }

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
      return Base(value);
    } else if constexpr (detail::Traced<A>) {
      return value.has_graph() ? Var(value.tracer(), value, Interning{}) : Base(value.number());
    } else {
      static_assert(detail::never<A>,
                    "fg: a Var was needed, but this value has no traced operand; give it one with "
                    "fg::lift(any_traced_value, value)");
      return {};
    }
  }

  detail::ElementRef origin_;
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
  constexpr detail::ElementIterator<VarMat> begin() const { return {this, 0}; }
  constexpr detail::ElementIterator<VarMat> end() const { return {this, R * C}; }

  template <detail::Operand I>
  constexpr Var<C, T> at(const I& row) const {
    return detail::Indexing<I>::template row<C>(*this, row);
  }
  template <detail::Operand I, detail::Operand J>
  constexpr Var<1, T> operator()(const I& row, const J& col) const& {
    return at(row)[col];
  }

  template <detail::Operand I, detail::Operand J>
    requires(detail::width_of<I> == 1 && detail::width_of<J> == 1)
  constexpr const Var<1, T> operator()(const I& row, const J& col) & {
    if constexpr (detail::Number<I> && detail::Number<J>) {
      if (!this->has_graph()) {
        const bool inside = row >= 0 && row < R && col >= 0 && col < C;
        const int first = shape.position(static_cast<int>(row), static_cast<int>(col));
        return {this->number(), {this, R * C, {inside ? first : detail::none}}};
      }
    }
    detail::Tracer& tracer = detail::tracer_of(*this, row, col);
    const int i = detail::intern<Index>(tracer, row), j = detail::intern<Index>(tracer, col);
    const detail::Subscript subscript =
        O == Order::row_major ? tracer.locate(i, R, j, C) : tracer.locate(j, C, i, R);
    if (subscript.mask != detail::none || !this->has_graph())
      return {at(row)[col], {this, R * C, subscript}};
    return {Var<1, T>(tracer, this->element(subscript.first)), {this, R * C, subscript}};
  }
};

namespace detail {

template <int Width, int Rows, Order O, class S>
using TracedOf = std::conditional_t<(Rows > 0), VarMat<Rows, Width / (Rows > 0 ? Rows : 1), S, O>,
                                    Var<Width, S>>;

template <class A, class S>
using TracedLike = TracedOf<width_of<A>, shape_of<A>.rows, shape_of<A>.order, S>;
template <class A, class S>
using RowMajorLike = TracedOf<width_of<A>, shape_of<A>.rows, Order::row_major, S>;

// The node of a value that must have this width and element type.
template <int Width, class S, class A>
constexpr int node_of(Tracer& tracer, const A& value) {
  Var<Width, S> checked(tracer, tracer.literal(0, Type::f32));
  checked = value;
  return checked.node_in(tracer);
}

}  // namespace detail
}  // namespace fg
