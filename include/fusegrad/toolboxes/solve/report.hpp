// What a solver says of its run.
#pragma once

#include <iosfwd>
#include <string>

#include "fusegrad/language/calls/solver_kit.hpp"

namespace fg {

struct SolveReport {
  bool converged = false;
  int iterations = 0;
  double cost = 0;
  const char* reason = "";  ///< why it stopped; the text lasts as long as the program
  /// For a plan with limits: the largest violation of a hard one. If the plan has not converged,
  /// also which limit that is and at which step, or -1.
  double violation = 0;
  int limit = -1, step = -1;

  std::string text() const {
    std::string outcome = kit::message_of(
        converged ? "converged" : "not converged", " after ", iterations,
        iterations == 1 ? " iteration" : " iterations", ", at a cost of ", cost, ": ", reason);
    if (limit < 0) return outcome;
    return kit::message_of(outcome, "; limit ", limit, " is violated by ", violation, " at step ",
                           step);
  }

  template <class Char, class Traits>
  friend std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out,
                                                      const SolveReport& report) {
    return out << report.text();
  }
};

}  // namespace fg
