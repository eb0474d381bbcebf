// The kinds of operand, and the rules that give a result its width and element type.
#pragma once

#include <concepts>
#include <type_traits>

#include "fusegrad/base/leaves.hpp"
#include "fusegrad/compiler/graph/node.hpp"

namespace fg {
namespace detail {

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

// `a == b` and `a != b` on plain Vecs: element-wise, and as a condition about the whole.
template <int N, class T, bool All>
struct Comparison : Vec<N, T> {
  FG_ASSIGNED_BY_NAME(Comparison)

  template <std::same_as<bool> Bool>
  constexpr operator Bool() const {
    for (const T element : this->values) {
      if ((element != 0) != All) return !All;
    }
    return All;
  }
};

template <class A>
concept Traced = requires { typename Bare<A>::traced_scalar; };

template <class A>
concept LazyExpression = requires { typename Bare<A>::lazy_scalar; };

// Waits to learn whether it will meet a traced or a plain value.
template <class A>
concept Deferred = LazyExpression<A> || ModelArray<A>;

template <class A>
concept Operand = Number<A> || PlainArray<A> || Deferred<A> || Traced<A>;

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

// A refusal has a function of its own, which constant expressions name but never run. Its caller
// then stays valid, and no further errors follow from the first.
template <class... S>
constexpr void refuse_mixed_types() {
  static_assert(never<S...>,
                "fg: operands must have one element type, but float met double; convert one with "
                "fg::cast<float> or fg::cast<double>");
}

// Integers yield to weak numbers, and both yield to float or double.
template <class... S>
constexpr auto common_scalar() {
  if constexpr (is_among<float, S...> && is_among<double, S...>) {
    if (!std::is_constant_evaluated()) refuse_mixed_types<S...>();
  }
  using Lesser = std::conditional_t<is_among<Weak, S...>, Weak, Index>;
  return std::conditional_t<is_among<float, S...>, float,
                            std::conditional_t<is_among<double, S...>, double, Lesser>>{};
}

template <class... A>
using CommonScalar = decltype(common_scalar<ScalarOf<A>...>());

// For a function that gives no integers.
template <class... A>
using RealScalar = std::conditional_t<Real<CommonScalar<A...>>, CommonScalar<A...>, Weak>;

// The compiler prints both widths, as the arguments of this template.
template <int Expected, int Given>
constexpr void refuse_width() {
  static_assert(Expected == Given,
                "fg: width mismatch: a value of width Expected was needed, but one of width Given "
                "came (see refuse_width<Expected, Given>). Only width 1 and numbers broadcast; use "
                "fg::slice or fg::concat to change a width");
}

// The return type is deduced, so that the check is made where it is called and not later.
template <int Expected, int Given>
constexpr auto check_width() {
  if constexpr (Expected != Given) {
    if (!std::is_constant_evaluated()) refuse_width<Expected, Given>();
  }
  return Expected == Given;
}

template <int... Widths>
inline constexpr int first_wide = [] {
  int first = 1;
  ((first = first == 1 ? Widths : first), ...);
  return first;
}();

template <int... Widths>
inline constexpr bool widths_broadcast =
    (check_width<first_wide<Widths...>, Widths == 1 ? first_wide<Widths...> : Widths>() && ...);

}  // namespace detail
}  // namespace fg
