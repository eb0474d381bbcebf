// Reads a look-up table.
#pragma once

#include "fusegrad/language/functions/reductions.hpp"

namespace fg {
namespace detail {

struct FG_PER_ISA Interpolate {
  template <class X, class Xs, class Ys>
  static constexpr auto traced(Tracer& tracer, const X& x, const Xs& xs, const Ys& ys) {
    using S = RealScalar<X, Xs, Ys>;
    using Column = Var<width_of<Xs>, S>;
    const Var<width_of<X>, S> points(tracer, intern_row_major<S>(tracer, x));
    const Column knots(tracer, intern<S>(tracer, xs));
    const Column values(tracer, intern<S>(tracer, ys));
    int results[width_of<X>] = {};
    for (int i = 0; i < width_of<X>; ++i) results[i] = at(points[i], knots, values).node();
    return RowMajorLike<X, S>(tracer, tracer.concat(results, width_of<X>));
  }

  template <class X, class Xs, class Ys>
  static constexpr auto plain(const X& x, const Xs& xs, const Ys& ys) {
    using S = RealScalar<X, Xs, Ys>;
    using T = Stored<S>;
    const auto points = flat_as<T>(x);
    const auto knots = flat_as<T>(xs);
    const auto values = flat_as<T>(ys);
    PlainShaped<width_of<X>, shape_of<X>.rows, S> result;
    for (int i = 0; i < width_of<X>; ++i) result.values[i] = at(points[i], knots, values);
    return result;
  }

 private:
  template <class Column>
  static constexpr auto at(const auto& x, const Column& xs, const Column& ys) {
    const auto left = cast<Index>(clamp(sum(xs <= x) - 1, 0, Column::width - 2));
    const auto x0 = xs[left], x1 = xs[left + 1], y0 = ys[left], y1 = ys[left + 1];
    // The table may end in a jump, where x0 equals x1.
    const auto beyond = x > x1 || (x == x1 && x0 == x1);
    return fg::where(x < x0, y0, fg::where(beyond, y1, y0 + (x - x0) / (x1 - x0) * (y1 - y0)));
  }
};

}  // namespace detail

/// The line through the points (xs[i], ys[i]) at each element of x, and beyond them the first or
/// the last of ys. xs does not decrease.
template <detail::Operand X, detail::Operand Xs, detail::Operand Ys>
FG_PER_ISA constexpr auto interp(const X& x, const Xs& xs, const Ys& ys) {
  constexpr bool has_line = detail::width_of<Xs> > 1;
  static_assert(has_line, "fg: interp needs a table of at least two points, but got one");
  if constexpr (has_line && detail::check_width<detail::width_of<Xs>, detail::width_of<Ys>>()) {
    return detail::apply_primitive<detail::Interpolate>(x, xs, ys);
  } else {
    return x;
  }
}

}  // namespace fg
