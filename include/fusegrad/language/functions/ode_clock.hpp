// Chooses the steps of odeint as SciPy's RK45 does, after Hairer, Nørsett and Wanner, "Solving
// Ordinary Differential Equations I", II.4.
#pragma once

#include "fusegrad/language/functions/iterate.hpp"

namespace fg::detail {

FG_PER_ISA constexpr auto root_mean_square(const auto& x) {
  return scalar_like(x, fg::sqrt(mean(fg::square(x))));
}

// As a share of the duration, from the sizes of the state and of its first two derivatives.
template <int ErrorOrder, class X, class S>
FG_PER_ISA constexpr S first_step(const auto& rate, const X& x, const X& k1, const S& duration,
                                  const X& tolerance) {
  const S span = fg::abs(duration);
  const S size = root_mean_square(x / tolerance), speed = root_mean_square(k1 / tolerance);
  const auto has_scale = size >= 1e-5 && speed >= 1e-5;
  const S trial = (fg::min)(where(has_scale, 0.01 * size / speed, 1e-6), span);
  const X ahead = rate(X(x + trial * fg::sign(duration) * k1));
  const S most = (fg::max)(speed, root_mean_square((ahead - k1) / tolerance) / trial);
  const S accurate = where(most > 1e-15, fg::pow(0.01 / most, 1.0 / ErrorOrder), 1e-6);
  const S share = (fg::min)(100 * trial, accurate) / span;
  // Without a scale, those lengths are in the user's unit of time, which may be far too long.
  return where(share > 1e-30, (fg::min)(share, where(has_scale, 1, 0.1)), 1e-6);
}

// Time runs from 0 to 1 in units of the duration, so no derivative passes through the choice of
// steps. It is a compensated sum, as a step across a jump may be far shorter than its last digit.
//
// A long step that may have missed an input is taken again in pieces. The usual steps then go on,
// so all that they would see is still seen.
template <class S>
struct FG_PER_ISA Clock {
  S time, rounding;
  S proposed, most_growth;
  S in_pieces_until;

  static constexpr Clock starting_with(const S& step) {
    const S zero = fg::zeros_like(step);
    return {zero, zero, step, zero + 10, zero};
  }

  constexpr auto has_ended() const { return time >= 1; }
  constexpr S left() const { return where(has_ended(), 0, (1 - time) - rounding); }
  // Shorter times than this are lost in the sum.
  constexpr S resolution() const { return time * (4096 * epsilon_of<S> * epsilon_of<S>); }
  constexpr S is_stuck() const { return !has_ended() && proposed < resolution() / 1024; }

  constexpr S step(const S& longest, double piece) const {
    const S limit = where(time < in_pieces_until, (fg::min)(in_pieces_until - time, piece), 1);
    return (fg::min)((fg::min)(proposed, longest), (fg::min)(limit, left()));
  }

  // Whether to keep a step with this error, in tolerances, and the clock after it.
  template <int ErrorOrder>
  constexpr auto after(const S& step, const S& error, const S& may_miss_input, double piece) const {
    const auto good = error <= 1, in_pieces = time < in_pieces_until;
    const auto doubted = good && may_miss_input;
    const auto again = doubted && !in_pieces && step > piece;
    const S kept = good && !again && !has_ended();
    const S wanted = 0.9 * fg::pow(error + 1e-9, -1.0 / ErrorOrder);
    const S growth = where(error < 1e9, clamp(wanted, 0.2, most_growth), 0.2);
    const auto [end, lost] = compensated_sum(time, rounding, step);
    return std::pair(
        kept, Clock{where(kept, where(step < left(), end, 1), time), where(kept, lost, rounding),
                    where(doubted && in_pieces, proposed, growth * step), where(good, 10, 1),
                    where(again, time + step, where(doubted, in_pieces_until, 0))});
  }
};

}  // namespace fg::detail
