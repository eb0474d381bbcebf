// Newton's method, which halves a step until it lowers the residual.
//
// A point is a root if no residual is above what rounding can explain. Trials are compared with
// each equation divided by what the step changes in it. Neither depends on units, or on the guess.
#pragma once

#include "fusegrad/language/functions/iterate.hpp"

namespace fg::detail {

// NaN for a singular Jacobian.
template <class X>
FG_PER_ISA constexpr X newton_step(const auto& slopes, const X& residual) {
  constexpr int n = X::width;
  if constexpr (n == 1) {
    return -residual / flatten(slopes);
  } else {
    const auto factors = factors_of<Factoring::lu, n>(flatten(slopes));
    const auto is_singular = slice<width_of_factors(Factoring::lu, n) - 1, 1>(factors);
    return elementwise<ops::Unchecked>(solved<System::general, n>(factors, residual)) *
           where(is_singular, simd::Format<double>::nan, -1);
  }
}

template <class X>
FG_PER_ISA constexpr auto is_finite(const X& x) {
  return all_of(X(fg::abs(x) <= simd::Format<ScalarOf<X>>::most));
}

template <class X, class S>
struct FG_PER_ISA RootSearch {
  X x, residual, rounding;
  S excess;       // the largest residual, in units of its rounding
  X step;         // Newton's, from x
  X reach;        // what the step changes in each equation, if nothing cancels
  S share;        // of the step, for the next trial
  X largest;      // each element's size so far
  S short_steps;  // in a row
  S has_point;
  S is_polished;  // A step has been tried from a point that was a root already.

  static constexpr int most_trials = 1000;
  static constexpr double slack = 64;  // for code whose rounding is not seen, such as `external`

  // Until it has a point with a regular Jacobian, it tries the guess, and then ever nearer to it.
  static constexpr RootSearch from(const X& guess) {
    const X zeros = fg::zeros_like(guess);
    const S zero = scalar_like(guess, 0);
    const X aside = where(guess == 0, 1, guess / 16) * uneven_like(guess);
    return {guess, zeros, zeros, zero + 1e38, aside, zeros, zero, zeros, zero, zero, zero};
  }

  constexpr S is_done() const {
    return excess == 0 || (excess <= 1 && is_polished) || (excess <= slack && share < 0x1p-8);
  }

  // `linearise` gives the residual, its Jacobian, and a bound on its rounding.
  constexpr RootSearch after_trial(const auto& linearise) const {
    // A root at 0 has no last digit to be reached in, so it is tried once nothing else is left.
    const X aim = x + share * step;
    const X vanishes = share == 1 && fg::abs(aim) <= 16 * epsilon_of<X> * largest;
    const X trial = where(vanishes, 0, aim);
    const auto [found, slopes, bound] = linearise(trial);
    const auto sizes = fg::abs(slopes);
    const X off = fg::abs(found);
    const S one = scalar_like(x, 1);

    RootSearch next = *this;
    next.x = trial, next.residual = found, next.share = one, next.has_point = one;
    next.rounding = where(bound <= simd::Format<ScalarOf<X>>::most, bound, 0);
    next.excess = scalar_like(x, (fg::max)(where(off == 0, 0, off / next.rounding)));
    next.largest = (fg::max)(where(vanishes, 0, largest), fg::abs(trial));
    next.short_steps = where(has_point && share < 0.01, short_steps + 1, 0);
    // The rounding of some equations must not disturb others, which may be far smaller.
    next.step = newton_step(slopes, X(where(next.excess > 1 && off <= next.rounding, 0, found)));
    next.reach = sizes * fg::abs(next.step);
    const S can_go_on = is_finite(next.step) && is_finite(next.reach);
    next.is_polished = excess <= 1 || !can_go_on;

    RootSearch shorter = *this;
    shorter.share = where(has_point, share / 2, where(share == 0, 1, -share / 2));
    shorter.largest = where(vanishes, 0, largest);
    shorter.is_polished = has_point;
    const X scale = (fg::max)(reach, X(sizes * fg::abs(step)));
    // Short steps creep towards a singular Jacobian, which a whole one may leap over.
    const S leaps = short_steps >= 4 && share == 1 && next.excess > 4096;
    const S is_taken = !has_point || leaps || is_worse_than(next, scale);
    return either(is_taken && (can_go_on || next.excess <= 1), next, shorter);
  }

  constexpr S is_worse_than(const RootSearch& other, const X& scale) const {
    // A point so far out that its residual is all rounding must not pass for a root.
    const auto misfit = [&](const RootSearch& at) {
      const X beyond =
          (fg::max)(fg::abs(at.residual) - 2 * rounding, 4096 * (at.rounding - 2 * rounding));
      return scalar_like(x, sum(where(beyond <= 0, 0, beyond / (scale + rounding))));
    };
    const S own = misfit(*this), others = misfit(other);
    const S on_plateau = excess > slack && all_of(X(other.residual == residual));
    return others < own || (others == 0 && other.excess < excess) || on_plateau;
  }
};

template <class X>
FG_PER_ISA constexpr X search_root(const X& guess, const auto& linearise) {
  using Search = RootSearch<X, Bare<decltype(scalar_like(guess, 0))>>;
  const auto unfinished = [](const Search& now) { return !now.is_done(); };
  const auto next = [&](const Search& now, auto /*t*/) { return now.after_trial(linearise); };
  return loop_while(DeferredError::no_root, Search::most_trials, Search::from(guess), unfinished,
                    next)
      .x;
}

}  // namespace fg::detail
