// Builds, cuts and multiplies small matrices.
#pragma once

#include <utility>

#include "fusegrad/language/functions/reductions.hpp"

namespace fg {
namespace detail {

struct Transpose {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& matrix) {
    constexpr MatrixShape shape = shape_of<A>;
    int node = intern<ScalarOf<A>>(tracer, matrix);
    if constexpr (!ColumnMajor<A>) node = add_transpose(tracer, node, shape.rows, shape.cols);
    return VarMat<shape.cols, shape.rows, ScalarOf<A>>(tracer, node);
  }

  template <class A>
  FG_FRONT static constexpr auto plain(const A& matrix) {
    constexpr MatrixShape shape = shape_of<A>;
    const auto& array = as_array<Stored<ScalarOf<A>>>(matrix);
    PlainShaped<width_of<A>, shape.cols, ScalarOf<A>> result;
    constexpr Selection by_columns =
        ColumnMajor<A> ? Selection{} : Selection{0, shape.rows, shape.cols};
    plain_select<by_columns, width_of<A>>(result, array);
    return result;
  }
};

struct DiagonalMatrix {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& x) {
    using S = ScalarOf<A>;
    constexpr int n = width_of<A>;
    const Term values{&tracer, repeat_as_columns(tracer, intern<S>(tracer, x), n)};
    const Term identity{&tracer, add_identity(tracer, n, type_of<S>)};
    return VarMat<n, n, S>(tracer, call<ops::Where>(identity, values, 0).id);
  }

  template <class A>
  FG_PER_ISA static constexpr auto plain(const A& x) {
    constexpr int n = width_of<A>;
    const auto& array = as_array<Stored<ScalarOf<A>>>(x);
    PlainShaped<n * n, n, ScalarOf<A>> result{};
    for (int i = 0; i < n; ++i) result.values[i * (n + 1)] = array.values[i];
    return result;
  }
};

// Keeps the elements whose column less their row is at most Diagonal, or with Upper at least that.
template <int Diagonal, bool Upper>
struct TriangularPart {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& matrix) {
    using S = ScalarOf<A>;
    constexpr int rows = shape_of<A>.rows, cols = shape_of<A>.cols;
    const auto counts = [&](int n) {
      return add_cumulation(tracer, tracer.widen(tracer.literal(1, Type::f32), n), 1, false);
    };
    const Term row{&tracer, repeat_as_columns(tracer, counts(rows), cols)};
    const Term column{&tracer, repeat_as_rows(tracer, counts(cols), rows)};
    const Term kept = Upper ? call<ops::LessEqual>(row + Diagonal, column)
                            : call<ops::LessEqual>(column, row + Diagonal);
    const Term all{&tracer, intern_row_major<S>(tracer, matrix)};
    const Term mask{&tracer, tracer.convert(kept.id, type_of<S>)};
    return VarMat<rows, cols, S>(tracer, call<ops::Where>(mask, all, 0).id);
  }

  template <class A>
  FG_PER_ISA static constexpr auto plain(const A& matrix) {
    auto result = Reshape<shape_of<A>.rows>::plain(matrix);
    for (int i = 0; i < width_of<A>; ++i) {
      const int diagonal = i % shape_of<A>.cols - i / shape_of<A>.cols;
      if (Upper ? diagonal < Diagonal : diagonal > Diagonal) result.values[i] = 0;
    }
    return result;
  }
};

struct Cross {
  template <class A, class B>
  static constexpr auto traced(Tracer& tracer, const A& a, const B& b) {
    using Vector = Var<3, CommonScalar<A, B>>;
    const Vector left(tracer, intern<ScalarOf<Vector>>(tracer, a));
    return of(left, Vector(tracer, intern<ScalarOf<Vector>>(tracer, b)));
  }

  template <class A, class B>
  FG_FRONT static constexpr auto plain(const A& a, const B& b) {
    using S = CommonScalar<A, B>;
    PlainOf<3, S> result;
    result = Vec<3, Stored<S>>(of(as_array<Stored<S>>(a), as_array<Stored<S>>(b)));
    return result;
  }

 private:
  FG_FRONT static constexpr auto of(const auto& a, const auto& b) {
    return concat(a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]);
  }
};

template <class A>
constexpr bool check_matrix() {
  if constexpr (!Matrix<A>)
    static_assert(already_reported<A>,
                  "fg: a matrix was needed, but a vector came; make one with fg::stack or "
                  "fg::reshape<Rows, Cols>");
  return Matrix<A>;
}

}  // namespace detail

/// The elements of x, read row by row, as a matrix.
template <int Rows, int Cols, detail::Operand A>
FG_FRONT constexpr auto reshape(A&& x) {
  constexpr bool fits = detail::check_width<Rows * Cols, detail::width_of<A>>();
  return detail::apply_primitive<detail::Reshape<fits ? Rows : 1>>(std::forward<A>(x));
}

/// The rows of a matrix, one after another.
template <detail::Operand A>
FG_FRONT constexpr auto flatten(A&& x) {
  return detail::apply_primitive<detail::Reshape<0>>(std::forward<A>(x));
}

