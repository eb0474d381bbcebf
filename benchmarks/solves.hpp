// Linear systems, each of which is a row-major matrix and then its right side.
#pragma once

namespace bench {

inline constexpr int system_count = 256;

enum class Method : unsigned char { lu, lu_by_rows, cholesky };

template <int N, class T>
void solve_with_eigen(Method method, const T* systems, T* solutions);

}  // namespace bench
