// What the predictive controllers share.
#pragma once

#include <limits>

#include "fusegrad/toolboxes/control/plain_values.hpp"
#include "fusegrad/toolboxes/solve/report.hpp"

namespace fg::toolbox::control {

// Each row takes the next one's values, and the last stays.
template <int Rows, int Cols, class T>
void shift_rows(Mat<Rows, Cols, T>& rows) {
  for (int i = Cols; i < Rows * Cols; ++i) rows.data()[i - Cols] = rows.data()[i];
}

// The part of a predictive controller that its user sees.
template <int States, int Controls, int Horizon, class T>
struct Planner {
  /// The limits of the controls. By default there are none.
  Vec<Controls, T> lower = filled<Controls>(std::numeric_limits<T>::lowest());
  Vec<Controls, T> upper = filled<Controls>((std::numeric_limits<T>::max)());

  /// The plan, from which the next solve starts. Row 0 is the control to apply.
  Mat<Horizon, Controls, T> controls;
  /// Where it leads, from the state of the last solve.
  Mat<Horizon + 1, States, T> states;

 protected:
  template <class State>
  FG_PER_ISA Vec<States, T> checked_start(const State& state) const {
    const auto x = as_vec<T>(state);
    kit::check_width<States, kit::width_of<decltype(x)>>();
    if (!is_finite(x)) kit::fail("the state is not finite, so the last plan stays");
    if (!is_finite(controls)) kit::fail("the controls that the plan starts from are not finite");
    for (int i = 0; i < Controls; ++i) {
      if (!(lower[i] <= upper[i]))
        kit::fail("control ", i, " cannot lie between ", lower[i], " and ", upper[i]);
    }
    return x;
  }
};

}  // namespace fg::toolbox::control
