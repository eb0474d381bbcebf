// Integrates a differential equation by steps whose length follows their error.
#pragma once

#include <limits>
#include <ratio>

#include "fusegrad/compiler/autodiff/solver_tangents.hpp"
#include "fusegrad/language/functions/defaulted.hpp"
#include "fusegrad/language/functions/embedded_steps.hpp"
#include "fusegrad/language/functions/ode_clock.hpp"
#include "fusegrad/language/functions/ode_tolerance.hpp"

namespace fg {

/// A step's error in each element stays about below atol + rtol * |x|. Unless atol is set, it also
/// stays small beside the range that the element moves through, in whatever unit.
struct OdeOptions {
  double rtol = 1e-5;
  Defaulted<double, std::ratio<1, 10'000'000>> atol = {};
  Index max_steps = 4096;  // rejected ones included
  bool stiff = false;
  double max_step = (std::numeric_limits<float>::max)();
};

namespace detail {

template <class Marker, class X, class... Same>
constexpr X marked(const X& x, const Same&... more) {
  if constexpr (Traced<X>) {
    return X(x.tracer(), add_marker<Marker>(x.tracer(), x.node(), more.node()...));
  } else {
    return x;
  }
}

template <class X, class S>
struct Progress {
  OdePoint<X> point;
  Clock<S> clock;
  Tolerance<X, S> tolerance;
};

template <class Method, class X>
class FG_PER_ISA Integration {
  using S = Bare<decltype(scalar_like(std::declval<X>(), 0))>;

  // A max_steps below this leaves no room for a second run, or for many pieces.
  static constexpr Index spare_steps = 64;

 public:
  constexpr Integration(const X& start, const S& duration, const OdeOptions& options)
      : duration_(duration),
        span_(stop_gradient(fg::abs(duration))),
        options_(options),
        scales_itself_(!options.atol.is_set() && options.rtol > 0 &&
                       options.max_steps >= spare_steps),
        atol_(vector_like<X::width>(start, first_atol() + 1e-30)),
        typical_(atol_ / (fg::max)(atol_, options.rtol) + 1e-30),
        start_(marked<ops::SolverStart>(start, X(stop_gradient(fg::abs(start)) + typical_))) {}

  constexpr X run(const auto& rate) const {
    const X zeros = fg::zeros_like(start_), at_start = stop_gradient(start_);
    const OdePoint<X> start{start_, zeros, rate(start_)};
    const auto tolerance = Tolerance<X, S>::for_run(at_start, atol_, zeros + 1e38);
    const S first = first_step<Method::error_order>(rate, start.x, start.rate, duration_,
                                                    tolerance.at(fg::abs(at_start), options_.rtol));
    // Steps grow tenfold at most, which must not use up a small max_steps.
    const S least = fg::pow(scalar_like(start_, 0.1), static_cast<double>(options_.max_steps) / 4);
    const Progress<X, S> initial{
        start, Clock<S>::starting_with(stop_gradient((fg::max)(first, least))), tolerance};

    const auto unfinished = [&](const Progress<X, S>& now) -> S {
      if (!scales_itself_) return !now.clock.has_ended();
      return !(now.clock.has_ended() && now.tolerance.was_met(options_.rtol));
    };
    const auto advance = [&](const Progress<X, S>& now, auto /*t*/) {
      if (!scales_itself_) return step(rate, now);
      Progress<X, S> again = initial;
      const S stuck = now.clock.is_stuck();
      again.tolerance = now.tolerance.for_next_run(at_start, options_.rtol, stuck);
      return either(
          stuck || (now.clock.has_ended() && now.tolerance.was_missed(options_.rtol, span_)), again,
          step(rate, now));
    };
    return marked<ops::SolverEnd>(
        loop_while(DeferredError::too_many_steps, options_.max_steps, initial, unfinished, advance)
            .point.x);
  }

 private:
  constexpr double first_atol() const {
    const double usual = options_.atol;
    return scales_itself_ && options_.rtol / 100 < usual ? options_.rtol / 100 : usual;
  }

