// Decompositions and substitution, on one matrix of numbers or on a register of matrices. Each
// operand is a grid: it has get(element) and, if it is written, set(element, value).
#if defined(FG_MATH_ELIMINATION_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_MATH_ELIMINATION_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_MATH_ELIMINATION_HPP
#endif

#include "fusegrad/compiler/ops/linalg.hpp"
#include "fusegrad/compiler/ops/math/logarithm.hpp"

namespace fg::FG_SET {

// Up to this order, a matrix is worked on in local variables, and every loop over it is unrolled.
inline constexpr int most_local_order = 4;

// A grid of local variables. If every loop over it is unrolled, no index is left at run time.
template <class V, bool Unrolled = true>
struct Locals {
  static constexpr int most_unrolled = most_local_order;
  static constexpr bool is_contiguous = false;

  V* at;

  FG_FORMULA constexpr V get(int element) const { return at[element]; }
  FG_FORMULA constexpr void set(int element, V value) const { at[element] = value; }
};

template <int Count, class To, class From>
FG_FORMULA constexpr void copy_grid(To to, From from) {
  if constexpr (Count <= 32) {
    FG_UNROLL
    for (int i = 0; i < Count; ++i) to.set(i, from.get(i));
  } else {
    for (int i = 0; i < Count; ++i) to.set(i, from.get(i));
  }
}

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
  if constexpr (simd::Scalar<V> && !std::is_same_v<Grid, Locals<V>>) {
    exchange(static_cast<int>(other), true);
  } else if (simd::all(other == V(k), other)) {
    return;
  } else if constexpr (simd::Scalar<V> || Rows > 16) {
    for_range<Rows, Grid>(k + 1, Rows, [&](int i) FG_INLINE_LAMBDA {
      if (simd::any(other == V(i), other)) exchange(i, other == V(i));
    });
  } else {  // Few rows go a column at a time, which keeps row k out of memory.
    for_range<Columns, Grid>(0, Columns, [&](int j) FG_INLINE_LAMBDA {
      const V upper = grid.get(k * Columns + j);
      V chosen = upper;
      FG_UNROLL
      for (int i = Rows - 1; i > 0; --i) {
        if (i == k) break;
        const V lower = grid.get(i * Columns + j);
        grid.set(i * Columns + j, simd::select(other == V(i), upper, lower));
        chosen = simd::select(other == V(i), lower, chosen);
      }
      grid.set(k * Columns + j, chosen);
    });
  }
}

// 1 / x to within an eighth, and finite at 0, by negating the logarithm that the bits are.
template <class V>
FG_FORMULA constexpr V rough_reciprocal(V x) {
  using F = simd::Format<V>;
  constexpr typename F::Bits twice_one = 2 * F::bias << F::mantissa_bits;
  return simd::from_bits<V>(twice_one - simd::to_bits(simd::at_most(x, V(F::most / 8))));
}

// The pivots are chosen as if the columns and then the rows were equilibrated, as by LAPACK's
// xGEEQU, so that no row wins by its unit. This gives each row's factor.
template <int N, class Weights, class Grid>
FG_FORMULA constexpr void weigh_rows(Weights weights, Grid a) {
  using V = decltype(weights.get(0));
  if constexpr (Grid::is_contiguous) {
    if (a.template weigh_in_registers<N>(weights.at)) return;
  }
  V columns[N] = {};
  for_range<N, Grid>(0, N, [&](int i) FG_INLINE_LAMBDA {
    for_range<N, Grid>(0, N, [&](int j) FG_INLINE_LAMBDA {
      columns[j] = columns[j] + simd::abs(a.get(i * N + j));
    });
  });
  for_range<N, Grid>(0, N,
                     [&](int j) FG_INLINE_LAMBDA { columns[j] = rough_reciprocal(columns[j]); });
  for_range<N, Grid>(0, N, [&](int i) FG_INLINE_LAMBDA {
    V total = simd::abs(a.get(i * N)) * columns[0];
    for_range<N, Grid>(1, N, [&](int j) FG_INLINE_LAMBDA {
      total = simd::fma(simd::abs(a.get(i * N + j)), columns[j], total);
    });
    weights.set(i, rough_reciprocal(total));
  });
}

// Row k stays unless another is twice as good, so most positive-definite matrices need no exchange.
template <int N, class Grid, class Weights>
FG_FORMULA constexpr auto pivot_row(Grid f, Weights weights, int k) {
  using V = decltype(f.get(0));
  V largest = simd::abs(f.get(k * N + k)) * (V(2) * weights.get(k)), row = V(k);
  for_range<N, Grid>(k + 1, N, [&](int i) FG_INLINE_LAMBDA {
    const V size = simd::abs(f.get(i * N + k)) * weights.get(i);
    row = simd::select(size > largest, V(i), row);
    largest = simd::at_least(largest, size);
  });
  return row;
}

