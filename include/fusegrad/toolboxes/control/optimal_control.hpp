// The functions of Ilqr that are traced, made from the user's.
#pragma once

#include <tuple>
#include <utility>

#include "fusegrad/toolboxes/control/plain_values.hpp"

namespace fg::toolbox::control {

// A point is a state and then a control.
template <int N, int M, int H, class Step, class StageCost, class FinalCost>
struct OptimalControl {
  // The cost, and for each step its control and the state after it.
  struct Rollout {
    constexpr auto operator()(auto start, const auto& policy, auto share,
                              const auto&... arguments) const {
      const auto body = [&](const auto& now, auto t) {
        const auto& [last, x, cost] = now;
        const auto feedback = matmul(reshape<M, N>(policy.gains.at(t)), x - policy.states.at(t));
        const auto u =
            fg::clamp(policy.controls.at(t) + share * policy.corrections.at(t) + feedback,
                      policy.lower, policy.upper);
        return std::tuple(u, Step{}(x, u, arguments...), cost + StageCost{}(x, u, t, arguments...));
      };
      const auto rows =
          fg::trajectory<H>(std::tuple(fg::lift(start, policy.lower), start, 0), body);
      const auto end = rows.at(H - 1);
      return std::pair(end[M + N] + FinalCost{}(slice<M, N>(end), arguments...), rows);
    }
  };

  // The step's Jacobian, the cost's gradient and Hessian, and the next state.
  struct Expansion {
    static constexpr int least_samples = H;

    constexpr auto operator()(auto point, auto t, const auto&... arguments) const {
      const auto step = [&](auto z) {
        return Step{}(slice<0, N>(z), slice<N, M>(z), arguments...);
      };
      const auto cost = [&](auto z) {
        return StageCost{}(slice<0, N>(z), slice<N, M>(z), t, arguments...);
      };
      const auto [slope, curvature] =
          fg::value_and_jacobian([&](auto z) { return fg::grad(cost, z); }, point);
      const auto [next, slopes] = fg::value_and_jacobian(step, point);
      return concat(slopes, slope, curvature, next);
    }
  };

  struct FinalSlope {
    constexpr auto operator()(auto x, const auto&... arguments) const {
      return fg::grad(FinalCost{}, x, arguments...);
    }
  };
};

// An outcome is a control and the state that it reaches.
template <int N, int M, int H, int L, class Limited>
struct LimitFunctions {
  struct Values {
    static constexpr int least_samples = H;

    constexpr auto operator()(auto outcome, auto t, const auto&... arguments) const {
      const auto values = Limited{}(slice<M, N>(outcome), slice<0, M>(outcome), t, arguments...);
      constexpr bool fits = kit::width_of<decltype(values)> == L;
      static_assert(fits,
                    "fg: the function of the limits must give as many values as Ilqr's last "
                    "template argument says");
      if constexpr (fits) {
        return fg::flatten(values);
      } else {  // so that no other error follows
        return fg::lift(outcome, Vec<L, kit::ElementOf<decltype(outcome)>>{});
      }
    }
  };

  struct Slopes {
    static constexpr int least_samples = H;

    constexpr auto operator()(auto outcome, auto t, const auto&... arguments) const {
      return fg::flatten(
          fg::jacobian([&](auto at) { return Values{}(at, t, arguments...); }, outcome));
    }
  };
};

}  // namespace fg::toolbox::control
