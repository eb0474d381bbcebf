// One step of dx/dt = dynamics(x, arguments...), with the arguments held over it.
#pragma once

#include "fusegrad/language/functions/elementwise.hpp"

namespace fg {

template <class Dynamics, detail::Operand X, detail::Operand Step, class... A>
FG_PER_ISA constexpr auto euler_step(const Dynamics& dynamics, const X& x, const Step& dt,
                                     A&&... arguments) {
  return x + mul(dynamics(x, arguments...), dt);
}

/// The classic Runge-Kutta method, of fourth order.
template <class Dynamics, detail::Operand X, detail::Operand Step, class... A>
FG_PER_ISA constexpr auto rk4_step(const Dynamics& dynamics, const X& x, const Step& dt,
                                   A&&... arguments) {
  // dt meets a traced value first, because a struct argument's member has no value of its own.
  const auto change = [&](const auto& at) { return mul(dynamics(at, arguments...), dt); };
  const auto k1 = change(x);
  const auto k2 = change(x + 0.5 * k1);
  const auto k3 = change(x + 0.5 * k2);
  const auto k4 = change(x + k3);
  return x + (k1 + 2 * (k2 + k3) + k4) / 6;
}

}  // namespace fg
