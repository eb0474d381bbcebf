// Steps of dx/dt = rate(x) that estimate their own error.
#pragma once

#include "fusegrad/language/functions/iterate.hpp"

namespace fg::detail {

template <class X>
struct OdePoint {
  X x, rounding;  // a compensated sum, so that even the shortest steps move it
  X rate;

  FG_PER_ISA constexpr OdePoint moved(const X& change, const auto& rate_at) const {
    const auto [sum, lost] = compensated_sum(x, rounding, change);
    return {sum, lost, rate_at(sum)};
  }
};

template <class X>
struct Attempt {
  OdePoint<X> end;
  X error;
  X damping;  // the size of the Jacobian's diagonal, where a step may be far longer than it allows
};

// Dormand and Prince's explicit pair of orders 5 and 4.
struct DormandPrince {
  static constexpr int error_order = 5;

  template <class X>
  FG_PER_ISA static constexpr Attempt<X> attempt(const auto& rate, const OdePoint<X>& start,
                                                 const auto& h, const X& /*scale*/) {
    const X &x = start.x, &k1 = start.rate;
    const X k2 = rate(x + h * (1. / 5 * k1));
    const X k3 = rate(x + h * (3. / 40 * k1 + 9. / 40 * k2));
    const X k4 = rate(x + h * (44. / 45 * k1 - 56. / 15 * k2 + 32. / 9 * k3));
    const X k5 = rate(
        x + h * (19372. / 6561 * k1 - 25360. / 2187 * k2 + 64448. / 6561 * k3 - 212. / 729 * k4));
    const X k6 = rate(x + h * (9017. / 3168 * k1 - 355. / 33 * k2 + 46732. / 5247 * k3 +
                               49. / 176 * k4 - 5103. / 18656 * k5));
    const auto end = start.moved(h * (35. / 384 * k1 + 500. / 1113 * k3 + 125. / 192 * k4 -
                                      2187. / 6784 * k5 + 11. / 84 * k6),
                                 rate);
    // The weights sum to 0, which their rounding would spoil for a constant rate.
    return {end,
            h * (71. / 1920 * (k4 - k1) - 71. / 16695 * (k3 - k1) - 17253. / 339200 * (k5 - k1) +
                 22. / 525 * (k6 - k1) - 1. / 40 * (end.rate - k1)),
            fg::zeros_like(x)};
  }
};

// Rang and Angermann's ROS34PW2: linearly implicit, L-stable, and of orders 3 and 2. It keeps these
// with any matrix for the Jacobian, so no derivative passes through that, and differences will do.
struct FG_PER_ISA Rosenbrock {
  static constexpr int error_order = 3;

  // Plain dynamics may be any code, and get differences of the second order.
  template <class X>
  static constexpr auto slopes(const auto& rate, const X& x, const X& k1, const X& scale) {
    if constexpr (Traced<X>) {
      return fg::jacobian(rate, x);
    } else {
      constexpr double cube_root_of_epsilon = epsilon_of<X> > 1e-10 ? 0x1p-8 : 0x1p-17;
      const X spacing = (fg::max)(cube_root_of_epsilon * scale, 8 * epsilon_of<X> * fg::abs(x));
      Mat<X::width, X::width, ScalarOf<X>> matrix;
      for (int j = 0; j < X::width; ++j) {
        X once = x, twice = x;
        once[j] += spacing[j], twice[j] += 2 * spacing[j];
        const auto a = once[j] - x[j], b = twice[j] - x[j];
        const X column = ((rate(once) - k1) * (b / a) - (rate(twice) - k1) * (a / b)) / (b - a);
        for (int i = 0; i < X::width; ++i) matrix(i, j) = column[i];
      }
      return matrix;
    }
  }

  template <class X>
  static constexpr Attempt<X> attempt(const auto& rate, const OdePoint<X>& start, const auto& h,
                                      const X& scale) {
    const X &x = start.x, &k1 = start.rate;
    constexpr int n = X::width;
    const auto gamma_h = 0.435866521508459 * h;
    const auto jacobian = flatten(slopes(rate, x, k1, scale));
    const auto factors = factors_of<Factoring::lu, n>(
        stop_gradient(identity_like<n>(jacobian) - gamma_h * jacobian));
    // A singular matrix only spoils this attempt.
    const auto stage = [&](const X& side) -> X {
      return elementwise<ops::Unchecked>(solved<System::general, n>(factors, side));
    };
    const X u1 = stage(gamma_h * k1);
    const X u2 = stage(gamma_h * rate(x + 2 * u1) - 2 * u1);
    const X u3 = stage(gamma_h * rate(x + (1.4192173174557645 * u1 - 0.2592322116729697 * u2)) -
                       1.8239969947745138 * u1 + 0.12430565256672008 * u2);
    const X most = 4.18476048231916 * u1 - 0.2851920173554959 * u2 + 2.294280360279042 * u3;
    const X u4 = stage(gamma_h * rate(x + most) - 2.775676116302468 * u1 - 2.961983662554789 * u2 +
                       1.2509798950560604 * u3);
    return {start.moved(most + u4, rate),
            0.2777499476479678 * u1 - 1.4032398951759992 * u2 + 1.772630127667551 * u3 + 0.5 * u4,
            stop_gradient(fg::abs(diagonal(reshape<n, n>(jacobian))))};
  }
};

}  // namespace fg::detail
