// Solves nonlinear equations, and differentiates the solution.
#pragma once

#include <limits>
#include <tuple>

#include "fusegrad/functions/iterate.hpp"

namespace fg {
namespace detail::inline FG_ISA {

template <class Slopes, class Residual>
constexpr auto newton_step(const Slopes& slopes, const Residual& residual) {
  if constexpr (width_of<Residual> == 1) {
    return -flatten(residual) / flatten(slopes);
  } else {
    return -fg::solve(slopes, flatten(residual));
  }
}

// Newton's method, which halves a step until it lowers the residual. `linearise` gives the residual
// and its Jacobian.
template <class X, class Linearise>
constexpr auto search_root(const X& guess, const Linearise& linearise) {
  using S = ScalarOf<X>;
  constexpr int n = width_of<X>, most_steps = 200;
  // The last step, which is taken unchecked, squares this error.
  constexpr double tolerance = root_of_epsilon<X>;
  constexpr double unknown = std::numeric_limits<S>::max();

  const auto keep_going = [&](const auto& now) {
    const auto& [x, step, share, misfit] = now;
    const auto each_settled = (fg::min)(fg::abs(step) <= tolerance * fg::abs(x));
    // An element near 0 never settles, as the rounding of the others moves it.
    const auto only_noise =
        (fg::max)(fg::abs(step)) <= tolerance * ((fg::max)(fg::abs(x)) + 16 * tolerance);
    return misfit == unknown || !(each_settled || (share < 1e-3 && only_noise));
  };
  const auto try_step = [&](const auto& now, auto /*t*/) {
    const auto& [x, step, share, misfit] = now;
    const auto trial = x + share * step;
    const auto [residual, slopes] = linearise(trial);
    const auto found = sum(fg::abs(residual));
    const auto better = found < misfit;
    const auto regular =
        where(better && found > 0, slopes, reshape<n, n>(identity_like<n>(flatten(slopes))));
    return std::tuple(where(better, trial, x), where(better, newton_step(regular, residual), step),
                      where(better, 1, share / 2), where(better, found, misfit));
  };
  const std::tuple start(guess, fg::zeros_like(guess), 1.0, unknown);
  const auto [x, step, share, misfit] =
      loop_while(Flaw::no_root, most_steps, start, keep_going, try_step);
  return x + step;
}

}  // namespace detail::inline FG_ISA

inline namespace FG_ISA {

/// The x with f(x, arguments...) = 0 that Newton's method finds from `guess`. Its derivatives come
/// from that equation, and not from the search.
template <class F, detail::Operand X, class... A>
constexpr auto find_root(const F& f, const X& guess, A&&... arguments) {
  using namespace detail;
  const auto start = first_state(f, guess, arguments...);
  using State = Bare<decltype(start)>;
  const auto linearise = [&](const auto& x) {
    return fg::value_and_jacobian(f, shaped_like<State>(x), arguments...);
  };
  if constexpr (!check_width<State::width, width_of<decltype(linearise(start).first)>>()) {
    return start;
  } else if constexpr (Traced<State>) {
    auto root = stop_gradient(search_root(flatten(start), linearise));
    // More steps leave the value as it is, and each makes one more order of derivatives exact.
    const auto [residual, slopes] = linearise(root);
    root = root + newton_step(stop_gradient(slopes), residual);
    for (int order = 1; order < root.tracer().highest_order(); ++order)
      root = root + newton_step(stop_gradient(slopes), f(shaped_like<State>(root), arguments...));
    return shaped_like<State>(root);
  } else {
    return shaped_like<State>(search_root(flatten(start), linearise));
  }
}

}  // namespace FG_ISA
}  // namespace fg