// The size of all that was subtracted from pivot k. Unlike the largest element, it can be compared
// with the pivot in any units of the rows and columns.
template <int N, class Grid>
FG_FORMULA constexpr auto subtracted_from(Grid f, int k) {
  using V = decltype(f.get(0));
  V terms = V(0);
  for_range<N, Grid>(0, k, [&](int j) FG_INLINE_LAMBDA {
    terms = terms + simd::abs(f.get(k * N + j) * f.get(j * N + k));
  });
  return terms;
}

// Lays its result out as compiler/ops/linalg.hpp says. A pivot is lost if it is no more
// than the rounding of what was subtracted. Without Exchanges, it also counts as lost if that has
// grown beyond the matrix's own element, which it cannot in a positive-definite one.
template <int N, bool Exchanges = true, class Out, class In>
FG_FORMULA constexpr void factor_lu(Out f, In a) {
  using V = decltype(f.get(0));
  constexpr double rounding = 4 * simd::Format<V>::epsilon;
  V row_factors[N];
  constexpr bool is_local = std::is_same_v<Out, Locals<V>>;
  [[maybe_unused]] const Locals<V, is_local> weights{row_factors};
  // A copy in memory would be read before its stores have arrived.
  if constexpr (Exchanges && !is_local) weigh_rows<N>(weights, a);
  copy_grid<N * N>(f, a);
  if constexpr (Exchanges && is_local) weigh_rows<N>(weights, f);
  V lost = V(0);
  for_range<N, Out>(0, N, [&](int k) FG_INLINE_LAMBDA {
    V row = V(k);
    if constexpr (Exchanges) {
      row = pivot_row<N>(f, weights, k);
      exchange_rows<N, N>(f, k, row);
      exchange_rows<N, 1>(weights, k, row);
    }
    f.set(N * N + k, row);
    const V pivot = f.get(k * N + k), terms = subtracted_from<N>(f, k);
    lost = simd::select(simd::abs(pivot) <= terms * V(rounding), V(1), lost);
    if constexpr (!Exchanges) lost = terms <= 2 * simd::abs(a.get(k * N + k)) ? lost : 1;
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
  } else if constexpr (N <= most_local_order) {
    using V = decltype(out.get(0));
    V f[width_of_factors(How, N)];
    if constexpr (simd::Scalar<V>) {  // Alone, choosing pivots would take as long as the rest.
      factor_lu<N, false>(Locals<V>{f}, a);
      if (f[N * N + N] != 0) [[unlikely]]
        factor_lu<N>(Locals<V>{f}, a);
    } else {
      factor_lu<N>(Locals<V>{f}, a);
    }
    copy_grid<width_of_factors(How, N)>(out, Locals<V>{f});
  } else {
    factor_lu<N>(out, a);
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

template <System With, int N, int Columns, class Out, class Factors>
FG_FORMULA constexpr void solve_in_place(Out x, Factors f) {
  [[maybe_unused]] const auto exchange = [&](int k) FG_INLINE_LAMBDA {
    exchange_rows<N, Columns>(x, k, f.get(N * N + k));
  };
  if constexpr (is_triangular(With)) {
    substitute<Triangle::lower, is_transposed(With), N, Columns>(x, f);
  } else if constexpr (is_transposed(With)) {
    substitute<Triangle::upper, true, N, Columns>(x, f);
    substitute<Triangle::unit_lower, true, N, Columns>(x, f);
    for_range<N, Out>(1, N, [&](int back) FG_INLINE_LAMBDA { exchange(N - 1 - back); });
  } else {
    for_range<N, Out>(0, N - 1, exchange);
    substitute<Triangle::unit_lower, false, N, Columns>(x, f);
    substitute<Triangle::upper, false, N, Columns>(x, f);
  }
}

template <System With, int N, int Columns, class Out, class Factors, class Sides>
FG_FORMULA constexpr void solve_system(Out x, Factors f, Sides b) {
  if constexpr (N <= most_local_order) {
    using V = decltype(x.get(0));
    for (int j = 0; j < Columns; ++j) {
      V column[N];
      for_range<N, Locals<V>>(0, N,
                              [&](int i) FG_INLINE_LAMBDA { column[i] = b.get(i * Columns + j); });
      solve_in_place<With, N, 1>(Locals<V>{column}, f);
      for_range<N, Locals<V>>(0, N,
                              [&](int i) FG_INLINE_LAMBDA { x.set(i * Columns + j, column[i]); });
    }
  } else {
    copy_grid<N * Columns>(x, b);
    solve_in_place<With, N, Columns>(x, f);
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

}  // namespace fg::FG_SET

#endif
