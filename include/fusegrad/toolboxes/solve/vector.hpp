// The vector in which a solver holds all the parameters of a model, or their gradient.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace fg::toolbox {

using Indices = std::vector<std::size_t>;

struct Vector : std::vector<double> {
  double dot(const Vector& other) const {
    double total = 0;
    for (std::size_t i = 0; i < size(); ++i) total += (*this)[i] * other[i];
    return total;
  }

  void add(double factor, const Vector& other) {
    for (std::size_t i = 0; i < size(); ++i) (*this)[i] += factor * other[i];
  }

  void scale(double factor) {
    for (double& element : *this) element *= factor;
  }

  double largest() const {
    double most = 0;
    for (const double element : *this) most = (std::max)(most, std::fabs(element));
    return most;
  }
};

}  // namespace fg::toolbox
