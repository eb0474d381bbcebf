// Functions over all the elements of one sample's value.
#pragma once

#include <type_traits>
#include <utility>

#include "fusegrad/language/functions/elementwise.hpp"
#include "fusegrad/language/plain/reduce.hpp"

namespace fg {
namespace detail {

template <Kind Reduction>
struct Reduce {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& x) {
    return Var<1, ScalarOf<A>>(tracer, tracer.reduce(Reduction, intern<ScalarOf<A>>(tracer, x)));
  }

  template <class A>
  FG_FRONT static constexpr auto plain(const A& x) {
    if constexpr (Number<A>) {
      return x;
    } else {
      return plain_reduce<Reduction>(as_array<Stored<ScalarOf<A>>>(x));
    }
  }
};

struct Cumulate {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& x) {
    using S = ScalarOf<A>;
    return Var<width_of<A>, S>(tracer, add_cumulation(tracer, intern<S>(tracer, x), 1, false));
  }

  template <class A>
  FG_PER_ISA static constexpr auto plain(const A& x) {
    auto sums = Reshape<0>::plain(x);
    for (int i = 1; i < width_of<A>; ++i) sums.values[i] += sums.values[i - 1];
    return sums;
  }
};

// Given their plain sum of squares, a power of two that brings numbers to where their squares
// neither overflow nor vanish. It is 1 if they are there already.
template <class T, class Squares>
FG_PER_ISA constexpr auto rescaling(const Squares& squares) {
  constexpr bool single = std::is_same_v<T, float>;
  using Element = std::conditional_t<single, float, double>;
  constexpr Element large = single ? 0x1p126 : 0x1p1022, small = single ? 0x1p-100 : 0x1p-960;
  constexpr Element factor = single ? 0x1p72 : 0x1p540;
  return where(squares > large, 1 / factor, where(squares < small, factor, Element{1}));
}

template <class A>
constexpr void check_vector() {
  static_assert(!Matrix<A>,
                "fg: this function runs along a vector, but got a matrix; take a row with "
                ".at(row), or all elements with fg::flatten");
}

}  // namespace detail

// These give width 1, or for plain operands a plain number.

template <detail::Operand A>
FG_FRONT constexpr auto sum(A&& x) {
  return detail::apply_primitive<detail::Reduce<detail::Kind::sum>>(std::forward<A>(x));
}

template <detail::Operand A>
FG_FRONT constexpr auto mean(A&& x) {
  using Count = std::conditional_t<std::is_same_v<detail::ScalarOf<A>, Index>, double, int>;
  return sum(std::forward<A>(x)) / Count{detail::width_of<A>};
}

template <detail::Operand A, detail::Operand B>
FG_FRONT constexpr auto dot(A&& a, B&& b) {
  if constexpr (detail::check_width<detail::width_of<A>, detail::width_of<B>>()) {
    return sum(mul(std::forward<A>(a), std::forward<B>(b)));
  } else {
    return sum(a);
  }
}

/// The largest element. Equal ones share its gradient.
template <detail::Operand A>
FG_FRONT constexpr auto(max)(A&& x) {
  return detail::apply_primitive<detail::Reduce<detail::Kind::maximum>>(std::forward<A>(x));
}

template <detail::Operand A>
FG_FRONT constexpr auto(min)(A&& x) {
  return -(fg::max)(-std::forward<A>(x));
}

/// The Euclidean norm, whose gradient at 0 is 0.
template <detail::Operand A>
FG_FRONT constexpr auto norm(A&& x) {
  const auto own = +std::forward<A>(x);  // It owns a temporary parameter.
  const auto scale = detail::rescaling<detail::ScalarOf<A>>(sum(square(own)));
  return detail::elementwise<detail::ops::NormRoot>(sum(square(mul(own, scale)))) / scale;
}

/// log(sum(exp(x))), without overflow.
template <detail::Operand A>
FG_PER_ISA constexpr auto logsumexp(const A& x) {
  const auto most = stop_gradient((fg::max)(x));
  const auto shift = detail::elementwise<detail::ops::ZeroIfInfinite>(most);
  return log(sum(exp(x - shift))) + shift;
}

// These keep their operand's width.

template <detail::Operand A>
  requires(!detail::Matrix<A>)
FG_PER_ISA constexpr auto softmax(const A& x) {
  const auto weights = exp(x - stop_gradient((fg::max)(x)));
  return weights / sum(weights);
}

template <detail::Operand A>
  requires(!detail::Matrix<A>)
FG_PER_ISA constexpr auto log_softmax(const A& x) {
  const auto shifted = x - stop_gradient((fg::max)(x));
  return shifted - log(sum(exp(shifted)));
}

/// Element i is the sum of the elements up to i.
template <detail::Operand A>
FG_PER_ISA constexpr auto cumsum(A&& x) {
  detail::check_vector<A>();
  return detail::apply_primitive<detail::Cumulate>(std::forward<A>(x));
}

/// The position of the first largest element, or of the first NaN. A matrix counts row by row. It
/// takes a pack for the reason in cmath.hpp.
template <detail::Operand... A>
  requires(sizeof...(A) == 1)
FG_PER_ISA constexpr auto argmax(const A&... x) {
  const auto all = detail::apply_primitive<detail::Reshape<0>>(x...);
  return cast<Index>(sum(cumsum(all == (fg::max)(all) || all != all) == 0));
}

template <detail::Operand... A>
  requires(sizeof...(A) == 1)
FG_PER_ISA constexpr auto argmin(const A&... x) {
  return fg::argmax(-x...);
}

}  // namespace fg
