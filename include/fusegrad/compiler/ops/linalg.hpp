// The decompositions and solves that there are, and how their factors are laid out.
//
// LU factors of order n are the n * n elements of L and U, then the row that each step took its
// pivot from, and last a 1 if the matrix is singular. A Cholesky factor is an ordinary matrix.
#pragma once

#include "fusegrad/base/config.hpp"

namespace fg::detail {

enum class Factoring : unsigned char { lu, cholesky };

FG_HOST_DEVICE constexpr int width_of_factors(Factoring how, int order) {
  return order * order + (how == Factoring::cholesky ? 0 : order + 1);
}

// What a solve is given: LU factors, or a lower triangle.
enum class System : unsigned char { general, general_transposed, lower, lower_transposed };

FG_HOST_DEVICE constexpr bool is_triangular(System with) { return with >= System::lower; }
FG_HOST_DEVICE constexpr bool is_transposed(System with) { return static_cast<int>(with) % 2 == 1; }
constexpr System transposed(System with) { return static_cast<System>(static_cast<int>(with) ^ 1); }

// Of the diagonal of LU factors; the last also of a triangle's.
enum class Summary : unsigned char { determinant, log_determinant, any_zero };

}  // namespace fg::detail
