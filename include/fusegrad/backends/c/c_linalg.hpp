// The C of linear algebra, which follows compiler/ops/math/elimination.hpp. Each text writes `y`
// from `a` and `b`, for matrices of order `n` and `m` right sides. T is the element type.
#pragma once

#include <string>

#include "fusegrad/base/compiled.hpp"
#include "fusegrad/compiler/graph/node.hpp"

namespace fg::detail {

inline constexpr const char* c_cholesky = R"(for (int j = 0; j < n; ++j) {
  for (int i = 0; i < j; ++i) y[i * n + j] = 0;
  for (int i = j; i < n; ++i) {
    T rest = a[i * n + j];
    for (int k = 0; k < j; ++k) rest -= y[i * n + k] * y[j * n + k];
    y[i * n + j] = i > j ? rest / y[j * n + j] : rest < 0 ? 0 : sqrt{f}(rest);
  }
}
)";

inline constexpr const char* c_lu = R"(T* const weight = y + n * n;
for (int i = 0; i <= n; ++i) weight[i] = 0;
for (int j = 0; j < n; ++j) {
  T column = 0;
  for (int i = 0; i < n; ++i) column += fabs{f}(y[i * n + j] = a[i * n + j]);
  for (int i = 0; i < n && column > 0; ++i) weight[i] += fabs{f}(a[i * n + j]) / column;
}
for (int k = 0; k < n; ++k) {
  int p = k;
  T terms = 0, best = 0;
  for (int i = k; i < n; ++i) {
    const T size = weight[i] > 0 ? fabs{f}(y[i * n + k]) / weight[i] : fabs{f}(y[i * n + k]);
    if (size > best) { best = size; p = i; }
  }
  for (int j = 0; j < n; ++j) { const T s = y[k * n + j]; y[k * n + j] = y[p * n + j]; y[p * n + j] = s; }
  for (int j = 0; j < k; ++j) terms += fabs{f}(y[k * n + j] * y[j * n + k]);
  if (fabs{f}(y[k * n + k]) <= terms / (T)(1LL << (sizeof(T) == 4 ? 21 : 50))) y[n * n + n] = 1;
  weight[p] = weight[k];
  y[n * n + k] = (T)p;
  for (int i = k + 1; i < n && y[k * n + k] != 0; ++i) {
    y[i * n + k] /= y[k * n + k];
    for (int j = k + 1; j < n; ++j) y[i * n + j] -= y[i * n + k] * y[k * n + j];
  }
}
)";

constexpr const char* c_factor(Factoring how) { return how == Factoring::lu ? c_lu : c_cholesky; }

FG_LAZY std::string c_solve(System with) {
  const bool transposed = is_transposed(with);
  const std::string down = "for (int i = 0; i < n; ++i) for (int j = 0; j < m; ++j) {\n";
  const std::string up = "for (int i = n - 1; i >= 0; --i) for (int j = 0; j < m; ++j) {\n";
  const auto substitute = [&](bool lower, bool divides) {
    return (lower != transposed ? down + "  for (int k = 0; k < i; ++k)"
                                : up + "  for (int k = n - 1; k > i; --k)") +
           " y[i * m + j] -= " + (transposed ? "a[k * n + i]" : "a[i * n + k]") +
           " * y[k * m + j];\n" + (divides ? "  y[i * m + j] /= a[i * n + i];\n}\n" : "}\n");
  };
  const char* exchange = R"(  const int p = (int)a[n * n + i];
  const T s = y[i * m + j]; y[i * m + j] = y[p * m + j]; y[p * m + j] = s;
}
)";
  const std::string copy = "for (int i = 0; i < n * m; ++i) y[i] = b[i];\n";
  if (is_triangular(with)) return copy + substitute(true, true);
  return transposed ? copy + substitute(false, true) + substitute(true, false) + up + exchange
                    : copy + down + exchange + substitute(true, false) + substitute(false, true);
}

constexpr const char* c_summary(Summary what) {
  if (what == Summary::any_zero)
    return "y[0] = 0;\nfor (int k = 0; k < n; ++k) if (a[k * n + k] == 0) y[0] = 1;\n";
  if (what == Summary::determinant) {
    return R"(y[0] = 1;
for (int k = 0; k < n; ++k) y[0] *= (int)a[n * n + k] == k ? a[k * n + k] : -a[k * n + k];
)";
  }
  return R"(int negative = 0;
y[0] = 0;
for (int k = 0; k < n; ++k) {
  negative ^= (a[k * n + k] < 0) ^ ((int)a[n * n + k] != k);
  y[0] += log{f}(fabs{f}(a[k * n + k]));
}
if (negative) y[0] = NAN;
)";
}

}  // namespace fg::detail
