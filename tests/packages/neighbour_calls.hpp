// With our namespace open beside another, an unqualified call must reach its operands' library.
#pragma once

#include <vector>

#include "neighbours.hpp"

namespace beside_eigen {

using namespace fg;
using namespace Eigen;

inline bool theirs() {
  const Array2f a(0, 4);
  const Array2f b = exp(a * 0) + tanh(-a / 1 + a) + sqrt(abs(a)) + square(a) + pow(a, 2.0f);
  Vector2f v = Matrix2f::Identity() * b.matrix() * 2;
  v -= b.matrix();
  return v == b.matrix() && (a < b && b > 0).all() && v.isApprox(Vector2f(1, 35));
}

inline bool ours() {
  const Vec<2> a{0, 4};
  return sum(exp(a * 0) + tanh(-a) * 0 + sqrt(abs(a)) + square(a) + pow(a, 2.0f)) == 36;
}

}  // namespace beside_eigen

namespace beside_xtensor {

using namespace fg;
using namespace xt;

inline bool theirs() {
  const xtensor<float, 1> a{0, 4};
  xtensor<float, 1> b = exp(a * 0) + tanh(-a) * 0 + where(a > 1, square(a), a);
  b += eval(a + a) + eval(a);
  using First = xt::detail::accumulator_identity<float>;
  const auto running = accumulate(make_xaccumulator_functor(std::plus<>(), First()), a);
  return sum(b)() == 30 && amax(b)() == 29 && running(1) == 4 && transpose(a)(1) == 4 && a != b;
}

// xt::sum takes any argument, so ours has to be named.
inline bool ours() {
  const Vec<2> a{0, 4};
  const xtensor<float, 1> b{0, 4};
  return fg::sum(exp(a * 0) + tanh(-a) * 0 + where(a > 1, a * a, a)) == 18 &&
         fg::value(fg::sum(exp(array(b) * 0))) == 2;
}

}  // namespace beside_xtensor

namespace beside_std {

using namespace fg;

inline bool theirs() {
  const std::vector<double> values{1, 2};
  return accumulate(values.begin(), values.end(), 0.0) == 3;
}

}  // namespace beside_std

inline bool neighbours_keep_their_calls() {
  return beside_eigen::theirs() && beside_eigen::ours() && beside_xtensor::theirs() &&
         beside_xtensor::ours() && beside_std::theirs();
}
