// Integrates a differential equation by steps whose length follows their error.
#pragma once

#include <tuple>
#include <utility>

#include "fusegrad/functions/embedded_steps.hpp"

namespace fg {

/// A step's error in each element stays about below atol + rtol * |x|.
struct OdeOptions {
  double rtol = 1e-5;
  double atol = 1e-7;
  Index max_steps = 4096;  // rejected ones included
  bool stiff = false;
};

namespace detail::inline FG_ISA {

constexpr auto root_mean_square(const auto& x) { return fg::sqrt(mean(fg::square(x))); }

// About the largest eigenvalue of the Jacobian, by two rounds of power iteration: one each for the
// positions and the speeds of a mechanism.
template <class X>
constexpr auto fastest_rate(const auto& rate, const X& x, const X& k1, const X& nudge) {
  Vec<X::width, ScalarOf<X>> uneven;
  for (int i = 0; i < X::width; ++i)
    uneven.values[i] = static_cast<float>((i * i * 7 + i * 3 + 6) % 11) * 0.25F - 0.3F;
  const auto round = [&](const auto& now, auto /*t*/) {
    const X direction = now.first / root_mean_square(now.first);
    const X change = (rate(x + nudge * direction) - k1) / nudge;
    return std::pair(change, now.second * root_mean_square(change));
  };
  return fg::sqrt(fg::scan(2, std::pair(fg::lift(x, uneven), 1.0), round).second);
}

// Time runs from 0 to 1 in units of the duration, so no derivative passes through the choice of
// steps.
template <class Method, class X>
constexpr X integrate(const auto& rate, const X& start, const auto& duration,
                      const OdeOptions& options) {
  constexpr double exponent = 1.0 / Method::error_order;
  const auto rtol = vector_like<1>(start, options.rtol), atol = vector_like<1>(start, options.atol);
  const auto in_tolerances = [&](const X& change, const X& size) {
    return stop_gradient(root_mean_square(change / (atol + rtol * size + 1e-30)));
  };
  const auto accuracy = (fg::max)(rtol, atol);
  const auto typical = (fg::max)(atol / accuracy, 1e-6);

  const X k1 = rate(start);
  const auto speed =
      fg::abs(duration) * fastest_rate(rate, start, k1, X(1e-3 * (fg::abs(start) + typical)));
  const auto safe = stop_gradient(4 * fg::pow(accuracy, exponent) / speed);
  const auto first = where(safe < 1, safe, 1);
  // At rest the error is 0 for any step, but that of a derivative is not.
  const auto rests = in_tolerances(duration * k1, fg::abs(start)) * fg::sqrt(accuracy) < 1;

  const auto unfinished = [](const auto& now) { return std::get<2>(now) < 1; };
  const auto advance = [&](const auto& now, auto /*t*/) {
    const auto& [x, k, time, proposed] = now;
    const auto end = (fg::min)(time + proposed, 1);
    const Attempt<X> next = Method::attempt(rate, x, k, duration * (end - time), typical);
    const auto error = in_tolerances(next.error, (fg::max)(fg::abs(x), fg::abs(next.x)));
    const auto good = error <= 1;
    const auto growth =
        where(error < 1e9, clamp(0.9 * fg::pow(error + 1e-9, -exponent), 0.2, 10), 0.2);
    const auto longest = where(rests, first + Method::widening * end, 1);
    return std::tuple(where(good, next.x, x), where(good, next.rate, k), where(good, end, time),
                      (fg::min)(growth * (end - time), longest));
  };
  return std::get<0>(loop_while(Flaw::too_many_steps, options.max_steps,
                                std::tuple(start, k1, 0.0, first), unfinished, advance));
}

// Not constexpr: reaching it ends the trace, and its name is the compiler's message.
inline void stiff_chooses_the_code_so_write_the_ode_options_inside_the_function() {}

}  // namespace detail::inline FG_ISA

inline namespace FG_ISA {

/// The state after `duration` of dx/dt = dynamics(x, arguments...). Each sample takes its own
/// steps.
template <class Dynamics, detail::Operand X, detail::Operand Duration, class... A>
constexpr auto odeint(const Dynamics& dynamics, const X& x, const Duration& duration,
                      const OdeOptions& options, A&&... arguments) {
  using namespace detail;
  if constexpr (Traced<Duration> && !Traced<X>) {
    return fg::odeint(dynamics, fg::lift(duration, x), duration, options, arguments...);
  } else {
    const auto shaped = first_state(dynamics, x, arguments...);
    using Shaped = Bare<decltype(shaped)>;
    const auto start = flatten(shaped);
    using State = Bare<decltype(start)>;
    const auto rate = [&](const State& at) {
      return vector_like<State::width>(at, dynamics(shaped_like<Shaped>(at), arguments...));
    };
    if constexpr (Traced<State>) {
      if (!start.tracer().is_constant(options.stiff))
        stiff_chooses_the_code_so_write_the_ode_options_inside_the_function();
    }
    const auto span = vector_like<1>(start, duration);
    return shaped_like<Shaped>(options.stiff
                                   ? integrate<Rosenbrock>(rate, start, span, options)
                                   : integrate<DormandPrince>(rate, start, span, options));
  }
}

template <class Dynamics, detail::Operand X, detail::Operand Duration>
constexpr auto odeint(const Dynamics& dynamics, const X& x, const Duration& duration,
                      detail::Yielding auto...) {
  return fg::odeint(dynamics, x, duration, OdeOptions{});
}

}  // namespace FG_ISA
}  // namespace fg