/// The matrix with these rows.
template <detail::Operand First, detail::Operand... Rest>
FG_FRONT constexpr auto stack(First&& first, Rest&&... rest) {
  constexpr bool even =
      (detail::check_width<detail::width_of<First>, detail::width_of<Rest>>() && ...);
  return detail::apply_primitive<detail::Reshape<even ? 1 + sizeof...(Rest) : 1>>(
      concat(std::forward<First>(first), std::forward<Rest>(rest)...));
}

template <detail::Operand A>
FG_FRONT constexpr auto transpose(A&& matrix) {
  if constexpr (detail::check_matrix<A>()) {
    return detail::apply_primitive<detail::Transpose>(std::forward<A>(matrix));
  } else {
    return reshape<1, detail::width_of<A>>(matrix);
  }
}

/// As `*`, but a vector may also stand on the left.
template <detail::Operand A, detail::Operand B>
FG_FRONT constexpr auto matmul(A&& a, B&& b) {
  if constexpr (detail::Matrix<A>) {
    return detail::matrix_product(std::forward<A>(a), std::forward<B>(b));
  } else if constexpr (detail::Matrix<B>) {
    return flatten(matmul(reshape<1, detail::width_of<A>>(std::forward<A>(a)), std::forward<B>(b)));
  } else {
    return dot(std::forward<A>(a), std::forward<B>(b));
  }
}

/// Element (i, j) is a[i] * b[j].
template <detail::Operand A, detail::Operand B>
FG_FRONT constexpr auto outer(A&& a, B&& b) {
  return matmul(reshape<detail::width_of<A>, 1>(std::forward<A>(a)),
                reshape<1, detail::width_of<B>>(std::forward<B>(b)));
}

/// Of two vectors of width 3.
template <detail::Operand A, detail::Operand B>
FG_FRONT constexpr auto cross(const A& a, const B& b) {
  if constexpr (detail::check_width<3, detail::width_of<A>>() &&
                detail::check_width<3, detail::width_of<B>>()) {
    return detail::apply_primitive<detail::Cross>(a, b);
  } else {
    return a;
  }
}

/// Rows x Cols elements, starting at (Row, Col).
template <int Row, int Col, int Rows, int Cols, detail::Operand A>
FG_FRONT constexpr auto block(A&& matrix) {
  constexpr detail::MatrixShape shape = detail::shape_of<detail::Bare<A>>;
  constexpr bool fits = Row >= 0 && Col >= 0 && Rows > 0 && Cols > 0 && Row + Rows <= shape.rows &&
                        Col + Cols <= shape.cols;
  if constexpr (!fits)
    static_assert(
        detail::already_reported<A>,
        "fg: block<Row, Col, Rows, Cols> must lie within a matrix, but reaches beyond it");
  if constexpr (!fits) {
    return matrix;
  } else if constexpr (Cols == shape.cols) {
    return reshape<Rows, Cols>(slice<Row * Cols, Rows * Cols>(std::forward<A>(matrix)));
  } else if constexpr (detail::is_mat<detail::Bare<A>> && shape.rows * shape.cols > 64) {
    // Beyond a few registers, copying its rows is faster than two transposes.
    Mat<Rows, Cols, typename detail::Bare<A>::value_type> part;
    for (int row = 0; row < Rows; ++row)
      detail::copy_values<Cols>(part.values + row * Cols,
                                matrix.values + (Row + row) * shape.cols + Col);
    return part;
  } else {
    return transpose(block<Col, 0, Cols, Rows>(
        transpose(block<Row, 0, Rows, shape.cols>(std::forward<A>(matrix)))));
  }
}

template <int N, class T = float>
constexpr Mat<N, N, T> eye() {
  Mat<N, N, T> identity;
  for (int i = 0; i < N; ++i) identity(i, i) = 1;
  return identity;
}

/// The square matrix with x on its diagonal, and zeros elsewhere.
template <detail::Operand A>
FG_PER_ISA constexpr auto diag(A&& x) {
  static_assert(!detail::Matrix<A>, "fg: diag takes a vector, but got a matrix; use fg::diagonal");
  return detail::apply_primitive<detail::DiagonalMatrix>(std::forward<A>(x));
}

template <detail::Operand A>
FG_PER_ISA constexpr auto diagonal(const A& matrix) {
  constexpr detail::MatrixShape shape = detail::shape_of<A>;
  constexpr int count = !detail::check_matrix<A>() ? 1
                        : shape.rows < shape.cols  ? shape.rows
                                                   : shape.cols;
  return detail::apply_primitive<detail::Slice<0, count, shape.cols + 1>>(
      detail::row_major(matrix));
}

/// The lower triangle up to that diagonal, with zeros elsewhere. 1 is the diagonal above the main
/// one.
template <int Diagonal = 0, detail::Matrix A>
FG_PER_ISA constexpr auto tril(A&& matrix) {
  return detail::apply_primitive<detail::TriangularPart<Diagonal, false>>(std::forward<A>(matrix));
}

template <int Diagonal = 0, detail::Matrix A>
FG_PER_ISA constexpr auto triu(A&& matrix) {
  return detail::apply_primitive<detail::TriangularPart<Diagonal, true>>(std::forward<A>(matrix));
}

template <detail::Operand A>
FG_PER_ISA constexpr auto trace(const A& matrix) {
  return sum(diagonal(matrix));
}

}  // namespace fg
