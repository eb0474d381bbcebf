// Decompositions and substitution, on one matrix of numbers or on a register of matrices. Each
// operand is a grid: it has get(element) and, if it is written, set(element, value).
#ifndef FG_KERNELS_ELIMINATION_HPP
#define FG_KERNELS_ELIMINATION_HPP

#include "fusegrad/graph/linear.hpp"
#include "fusegrad/simd/logarithm.hpp"

namespace fg::detail::FG_SET {

// Visits first, ..., end - 1, which lie in [0, N). For one small matrix, short loops of changing
// length would cost more than the arithmetic, so they are unrolled.
template <int N, class Grid>
FG_FORMULA constexpr void for_range(int first, int end, auto visit) {
  if constexpr (N <= Grid::most_unrolled) {
    FG_UNROLL
    for (int i = 0; i < N; ++i) {
      if (i >= first && i < end) visit(i);
    }
  } else {
    for (int i = first; i < end; ++i) visit(i);
  }
}

// Subtracts a multiple of one row from another, in the columns from `first` to before `end`.
template <int Columns, class Grid, class V>
FG_FORMULA constexpr void subtract_row(Grid grid, int row, int source, int first, int end,
                                       V factor) {
  const int to = row * Columns, from = source * Columns;
  if constexpr (Columns > Grid::most_unrolled && Grid::is_contiguous)
    end = grid.subtract_in_registers(to, from, first, end, factor);
  for_range<Columns, Grid>(first, end, [&](int j) FG_INLINE_LAMBDA {
    grid.set(to + j, grid.get(to + j) - factor * grid.get(from + j));
  });
}

// Row k changes places with row `other`, which is no earlier one and differs by lane.
template <int Rows, int Columns, class Grid, class V>
FG_FORMULA constexpr void exchange_rows(Grid grid, int k, V other) {
  const auto exchange = [&](int i, auto wanted) FG_INLINE_LAMBDA {
    for_range<Columns, Grid>(0, Columns, [&](int j) FG_INLINE_LAMBDA {
      const V upper = grid.get(k * Columns + j), lower = grid.get(i * Columns + j);
      grid.set(k * Columns + j, simd::select(wanted, lower, upper));
      grid.set(i * Columns + j, simd::select(wanted, upper, lower));
    });
  };
  if constexpr (simd::Scalar<V>) {
    exchange(static_cast<int>(other), true);
  } else if (!simd::all(other == V(k), other)) {
    for (int i = k + 1; i < Rows; ++i) exchange(i, other == V(i));
  }
}

template <int N, class Grid>
FG_FORMULA constexpr auto row_of_largest(Grid f, int k) {
  using V = decltype(f.get(0));
  V largest = simd::abs(f.get(k * N + k)), row = V(k);
  for_range<N, Grid>(k + 1, N, [&](int i) FG_INLINE_LAMBDA {
    const V size = simd::abs(f.get(i * N + k));
    row = simd::at_least(row, V(i) * simd::select(size > largest, V(1), V(0)));
    largest = simd::at_least(largest, size);
  });
  return row;
}

// Whether pivot k is no more than the rounding of what was subtracted from it. Unlike a
// comparison with the largest element, this does not depend on the units of rows and columns.
template <int N, class Grid>
FG_FORMULA constexpr auto is_lost(Grid f, int k) {
  using V = decltype(f.get(0));
  constexpr double rounding = simd::Format<V>::single ? 0x1p-21 : 0x1p-50;
  V terms = V(0);
  for_range<N, Grid>(0, k, [&](int j) FG_INLINE_LAMBDA {
    terms = terms + simd::abs(f.get(k * N + j) * f.get(j * N + k));
  });
  return simd::abs(f.get(k * N + k)) <= terms * V(rounding);
}

// Lays its result out as graph/linear.hpp says.
template <int N, bool Exchanges, class Out, class In>
FG_FORMULA constexpr void factor_lu(Out f, In a) {
  using V = decltype(f.get(0));
  for (int i = 0; i < N * N; ++i) f.set(i, a.get(i));
  V lost = V(0);
  for_range<N, Out>(0, N, [&](int k) FG_INLINE_LAMBDA {
    f.set(N * N + k, Exchanges ? row_of_largest<N>(f, k) : V(k));
    if constexpr (Exchanges) {
      exchange_rows<N, N>(f, k, f.get(N * N + k));
      lost = simd::select(is_lost<N>(f, k), V(1), lost);
    }
    const V pivot = f.get(k * N + k);
    const V divisor = simd::select(pivot == V(0), V(1), pivot);
    for_range<N, Out>(k + 1, N, [&](int i) FG_INLINE_LAMBDA {
      const V factor = f.get(i * N + k) / divisor;
      f.set(i * N + k, factor);
      subtract_row<N>(f, i, k, k + 1, N, factor);
    });
  });
  f.set(N * N + N, lost);
}

// A pivot that is not positive leaves a 0 on the diagonal. Each step lays its column along the
// empty part of its row, so that only rows are subtracted.
template <int N, class Out, class In>
FG_FORMULA constexpr void factor_cholesky(Out l, In a) {
  using V = decltype(l.get(0));
  for (int i = 0; i < N * N; ++i) l.set(i, a.get(i));
  for_range<N, Out>(0, N, [&](int k) FG_INLINE_LAMBDA {
    const V pivot = simd::at_least(l.get(k * N + k), V(0));
    const V root = simd::sqrt(pivot);
    l.set(k * N + k, root);
    for_range<N, Out>(k + 1, N, [&](int i) FG_INLINE_LAMBDA {
      l.set(i * N + k, l.get(i * N + k) / root);
      l.set(k * N + i, l.get(i * N + k));
    });
    for_range<N, Out>(k + 1, N, [&](int i) FG_INLINE_LAMBDA {
      subtract_row<N>(l, i, k, k + 1, i + 1, l.get(i * N + k));
    });
    for_range<N, Out>(k + 1, N, [&](int i) FG_INLINE_LAMBDA { l.set(k * N + i, V(0)); });
  });
}

template <Factoring How, int N, class Out, class In>
FG_FORMULA constexpr void factor(Out out, In a) {
  if constexpr (How == Factoring::cholesky) {
    factor_cholesky<N>(out, a);
  } else {
    factor_lu<N, How == Factoring::lu>(out, a);
  }
}

enum class Triangle : unsigned char { unit_lower, lower, upper };

// Overwrites x with its solution by one triangle of f.
template <Triangle Part, bool Transposed, int N, int Columns, class Out, class In>
FG_FORMULA constexpr void substitute(Out x, In f) {
  constexpr bool downwards = (Part == Triangle::upper) == Transposed;
  const auto row_at = [](int step) FG_INLINE_LAMBDA { return downwards ? step : N - 1 - step; };
  const auto entry = [&](int i, int j)
                         FG_INLINE_LAMBDA { return f.get(Transposed ? j * N + i : i * N + j); };
  if constexpr (Columns == 1) {
    for_range<N, Out>(0, N, [&](int step) FG_INLINE_LAMBDA {
      const int i = row_at(step);
      auto rest = x.get(i);
      for_range<N, Out>(0, step, [&](int k) FG_INLINE_LAMBDA {
        rest = rest - entry(i, row_at(k)) * x.get(row_at(k));
      });
      x.set(i, Part == Triangle::unit_lower ? rest : rest / entry(i, i));
    });
  } else {
    for (int step = 0; step < N; ++step) {
      const int i = row_at(step);
      for (int k = 0; k < step; ++k)
        subtract_row<Columns>(x, i, row_at(k), 0, Columns, entry(i, row_at(k)));
      for (int j = i * Columns; Part != Triangle::unit_lower && j < (i + 1) * Columns; ++j)
        x.set(j, x.get(j) / entry(i, i));
    }
  }
}

template <System With, int N, int Columns, class Out, class Factors, class Sides>
FG_FORMULA constexpr void solve_system(Out x, Factors f, Sides b) {
  for (int i = 0; i < N * Columns; ++i) x.set(i, b.get(i));
  if constexpr (is_triangular(With)) {
    substitute<Triangle::lower, is_transposed(With), N, Columns>(x, f);
  } else if constexpr (is_transposed(With)) {
    substitute<Triangle::upper, true, N, Columns>(x, f);
    substitute<Triangle::unit_lower, true, N, Columns>(x, f);
    for (int k = N - 1; k-- > 0;) exchange_rows<N, Columns>(x, k, f.get(N * N + k));
  } else {
    for (int k = 0; k < N - 1; ++k) exchange_rows<N, Columns>(x, k, f.get(N * N + k));
    substitute<Triangle::unit_lower, false, N, Columns>(x, f);
    substitute<Triangle::upper, false, N, Columns>(x, f);
  }
}

template <Summary What, int N, class Factors>
FG_FORMULA constexpr auto summarise_pivots(Factors f) {
  using V = decltype(f.get(0));
  V product = V(1), total = V(0);
  for (int k = 0; k < N; ++k) {
    const V pivot = f.get(k * N + k);
    if constexpr (What == Summary::any_zero) {
      total = simd::select(pivot == V(0), V(1), total);
    } else {
      const V term = simd::select(f.get(N * N + k) == V(k), pivot, -pivot);
      product = product * (What == Summary::determinant ? term : simd::with_sign_of(term, V(1)));
      if constexpr (What == Summary::log_determinant) total = total + simd::log(simd::abs(pivot));
    }
  }
  if constexpr (What == Summary::determinant) return product;
  return simd::select(product < V(0), V(simd::Format<V>::nan), total);
}

}  // namespace fg::detail::FG_SET

#endif
