// The covariance of fitted parameters.
#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "fusegrad/base/table.hpp"
#include "fusegrad/toolboxes/solve/gauss_newton.hpp"

namespace fg::toolbox {

// Of the `chosen` parameters, and 0 for the rest. One that the residuals do not determine has an
// infinite variance: it shows by depending on a damping at the level of the rounding, `least`.
template <class = void>
FG_PER_ISA BasicTable<double> covariance_of(const GaussNewtonModel& equations,
                                            const Indices& chosen, double least) {
  const std::vector<double> norms = equations.column_norms();
  const DampedSystem system(equations, chosen, norms, least);
  const double freedom = equations.residuals() - static_cast<double>(chosen.size());
  BasicTable<double> covariance(equations.size, equations.size);
  for (std::size_t k = 0; k < chosen.size(); ++k) {
    std::vector<double> column(chosen.size());
    column[k] = 1;
    system.solve(column);
    double by_damping = 0;
    for (std::size_t j = 0; j < chosen.size(); ++j) {
      by_damping += least * (column[j] * norms[chosen[j]]) * (column[j] * norms[chosen[j]]);
      if (freedom > 0)
        covariance(chosen[k], chosen[j]) = column[j] * equations.weighted_squares() / freedom;
    }
    if (freedom <= 0 || by_damping >= column[k] / 100)
      covariance(chosen[k], chosen[k]) = std::numeric_limits<double>::infinity();
  }
  return covariance;
}

}  // namespace fg::toolbox
