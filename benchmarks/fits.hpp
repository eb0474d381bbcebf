// The least-squares problems that fusegrad and Ceres share.
#pragma once

#include <vector>

namespace bench {

// Each row is the inputs and then the target. Ceres stops at `enough`, and returns its cost.
double ceres_curve(const std::vector<double>& rows, std::vector<double> start, double enough,
                   int form);
double ceres_network(const std::vector<double>& rows, std::vector<double> start, double enough,
                     int form);
inline constexpr int ceres_forms = 4;

}  // namespace bench
