// Steps of dx/dt = rate(x) that estimate their own error. Each starts from x and its rate k1.
#pragma once

#include "fusegrad/functions/iterate.hpp"

namespace fg::detail::inline FG_ISA {

template <class X>
struct Attempt {
  X x;
  X rate;
  X error;
};

// Dormand and Prince's explicit pair of orders 5 and 4.
struct DormandPrince {
  static constexpr int error_order = 5;
  static constexpr double widening = 0;  // of the steps from rest, as a share of the time passed

  template <class X>
  static constexpr Attempt<X> attempt(const auto& rate, const X& x, const X& k1, const auto& h,
                                      const auto& /*typical*/) {
    const X k2 = rate(x + h * (1. / 5 * k1));
    const X k3 = rate(x + h * (3. / 40 * k1 + 9. / 40 * k2));
    const X k4 = rate(x + h * (44. / 45 * k1 - 56. / 15 * k2 + 32. / 9 * k3));
    const X k5 = rate(
        x + h * (19372. / 6561 * k1 - 25360. / 2187 * k2 + 64448. / 6561 * k3 - 212. / 729 * k4));
    const X k6 = rate(x + h * (9017. / 3168 * k1 - 355. / 33 * k2 + 46732. / 5247 * k3 +
                               49. / 176 * k4 - 5103. / 18656 * k5));
    const X next = x + h * (35. / 384 * k1 + 500. / 1113 * k3 + 125. / 192 * k4 -
                            2187. / 6784 * k5 + 11. / 84 * k6);
    const X k7 = rate(next);
    return {next, k7,
            h * (71. / 57600 * k1 - 71. / 16695 * k3 + 71. / 1920 * k4 - 17253. / 339200 * k5 +
                 22. / 525 * k6 - 1. / 40 * k7)};
  }
};

// Rang and Angermann's ROS34PW2: linearly implicit, L-stable, and of orders 3 and 2. It keeps these
// with any matrix for the Jacobian, so no derivative passes through that, and differences will do.
struct Rosenbrock {
  static constexpr int error_order = 3;
  static constexpr double widening = 0.08;

  template <class X>
  static constexpr auto slopes(const auto& rate, const X& x, const X& k1, const auto& typical) {
    if constexpr (Traced<X>) {
      return fg::jacobian(rate, x);
    } else {
      Mat<X::width, X::width, ScalarOf<X>> matrix;
      for (int j = 0; j < X::width; ++j) {
        X moved = x;
        moved[j] += static_cast<ScalarOf<X>>(root_of_epsilon<X>) * (fg::abs(x[j]) + typical[0]);
        const X column = (rate(moved) - k1) / (moved[j] - x[j]);
        for (int i = 0; i < X::width; ++i) matrix(i, j) = column[i];
      }
      return matrix;
    }
  }

  template <class X>
  static constexpr Attempt<X> attempt(const auto& rate, const X& x, const X& k1, const auto& h,
                                      const auto& typical) {
    constexpr int n = X::width;
    const auto diagonal = 0.435866521508459 * h;
    const auto jacobian = flatten(slopes(rate, x, k1, typical));
    const auto factors = factors_of<Factoring::lu, n>(
        stop_gradient(identity_like<n>(jacobian) - diagonal * jacobian));
    // A singular matrix only spoils this attempt.
    const auto stage = [&](const X& side) -> X {
      return elementwise<ops::Unflawed>(solved<System::general, n>(factors, side));
    };
    const X u1 = stage(diagonal * k1);
    const X u2 = stage(diagonal * rate(x + 2 * u1) - 2 * u1);
    const X u3 = stage(diagonal * rate(x + (1.4192173174557645 * u1 - 0.2592322116729697 * u2)) -
                       1.8239969947745138 * u1 + 0.12430565256672008 * u2);
    const X last = x + (4.18476048231916 * u1 - 0.2851920173554959 * u2 + 2.294280360279042 * u3);
    const X u4 = stage(diagonal * rate(last) - 2.775676116302468 * u1 - 2.961983662554789 * u2 +
                       1.2509798950560604 * u3);
    const X next = last + u4;
    return {next, rate(next),
            0.2777499476479678 * u1 - 1.4032398951759992 * u2 + 1.772630127667551 * u3 + 0.5 * u4};
  }
};

}  // namespace fg::detail::inline FG_ISA
