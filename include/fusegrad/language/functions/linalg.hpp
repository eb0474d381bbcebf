// Solves, inverses, determinants and the Cholesky factor. Each is a node or two, whatever its size.
#pragma once

#include <tuple>
#include <utility>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/language/functions/matrices.hpp"

namespace fg {
namespace detail {

// The next five take values that are all traced or all plain, flat, and of one real type.

template <Factoring How, int N, class A>
FG_PER_ISA constexpr auto factors_of(const A& a) {
  constexpr int width = width_of_factors(How, N);
  if constexpr (Traced<A>) {
    return Var<width, ScalarOf<A>>(a.tracer(), add_factors(a.tracer(), a.node(), How, N));
  } else {
    PlainOf<width, ScalarOf<A>> f;
    cpu::factor<How, N>(cpu::Numbers{f.data()}, cpu::Numbers{a.data()});
    return f;
  }
}

template <System With, int N, class F, class B>
FG_PER_ISA constexpr B solved(const F& f, const B& b) {
  if constexpr (Traced<B>) {
    return B(b.tracer(), add_solve(b.tracer(), f.node(), b.node(), With, B::width / N));
  } else {
    B x;
    cpu::solve_system<With, N, B::width / N>(cpu::Numbers{x.data()}, cpu::Numbers{f.data()},
                                             cpu::Numbers{b.data()});
    return x;
  }
}

template <Summary What, int N, class F>
FG_PER_ISA constexpr auto summary_of(const F& f) {
  if constexpr (Traced<F>) {
    return Var<1, ScalarOf<F>>(f.tracer(), add_summary(f.tracer(), f.node(), What, N));
  } else {
    return PlainOf<1, ScalarOf<F>>{{cpu::summarise_pivots<What, N>(cpu::Numbers{f.data()})}};
  }
}

template <int N, class A>
constexpr A identity_like(const A& a) {
  if constexpr (Traced<A>) {
    return A(a.tracer(), add_identity(a.tracer(), N, type_of<ScalarOf<A>>));
  } else {
    return flat_as<ScalarOf<A>>(eye<N, typename A::value_type>());
  }
}

// Plain factors are checked at once, and traced ones where their results are used.
template <DeferredError Found, int N, class F>
FG_PER_ISA constexpr void check_regular(const F& f) {
  if constexpr (Traced<F>) {
    f.tracer().deferred_errors().watch();
  } else if (F::width == N * N ? summary_of<Summary::any_zero, N>(f)[0] != 0
                               : f[F::width - 1] != 0) {
    refuse(KernelError::deferred, static_cast<int>(Found));
  }
}

// Hands Formula its operands in that form. Its result gets these rows.
template <class Formula, int Rows>
struct OnFlatValues {
  template <class... A>
  static constexpr auto traced(Tracer& tracer, const A&... operands) {
    using S = RealScalar<A...>;
    // A braced list fixes the order of the nodes.
    const std::tuple<Var<width_of<A>, S>...> flat{
        {tracer, intern_row_major<S>(tracer, operands)}...};
    return apply_primitive<Reshape<Rows>>(std::apply(Formula{}, flat));
  }

