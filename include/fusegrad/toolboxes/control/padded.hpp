// Small matrices in double whose rows are padded to whole registers. Work goes a row at a time, as
// a load that spans two recent stores waits until both have reached the cache.
#pragma once

#include "fusegrad/language/functions/cmath.hpp"
#include "fusegrad/toolboxes/control/plain_values.hpp"

namespace fg::toolbox::control {

template <int Size>
using Vector = Vec<Size, double>;
template <int Rows, int Cols>
using Matrix = Mat<Rows, Cols, double>;

constexpr int padded(int width) { return (width + 3) / 4 * 4; }

template <int Width, int Count, class T>
FG_INLINE Vector<Width> widened(const Vec<Count, T>& values) {
  if constexpr (Count < Width) {
    return concat(cast<double>(values), Vector<Width - Count>{});
  } else {
    return cast<double>(values);
  }
}

// Reads Count numbers, and pads them with zeros.
template <int Width, int Count, class T>
FG_INLINE Vector<Width> read_padded(const T* first) {
  Vec<Count, T> values;
  __builtin_memcpy(values.data(), first, sizeof values);
  return widened<Width>(values);
}

// The sum of the rows of a matrix, each times its factor.
template <int Rows, int Width>
FG_INLINE Vector<Width> combine(const double* factors, const Matrix<Rows, Width>& rows,
                                Vector<Width> total = {}) {
  FG_UNROLL
  for (int i = 0; i < Rows; ++i) total = fg::fma(factors[i], rows.at(i), total);
  return total;
}

template <int Rows, int Cols, int Width>
FG_INLINE void transpose_into(Matrix<Cols, Rows>& to, const Matrix<Rows, Width>& from) {
  for (int i = 0; i < Rows; ++i) {
    for (int j = 0; j < Cols; ++j) to.values[j * Rows + i] = from.values[i * Width + j];
  }
}

// The symmetric matrix of a lower triangle. An unstable plant would magnify any asymmetry.
template <int Size, int Rows, int Width>
FG_INLINE void mirror_into(Matrix<Size, Size>& to, const Matrix<Rows, Width>& from, int first = 0) {
  for (int i = 0; i < Size; ++i) {
    for (int j = 0; j <= i; ++j)
      to.values[i * Size + j] = to.values[j * Size + i] =
          from.values[(first + i) * Width + first + j];
  }
}

}  // namespace fg::toolbox::control
