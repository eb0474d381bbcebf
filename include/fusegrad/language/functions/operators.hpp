// The operators, for traced values, parameters and plain Vecs alike.
#pragma once

#include <concepts>
#include <utility>

#include "fusegrad/compiler/ops/logic.hpp"
#include "fusegrad/language/functions/broadcast.hpp"
#include "fusegrad/language/functions/product.hpp"

namespace fg {
namespace detail {

template <class A>
concept Assignable = !std::is_const_v<A> && (PlainArray<A> || ModelArray<A> || Traced<A>);

template <class A>
concept Temporary = !std::is_reference_v<A> && Operand<A> && !Number<A>;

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

template <bool All, class Result>
constexpr auto as_comparison(const Result& result) {
  if constexpr (requires { requires PlainVec<Result> && Result::width > 1; }) {
    return Comparison<Result::width, typename Result::value_type, All>{result};
  } else {
    return result;
  }
}

}  // namespace detail

#define FG_OPERATOR(symbol, Op)                                                          \
  template <class A, class B>                                                            \
    requires detail::OperandPair<A, B>                                                   \
  FG_FRONT constexpr auto operator symbol(A&& a, B&& b) {                                \
    return detail::elementwise<detail::ops::Op>(std::forward<A>(a), std::forward<B>(b)); \
  }

FG_OPERATOR(+, Add)
FG_OPERATOR(-, Subtract)

/// Element-wise, except that a matrix times a vector or a matrix is their product.
template <class A, class B>
  requires detail::OperandPair<A, B>
FG_FRONT constexpr auto operator*(A&& a, B&& b) {
  if constexpr (detail::FormsProduct<A, B>) {
    return detail::matrix_product(std::forward<A>(a), std::forward<B>(b));
  } else {
    return detail::elementwise<detail::ops::Multiply>(std::forward<A>(a), std::forward<B>(b));
  }
}

FG_OPERATOR(/, Divide)

/// The remainder of integers, such as a step number, with the sign of `a`.
template <class A, class B>
  requires detail::OperandPair<A, B>
FG_FRONT constexpr auto operator%(const A& a, const B& b) {
  static_assert(std::is_same_v<detail::CommonScalar<A, B>, Index>,
                "fg: % needs integers, but got a real value; use fg::cast<int>");
  return a - a / b * b;
}

template <detail::Elemental A>
FG_FRONT constexpr auto operator+(A&& a) {
  return detail::elementwise<detail::ops::Copy>(std::forward<A>(a));
}

template <detail::Elemental A>
FG_FRONT constexpr auto operator-(A&& a) {
  return detail::elementwise<detail::ops::Negate>(std::forward<A>(a));
}

template <detail::Elemental A>
FG_FRONT constexpr auto operator!(A&& a) {
  return detail::elementwise<detail::ops::Not>(std::forward<A>(a));
}

// Comparisons and logic are element-wise, and give 0 or 1.

FG_OPERATOR(<, Less)

template <class A, class B>
  requires detail::OperandPair<A, B>
FG_FRONT constexpr auto operator>(A&& a, B&& b) {
  return detail::elementwise<detail::ops::Less>(std::forward<B>(b), std::forward<A>(a));
}

FG_OPERATOR(<=, LessEqual)

template <class A, class B>
  requires detail::OperandPair<A, B>
FG_FRONT constexpr auto operator>=(A&& a, B&& b) {
  return detail::elementwise<detail::ops::LessEqual>(std::forward<B>(b), std::forward<A>(a));
}

template <class A, class B>
  requires detail::OperandPair<A, B>
FG_FRONT constexpr auto operator==(A&& a, B&& b) {
  return detail::as_comparison<true>(
      detail::elementwise<detail::ops::Equal>(std::forward<A>(a), std::forward<B>(b)));
}

template <class A, class B>
  requires detail::OperandPair<A, B>
FG_FRONT constexpr auto operator!=(A&& a, B&& b) {
  return detail::as_comparison<false>(
      detail::elementwise<detail::ops::NotEqual>(std::forward<A>(a), std::forward<B>(b)));
}

FG_OPERATOR(&&, And)
FG_OPERATOR(||, Or)

// Of temporaries, only a traced element leads back to a named value.
#define FG_ASSIGNMENT(symbol, plain)                               \
  template <detail::Assignable A, detail::Elemental B>             \
  FG_FRONT constexpr auto& operator symbol(A & a, const B & b) {   \
    return a = a plain b;                                          \
  }                                                                \
  template <detail::Temporary A, class B>                          \
  constexpr void operator symbol(A&& a, const B& b) {              \
    if constexpr (detail::Traced<A> && detail::width_of<A> == 1) { \
      std::forward<A>(a) = a plain b;                              \
    } else {                                                       \
      detail::refuse_lost_assignment<B>();                         \
    }                                                              \
  }                                                                \
  template <detail::Traced A, class B>                             \
  constexpr void operator symbol(const A& /*a*/, const B& /*b*/) { \
    detail::refuse_write_through_reference<B>();                   \
  }

FG_ASSIGNMENT(+=, +)
FG_ASSIGNMENT(-=, -)
FG_ASSIGNMENT(*=, *)
FG_ASSIGNMENT(/=, /)

#undef FG_ASSIGNMENT
#undef FG_OPERATOR

}  // namespace fg