  // After the end, the step has no length, and only gives the rate at a perturbed state.
  constexpr Progress<X, S> step(const auto& rate, const Progress<X, S>& now) const {
    const auto& [point, clock, tolerance] = now;
    const double piece = options_.max_steps < spare_steps
                             ? 4 / static_cast<double>(options_.max_steps + 1)
                             : 1. / 16;
    const S share = clock.step(options_.max_step / span_, piece);
    OdePoint<X> from = point;
    if (scales_itself_)
      from.x = where(clock.has_ended(), tolerance.perturbed_state(options_.rtol), point.x);
    const X size = stop_gradient(fg::abs(point.x));
    const X reach = (fg::min)(fg::abs(span_ * share * point.rate), typical_);
    const X scale =
        (fg::min)((fg::max)((fg::max)(size, reach), tolerance.absolute), tolerance.largest_scale);
    const Attempt<X> next = Method::attempt(rate, from, duration_ * share, scale);

    const X x = stop_gradient(next.end.x), error = stop_gradient(next.error);
    const X change = stop_gradient(next.end.rate - point.rate);
    // No step can place a jump of the rate more exactly than the clock does.
    const X allowed = tolerance.at((fg::max)(size, fg::abs(x)), options_.rtol) +
                      fg::abs(change) * (span_ * clock.resolution());
    const S worst =
        (fg::max)(root_mean_square(error / allowed), error_of_derivatives(now, next, share));
    const auto [kept, later] = clock.template after<Method::error_order>(
        share, worst, may_miss_input(point, change), piece);
    Progress<X, S> result{either(kept, next.end, point), later, tolerance};
    if (scales_itself_) {
      const S length = span_ * share;
      result.tolerance =
          either(kept, tolerance.after_step(x, fg::abs(error), length, options_.rtol), tolerance);
      const auto perturbed =
          tolerance.after_perturbation(stop_gradient(next.end.rate), next.damping);
      result.tolerance.perturbations =
          either(clock.has_ended(), perturbed, tolerance.perturbations);
    }
    return result;
  }

  // Where nothing changes, or an element is the time. One of many short runs, as in a rollout, is
  // a piece already.
  constexpr S may_miss_input(const OdePoint<X>& point, const X& change_of_rate) const {
    const X is_time = point.rate == 1 && change_of_rate == 0 && fg::abs(point.x) <= 4 * span_;
    return all_of(X(change_of_rate == 0)) || !all_of(X(!is_time));
  }

  // In tolerances. It is 0 unless the result is differentiated.
  constexpr S error_of_derivatives(const Progress<X, S>& now, const Attempt<X>& next,
                                   const S& share) const {
    if constexpr (Traced<X>) {
      constexpr int n = X::width;
      const auto asked = concat(now.point.x, next.end.x, next.error);
      const auto sizes = fg::abs(marked<ops::AskedTangent>(fg::zeros_like(asked), asked));
      const X size = (fg::max)(slice<0, n>(sizes), slice<n, n>(sizes));
      const X floor = atol_ * (scales_itself_ ? 0.01 : 1);
      // The estimate is that of the lower order. With a third of it, slopes are as good as states.
      const S error = root_mean_square(slice<2 * n, n>(sizes) / (floor + options_.rtol * size)) / 3;
      // A derivative may be infinite, or jump from 0, where the state is sound.
      return where(error < 1e38 && share > options_.rtol / 1024 * now.clock.time, error, 0);
    } else {
      return {};
    }
  }

  S duration_, span_;
  OdeOptions options_;
  bool scales_itself_;
  X atol_;
  X typical_;  // the size at which atol and rtol weigh the same
  X start_;
};

constexpr void check_ode_options(const OdeOptions& options) {
  if (!(options.rtol >= 0 && options.atol >= 0 && options.max_step > 0))
    fail("odeint needs rtol and atol of 0 or more and a positive max_step, but got ", options.rtol,
         ", ", static_cast<double>(options.atol), " and ", options.max_step);
}

// Not constexpr: reaching it ends the trace, and its name is the compiler's message.
inline void stiff_chooses_the_code_so_write_the_ode_options_inside_the_function() {}

}  // namespace detail

/// The state after `duration` of dx/dt = dynamics(x, arguments...). Each sample takes its own
/// steps.
template <class Dynamics, detail::Operand X, detail::Operand Duration, class... A>
FG_PER_ISA constexpr auto odeint(const Dynamics& dynamics, const X& x, const Duration& duration,
                                 const OdeOptions& options, A&&... arguments) {
  using namespace detail;
  if constexpr (Traced<Duration> && !Traced<X>) {
    return fg::odeint(dynamics, fg::lift(duration, x), duration, options, arguments...);
  } else {
    const auto shaped = first_state(dynamics, x, arguments...);
    using Shaped = Bare<decltype(shaped)>;
    const auto start = flatten(shaped);
    using State = Bare<decltype(start)>;
    using Rate = Bare<decltype(call_or_keep(dynamics, shaped_like<Shaped>(start), arguments...))>;
    constexpr Widths widths = first_mismatch<State, Rate>();
    check_width<widths.expected, widths.given>();
    const auto rate = [&](const State& at) {
      return vector_like<State::width>(
          at, call_or_keep(dynamics, shaped_like<Shaped>(at), arguments...));
    };
    if constexpr (Traced<State>) {
      if (!start.tracer().is_constant(options.stiff))
        stiff_chooses_the_code_so_write_the_ode_options_inside_the_function();
    }
    check_ode_options(options);
    const auto span = scalar_like(start, duration);
    return shaped_like<Shaped>(
        options.stiff ? Integration<Rosenbrock, State>(start, span, options).run(rate)
                      : Integration<DormandPrince, State>(start, span, options).run(rate));
  }
}

template <class Dynamics, detail::Operand X, detail::Operand Duration>
FG_PER_ISA constexpr auto odeint(const Dynamics& dynamics, const X& x, const Duration& duration) {
  return fg::odeint(dynamics, x, duration, OdeOptions{});
}

}  // namespace fg
