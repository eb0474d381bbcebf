// The exponential of a matrix.
#pragma once

#include <utility>

#include "fusegrad/functions/axes.hpp"
#include "fusegrad/functions/linear.hpp"
#include "fusegrad/functions/while_loop.hpp"

namespace fg {
namespace detail::inline FG_ISA {

// Halves the matrix until its norm is 1 at most, sums Taylor's series, and squares as often.
template <int N>
struct MatrixExp {
  static constexpr int most_squarings = 64;

  template <class A>
  constexpr auto operator()(const A& flat) const {
    constexpr int terms = std::is_same_v<ScalarOf<A>, float> ? 11 : 19;
    const auto a = reshape<N, N>(flat);
    const auto norm = stop_gradient((fg::max)(sum<0>(fg::abs(a))));
    const auto needed = fg::ceil(fg::log((fg::max)(norm, 1)) * 1.4426950408889634);
    const auto squarings = where(needed > most_squarings, simd::Format<double>::nan, needed);
    const auto halved = mul(a, fg::pow(0.5, squarings));

    const auto identity = reshape<N, N>(identity_like<N>(flat));
    const auto series = fg::scan(terms, identity, [&](const auto& rest, auto t) {
      return identity + halved * rest / (terms - t);
    });
    const auto some_left = [](const auto& now) { return now.second > 0; };
    const auto square = [](const auto& now, auto /*t*/) {
      return std::pair(now.first * now.first, now.second - 1);
    };
    return fg::while_loop(most_squarings, std::pair(series, squarings), some_left, square).first;
  }
};

}  // namespace detail::inline FG_ISA

inline namespace FG_ISA {

/// It is NaN for a matrix whose norm is above 2^64.
template <detail::Operand A>
constexpr auto matrix_exp(const A& a, detail::Yielding auto...) {
  return detail::on_system<detail::MatrixExp<detail::order_of<A>>, A>(a);
}

}  // namespace FG_ISA
}  // namespace fg
