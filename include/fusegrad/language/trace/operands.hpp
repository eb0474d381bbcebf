// The kinds of operand, with their shapes and element types.
#pragma once

#include <concepts>
#include <type_traits>

#include "fusegrad/base/leaves.hpp"
#include "fusegrad/compiler/graph/node.hpp"

namespace fg::detail {

// The element type of a number that, like a literal, takes the type of what it is combined with.
// Until then it is a double.
struct Weak {};

// A plain value of that type, such as a concatenation of numbers.
template <int N>
struct WeakVec : Vec<N, double> {
  using weak = void;

  FG_ASSIGNED_BY_NAME(WeakVec)

  template <Real T>
  constexpr WeakVec& operator=(const Vec<N, T>& source) & {
    for (int i = 0; i < N; ++i) this->values[i] = source.values[i];
    return *this;
  }

  constexpr operator Vec<N, float>() const {
    Vec<N, float> narrow;
    for (int i = 0; i < N; ++i) narrow.values[i] = static_cast<float>(this->values[i]);
    return narrow;
  }
};

template <int R, int C>
struct WeakMat : Mat<R, C, double> {
  using weak = void;

  FG_ASSIGNED_BY_NAME(WeakMat)

  constexpr operator Mat<R, C, float>() const {
    Mat<R, C, float> narrow;
    for (int i = 0; i < R * C; ++i) narrow.values[i] = static_cast<float>(this->values[i]);
    return narrow;
  }
};

template <int R, int C>
inline constexpr bool is_mat<WeakMat<R, C>> = true;

template <class A>
concept Traced = requires { typename Bare<A>::traced_scalar; };

template <class A>
concept LazyExpression = requires { typename Bare<A>::lazy_scalar; };

// Waits to learn whether it will meet a traced or a plain value.
template <class A>
concept LazyOperand = LazyExpression<A> || ModelArray<A>;

template <class A>
concept Operand = Number<A> || PlainArray<A> || LazyOperand<A> || Traced<A>;

// Brings its own way to apply an element-wise operation: `applier::apply<Op>(operands...)`.
template <class A>
concept SelfApplying = requires { typename Bare<A>::applier; };

template <class A>
concept Elemental = Operand<A> || SelfApplying<A>;

// For operators, which must leave arithmetic on numbers and on other libraries' types alone.
template <class A, class B>
concept OperandPair = Elemental<A> && Elemental<B> && !(Number<A> && Number<B>);

// A vector has no rows. A matrix's elements are numbered in storage order.
struct MatrixShape {
  int rows = 0;
  int cols = 0;
  Order order = Order::row_major;

  constexpr bool operator==(const MatrixShape&) const = default;
  constexpr int position(int row, int col) const {
    return order == Order::row_major ? row * cols + col : col * rows + row;
  }
  // The position of the element that is number i when they are read row by row.
  constexpr int stored_at(int i) const {
    return order == Order::row_major ? i : position(i / cols, i % cols);
  }
};

template <class A>
inline constexpr MatrixShape shape_of{};
template <int R, int C, class T>
inline constexpr MatrixShape shape_of<Mat<R, C, T>>{R, C};
template <int R, int C>
inline constexpr MatrixShape shape_of<WeakMat<R, C>>{R, C};
template <int R, int C, class T, Order O>
inline constexpr MatrixShape shape_of<ParamMat<R, C, T, O>>{R, C, O};
template <class A>
  requires std::same_as<decltype(A::shape), const MatrixShape>
inline constexpr MatrixShape shape_of<A> = A::shape;

template <class A>
concept Matrix = shape_of<Bare<A>>.rows > 0;

template <class A>
concept ColumnMajor = shape_of<Bare<A>>.order == Order::column_major;

template <class A>
inline constexpr int width_of = Bare<A>::width;
template <Number A>
inline constexpr int width_of<A> = 1;

template <class T>
using ScalarOfElement = std::conditional_t<std::is_integral_v<T>, Index, T>;

template <class A>
constexpr auto scalar_tag() {
  if constexpr (Number<A>) {
    return std::conditional_t<std::is_integral_v<A>, Index, Weak>{};
  } else if constexpr (Traced<A>) {
    return typename A::traced_scalar{};
  } else if constexpr (LazyExpression<A>) {
    return typename A::lazy_scalar{};
  } else if constexpr (requires { typename A::weak; }) {
    return Weak{};
  } else {
    return ScalarOfElement<typename A::value_type>{};
  }
}

// float, double, Index or Weak.
template <class A>
using ScalarOf = decltype(scalar_tag<Bare<A>>());

template <class S>
using Stored = std::conditional_t<std::is_same_v<S, Weak>, double, S>;

template <int N, class S>
using PlainOf = std::conditional_t<std::is_same_v<S, Weak>, WeakVec<N>, Vec<N, Stored<S>>>;

// A matrix if it has rows, and otherwise a vector.
template <int Width, int Rows, class S, int R = (Rows > 0 ? Rows : 1)>
using PlainShaped =
    std::conditional_t<Rows == 0, PlainOf<Width, S>,
                       std::conditional_t<std::is_same_v<S, Weak>, WeakMat<R, Width / R>,
                                          Mat<R, Width / R, Stored<S>>>>;

template <class T, class... S>
inline constexpr bool is_among = (std::is_same_v<T, S> || ...);

}  // namespace fg::detail
