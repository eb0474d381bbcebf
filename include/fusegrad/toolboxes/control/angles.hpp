// Marks results of a function as angles, whose differences the filter takes the short way round.
#pragma once

#include <numbers>

#include "fusegrad/toolboxes/control/plain_values.hpp"

namespace fg {
namespace toolbox::control {

template <class Function, int... Position>
struct WithAngles {
  Function function;
  double turn;

  FG_PER_ISA constexpr auto operator()(const auto&... arguments) const {
    return function(arguments...);
  }
};

// A traced function holds no values, so it is called without its mark.
constexpr const auto& unmarked(const auto& function) { return function; }

template <class Function, int... Position>
constexpr const auto& unmarked(const WithAngles<Function, Position...>& marked) {
  return marked.function;
}

// A difference of two of the function's results.
FG_PER_ISA constexpr auto wrapped(const auto& /*function*/, const auto& difference) {
  return difference;
}

template <class Function, int... Position>
FG_PER_ISA constexpr auto wrapped(const WithAngles<Function, Position...>& marked,
                                  const auto& difference) {
  using Difference = decltype(+difference);
  using T = kit::ElementOf<Difference>;
  constexpr int n = kit::width_of<Difference>;
  static_assert(((Position >= 0 && Position < n) && ...),
                "fg: with_angles names a position that the function's result does not have");
  Vec<n, T> turns;
  ((turns[Position] = static_cast<T>(marked.turn)), ...);
  return difference - turns * fg::round(difference / static_cast<T>(marked.turn));
}

}  // namespace toolbox::control

/// A measuring function or a step whose results at these positions are angles. `turn` is 360 for
/// degrees.
template <int... Position, class Function>
constexpr auto with_angles(Function function, double turn = 2 * std::numbers::pi) {
  static_assert(sizeof...(Position) > 0, "fg: with_angles needs positions, as in with_angles<0>");
  if (!(turn > 0)) kit::fail("with_angles needs a positive turn, but got ", turn);
  return toolbox::control::WithAngles<Function, Position...>{function, turn};
}

}  // namespace fg
