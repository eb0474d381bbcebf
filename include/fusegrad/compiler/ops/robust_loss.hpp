// The losses that the kernel of the normal equations applies to each residual.
#pragma once

namespace fg {

/// How a residual counts in a least-squares cost, as in SciPy.
enum class RobustLoss : unsigned char { linear, soft_l1, huber, cauchy, arctan };

}  // namespace fg
