// The function on Eigen that generated programs call.
#pragma once

#include <fusegrad/eigen.hpp>

struct Twist {
  template <class T>
  Eigen::Vector<T, 2> operator()(const Eigen::Vector<T, 3>& z) const {
    using std::sin;
    return {sin(z[0]) * z[1], z.squaredNorm()};
  }
};
