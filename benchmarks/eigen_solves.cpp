// Eigen's fixed-size decompositions, in a loop over the systems.
#include <Eigen/Dense>

#include "solves.hpp"

namespace bench {

template <int N, class T>
void solve_with_eigen(Method method, const T* systems, T* solutions) {
  using Matrix = Eigen::Matrix<T, N, N, Eigen::RowMajor>;
  using Columns = Eigen::Matrix<T, N, N>;
  using Vector = Eigen::Matrix<T, N, 1>;
  for (int i = 0; i < system_count; ++i, systems += N * N + N, solutions += N) {
    const Eigen::Map<const Vector> b(systems + N * N);
    Eigen::Map<Vector> x(solutions);
    if (method == Method::lu_by_rows) {
      x = Eigen::PartialPivLU<Matrix>(Eigen::Map<const Matrix>(systems)).solve(b);
    } else if (method == Method::lu) {
      x = Eigen::PartialPivLU<Columns>(Eigen::Map<const Matrix>(systems)).solve(b);
    } else {
      x = Eigen::LLT<Columns>(Eigen::Map<const Columns>(systems)).solve(b);
    }
  }
}

template void solve_with_eigen<3>(Method, const double*, double*);
template void solve_with_eigen<6>(Method, const float*, float*);
template void solve_with_eigen<12>(Method, const float*, float*);
template void solve_with_eigen<64>(Method, const double*, double*);

}  // namespace bench
