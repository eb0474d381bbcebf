// The exponential of a matrix.
#pragma once

#include <tuple>

#include "fusegrad/language/functions/axes.hpp"
#include "fusegrad/language/functions/linalg.hpp"
#include "fusegrad/language/functions/while_loop.hpp"

namespace fg {
namespace detail {

// Halves the matrix until its norm is 1 at most, sums Taylor's series, and squares as often.
//
// One large element asks for many halvings, after which the others would be lost beside the 1 on
// the diagonal, and balancing cannot help a triangular matrix. So each 1 is kept apart, as by
// expm1, until its element has decayed. No sum then mixes numbers of different units.
template <int N>
struct MatrixExp {
  template <class A>
  FG_PER_ISA constexpr auto operator()(const A& flat) const {
    constexpr int terms = std::is_same_v<ScalarOf<A>, float> ? 11 : 19;
    constexpr int most_squarings = std::is_same_v<ScalarOf<A>, float> ? 64 : 128;
    const auto a = reshape<N, N>(flat);
    const auto norm = stop_gradient((fg::max)(sum<0>(fg::abs(a))));
    const auto needed = fg::ceil(fg::log((fg::max)(norm, 1)) * 1.4426950408889634);
    const auto squarings = where(needed > most_squarings, simd::Format<double>::nan, needed);
    const auto halved = mul(a, fg::pow(0.5, squarings));

    const auto identity = reshape<N, N>(identity_like<N>(flat));
    const auto series = halved * fg::scan(terms - 1, identity, [&](const auto& rest, auto t) {
                          return identity + halved * rest / (terms - t);
                        });
    const auto ones = diagonal(identity);
    const auto some_left = [](const auto& now) { return std::get<2>(now) > 0; };
    const auto square = [&](const auto& now, auto /*t*/) {
      const auto& [before, was_apart, left] = now;
      const auto decayed = was_apart * (diagonal(before) < -0.5), apart = was_apart - decayed;
      const auto rest = before + diag(decayed);
      return std::tuple(mul(outer(apart, ones) + outer(ones, apart), rest) + rest * rest, apart,
                        left - 1);
    };
    const auto [rest, apart, left] =
        fg::while_loop(most_squarings, std::tuple(series, ones, squarings), some_left, square);
    return rest + diag(apart);
  }
};

}  // namespace detail

/// It is NaN for a matrix whose norm is above 2^64 in float, or 2^128 in double.
template <detail::Operand A>
FG_PER_ISA constexpr auto matrix_exp(const A& a) {
  return detail::on_system<detail::MatrixExp<detail::order_of<A>>, A>(a);
}

}  // namespace fg
