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

  std::string text() const {
    return kit::message_of(converged ? "converged" : "not converged", " after ", iterations,
                           iterations == 1 ? " iteration" : " iterations", ", at a cost of ", cost,
                           ": ", reason);
  }

  template <class Char, class Traits>
  friend std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out,
                                                      const SolveReport& report) {
    return out << report.text();
  }
};

}  // namespace fg
