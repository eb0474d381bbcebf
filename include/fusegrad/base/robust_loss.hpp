// The losses of least squares.
#pragma once

namespace fg {

/// How a residual counts in a least-squares cost, as in SciPy.
enum class RobustLoss : unsigned char { linear, soft_l1, huber, cauchy, arctan };

namespace detail {

struct Weighting {
  RobustLoss loss;
  double scale;  // the residual from which a robust loss sets in
};

}  // namespace detail
}  // namespace fg
