// Tolerances for odeint that do not depend on the units or the origin of the state.
//
// An element's scale is the range that it moves through, which is known only at the end. So a run
// notes each range and the worst error of a step, and is made again if that error was too large.
//
// An element that should stay 0 moves only by rounding and by the errors of the others, and no
// shorter step helps. So before a run is given up, the state of its worst step is perturbed several
// times by the errors that are allowed, and what that changes in a step is allowed too.
#pragma once

#include "fusegrad/language/functions/iterate.hpp"

namespace fg::detail {

// What the perturbations have changed. The second largest change counts, as one may have crossed a
// jump.
template <class X, class S>
struct Perturbations {
  X last_rate, largest, second_largest;
  S count;

  FG_PER_ISA constexpr Perturbations after(const X& rate, const X& seconds) const {
    const X found = fg::abs(rate - last_rate) * seconds;
    const X change = where(count > 0 && found > 0, found, 0);
    return {rate, (fg::max)(largest, change), (fg::max)(second_largest, (fg::min)(largest, change)),
            count + 1};
  }
};

template <class X, class S>
struct FG_PER_ISA Tolerance {
  X absolute, largest_scale;
  X lowest, highest, worst_error, worst_state;
  S longest_step;
  Perturbations<X, S> perturbations;

  static constexpr Tolerance for_run(const X& start, const X& absolute, const X& largest_scale) {
    const X zeros = fg::zeros_like(start);
    const S zero = scalar_like(start, 0);
    return {absolute, largest_scale, start, start, zeros, start, zero, {zeros, zeros, zeros, zero}};
  }

  // A later run may find a wider range than the one that its tolerances came from.
  constexpr X at(const X& size, double rtol) const {
    const X least =
        where(range() > largest_scale, (fg::max)(absolute, rtol / 100 * range()), absolute);
    const X scale = (fg::min)(size, (fg::max)(largest_scale, range()));
    return (fg::max)(least + rtol * scale + 1e-30, epsilon_of<X> / 4 * size);
  }

  constexpr Tolerance after_step(const X& x, const X& error, const S& step, double rtol) const {
    const S is_no_worse = all_of(X(error <= (fg::max)(worst_error, rtol * range())));
    return {absolute,
            largest_scale,
            (fg::min)(lowest, x),
            (fg::max)(highest, x),
            (fg::max)(worst_error, error),
            where(is_no_worse, worst_state, x),
            (fg::max)(longest_step, step),
            perturbations};
  }

  constexpr S was_met(double rtol) const { return all_of(is_met(rtol)); }

  // Only an element whose errors add up to a good part of its range may be nothing else.
  constexpr S was_missed(double rtol, const S& span) const {
    const X is_signal = 256 * span * worst_error < longest_step * range();
    return perturbations.count >= 32 || all_of(X(is_met(rtol) || is_signal));
  }

  // It moves towards the middle of the states that the dynamics have taken. Equal strides could
  // keep in step with the rounding.
  constexpr X perturbed_state(double rtol) const {
    const S strides = (perturbations.count + fg::sqrt(perturbations.count + 1)) / 2;
    const X perturbation = (rtol * range() + 2 * last_digit()) * uneven_like(lowest) * strides;
    return worst_state + where(2 * worst_state > lowest + highest, -perturbation, perturbation);
  }

  // `damping` is how fast each element returns by itself.
  constexpr Perturbations<X, S> after_perturbation(const X& rate, const X& damping) const {
    return perturbations.after(rate, longest_step / (1 + longest_step * damping));
  }

  // A run that got stuck has no ranges to go by. It may have been so coarse that it left the states
  // which the dynamics are meant for.
  constexpr Tolerance for_next_run(const X& start, double rtol, const S& stuck) const {
    const X met = is_met(rtol), scale = (fg::max)(range(), worst_error);
    const X smaller =
        where(start == 0, largest_scale, (fg::min)(largest_scale, fg::abs(start)) / 1000);
    return for_run(
        start,
        where(stuck, absolute / 1000, where(met, absolute, rtol / 100 * scale + unavoidable())),
        where(stuck, smaller, where(met, largest_scale, scale)));
  }

  constexpr X range() const { return highest - lowest; }
  constexpr X last_digit() const { return epsilon_of<X> * (fg::max)(highest, -lowest); }
  constexpr X unavoidable() const { return last_digit() + perturbations.second_largest + 1e-30; }

  // Steps are judged by a mean over the elements, so one of them may have the root of their count.
  constexpr X is_met(double rtol) const {
    double slack = 4;
    while (slack * slack < 4 * X::width) slack *= 2;
    return worst_error <= slack * (rtol * range() + unavoidable());
  }
};

}  // namespace fg::detail