  template <class... A>
  FG_PER_ISA static constexpr auto plain(const A&... operands) {
    return Reshape<Rows>::plain(Formula{}(flat_as<RealScalar<A...>>(operands)...));
  }
};

template <int N>
struct Solve {
  FG_PER_ISA constexpr auto operator()(const auto& a, const auto& b) const {
    const auto f = factors_of<Factoring::lu, N>(a);
    check_regular<DeferredError::singular, N>(f);
    return solved<System::general, N>(f, b);
  }
};

template <int N, System With>
struct SolveTriangular {
  FG_PER_ISA constexpr auto operator()(const auto& l, const auto& b) const {
    check_regular<DeferredError::singular, N>(l);
    return solved<With, N>(l, b);
  }
};

template <int N>
struct Inverse {
  FG_PER_ISA constexpr auto operator()(const auto& a) const {
    return Solve<N>{}(a, identity_like<N>(a));
  }
};

template <int N, Summary What>
struct Determinant {
  template <class A>
  FG_PER_ISA constexpr auto operator()(const A& a) const {
    const auto f = factors_of<Factoring::lu, N>(a);
    // A determinant of 0 is no error, but its derivative is one.
    if constexpr (Traced<A> || What == Summary::log_determinant)
      check_regular<DeferredError::singular, N>(f);
    return summary_of<What, N>(f);
  }
};

template <int N>
struct Cholesky {
  FG_PER_ISA constexpr auto operator()(const auto& a) const {
    auto l = factors_of<Factoring::cholesky, N>(a);
    check_regular<DeferredError::indefinite, N>(l);
    return l;
  }
};

template <class A>
inline constexpr int order_of = shape_of<Bare<A>>.rows;

// A square matrix, and right sides with as many rows.
template <class A, class B = A>
constexpr bool check_system() {
  constexpr MatrixShape shape = shape_of<Bare<A>>;
  constexpr bool square = shape.rows > 0 && shape.rows == shape.cols;
  if constexpr (!square)
    static_assert(already_reported<A>,
                  "fg: a square matrix was needed first, but another shape came");
  constexpr int rows = Matrix<B> ? order_of<B> : width_of<B>;
  return square && check_width<square ? shape.rows : rows, rows>();
}

// Like is the operand whose shape the result has, or void for one number.
template <class Formula, class Like, class... A>
FG_PER_ISA constexpr auto on_system(A&&... operands) {
  if constexpr (check_system<A...>()) {
    return apply_primitive<OnFlatValues<Formula, order_of<Like>>>(std::forward<A>(operands)...);
  } else {
    return (static_cast<void>(operands), ..., std::get<sizeof...(A) - 1>(std::tie(operands...)));
  }
}

}  // namespace detail

/// The x with a * x = b, for any regular a and a vector or matrix b.
template <detail::Operand A, detail::Operand B>
FG_PER_ISA constexpr auto solve(A&& a, B&& b) {
  return detail::on_system<detail::Solve<detail::order_of<A>>, B>(std::forward<A>(a),
                                                                  std::forward<B>(b));
}

/// The same for the lower triangle of l; the rest of l is not read.
template <detail::Operand L, detail::Operand B>
FG_PER_ISA constexpr auto solve_triangular(const L& l, const B& b) {
  using Formula = detail::SolveTriangular<detail::order_of<L>, detail::System::lower>;
  return detail::on_system<Formula, B>(l, b);
}

/// The x with transpose(l) * x = b, for the lower triangle of l.
template <detail::Operand L, detail::Operand B>
FG_PER_ISA constexpr auto solve_triangular_transposed(const L& l, const B& b) {
  using Formula = detail::SolveTriangular<detail::order_of<L>, detail::System::lower_transposed>;
  return detail::on_system<Formula, B>(l, b);
}

template <detail::Operand A>
FG_PER_ISA constexpr auto inverse(const A& a) {
  return detail::on_system<detail::Inverse<detail::order_of<A>>, A>(a);
}

template <detail::Operand A>
FG_PER_ISA constexpr auto det(const A& a) {
  using Formula = detail::Determinant<detail::order_of<A>, detail::Summary::determinant>;
  return detail::on_system<Formula, void>(a);
}

/// log(det(a)), also where the determinant would overflow. It is NaN for a negative one.
template <detail::Operand A>
FG_PER_ISA constexpr auto logdet(const A& a) {
  using Formula = detail::Determinant<detail::order_of<A>, detail::Summary::log_determinant>;
  return detail::on_system<Formula, void>(a);
}

/// The lower triangle l with l * transpose(l) = a. It reads only the lower triangle of a.
template <detail::Operand A>
FG_PER_ISA constexpr auto cholesky(const A& a) {
  return detail::on_system<detail::Cholesky<detail::order_of<A>>, A>(a);
}

}  // namespace fg
