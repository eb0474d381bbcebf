// Functions that cut, join, index and convert values.
#pragma once

#include <type_traits>
#include <utility>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/language/functions/reshape.hpp"
#include "fusegrad/language/plain/select.hpp"

namespace fg {
namespace detail {

template <int From, int Count, int Stride = 1>
struct Slice {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& whole) {
    using S = ScalarOf<A>;
    const int node = intern<S>(tracer, whole);
    if constexpr (Stride == 1) {
      return Var<Count, S>(tracer, tracer.slice(node, From, Count));
    } else {
      int elements[Count] = {};
      for (int i = 0; i < Count; ++i) elements[i] = tracer.slice(node, From + i * Stride, 1);
      return Var<Count, S>(tracer, tracer.concat(elements, Count));
    }
  }

  template <class A>
  FG_FRONT static constexpr auto plain(const A& whole) {
    const auto& array = as_array<Stored<ScalarOf<A>>>(whole);
    PlainOf<Count, ScalarOf<A>> part;
    plain_select<Selection{From, Count, Stride}, Count>(part, array);
    return part;
  }
};

struct Concat {
  template <class... A>
  static constexpr auto traced(Tracer& tracer, const A&... parts) {
    using S = CommonScalar<A...>;
    const int nodes[] = {intern<S>(tracer, parts)...};
    return Var<(width_of<A> + ...), S>(tracer, tracer.concat(nodes, sizeof...(A)));
  }

  template <class... A>
  FG_FRONT static constexpr auto plain(const A&... parts) {
    // Elements of a Vec<N, float> join to one again.
    constexpr bool floats = (Number<A> && ...) && is_among<float, A...> && !is_among<double, A...>;
    using S = std::conditional_t<floats, float, CommonScalar<A...>>;
    PlainOf<(width_of<A> + ...), S> whole;
    plain_join(whole, as_array<Stored<S>>(parts)...);
    return whole;
  }
};

// Row `index` of a table whose rows have this width. A real index is truncated.
template <int Width>
struct RowOf {
  template <class A, class I>
  static constexpr auto traced(Tracer& tracer, const A& table, const I& index) {
    using S = ScalarOf<A>;
    const int rows = intern<S>(tracer, table);
    const int number = tracer.while_running(intern<Index>(tracer, index), 0);
    return Var<Width, S>(tracer, tracer.gather(rows, number, Width));
  }

  template <class A, class I>
  FG_PER_ISA static constexpr auto plain(const A& table, const I& index) {
    const auto row = convert_element<Index>(as_array<Stored<ScalarOf<I>>>(index).values[0]);
    check_index(row, width_of<A> / Width);
    const auto& array = as_array<Stored<ScalarOf<A>>>(table);
    PlainOf<Width, ScalarOf<A>> result;
    for (int i = 0; i < Width; ++i) result.values[i] = array.values[row * Width + i];
    return result;
  }
};

template <class To>
struct Cast {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& value) {
    using S = ScalarOfElement<To>;
    return TracedLike<A, S>(tracer, intern<S>(tracer, value));
  }

  template <class A>
  FG_PER_ISA static constexpr auto plain(const A& value) {
    const auto& array = as_array<Stored<ScalarOf<A>>>(value);
    Vec<width_of<A>, To> result;
    for (int i = 0; i < width_of<A>; ++i) result.values[i] = convert_element<To>(array.values[i]);
    if constexpr (Number<A>) {
      return result.values[0];
    } else if constexpr (Matrix<A>) {
      return as_matrix<shape_of<A>>(result);
    } else {
      return result;
    }
  }
};

template <class I>
struct Indexing {
  template <int Width, class Table>
  static constexpr auto row(const Table& table, const I& index) {
    if constexpr (check_width<1, width_of<I>>()) {
      return apply_primitive<RowOf<Width>>(row_major(table), index);
    } else {
      return apply_primitive<RowOf<Width>>(row_major(table), 0);
    }
  }
};

}  // namespace detail

/// Count elements of x, starting at element From.
template <int From, int Count, detail::Operand A>
FG_FRONT constexpr auto slice(A&& x) {
  constexpr bool fits = From >= 0 && Count > 0 && From + Count <= detail::width_of<A>;
  if constexpr (!fits)
    static_assert(detail::already_reported<A>,
                  "fg: slice<From, Count> must lie within its operand, but From + Count is "
                  "beyond the width; Count is a length, not an end");
  if constexpr (fits) {
    return detail::apply_primitive<detail::Slice<From, Count>>(
        detail::row_major(std::forward<A>(x)));
  } else {
    return x;
  }
}

/// The parts one after another. A number is a part of width 1.
template <detail::Operand... A>
  requires(sizeof...(A) > 0)
FG_FRONT constexpr auto concat(A&&... parts) {
  return detail::apply_primitive<detail::Concat>(detail::row_major(std::forward<A>(parts))...);
}

/// x with elements of type T: float, double or an integer type, which truncates.
template <class T, detail::Operand A>
FG_PER_ISA constexpr auto cast(A&& x) {
  static_assert(detail::Real<T> || (std::is_integral_v<T> && !std::is_same_v<T, bool>),
                "fg: cast<T> needs float, double or an integer type; for a condition write x != 0");
  return detail::apply_primitive<detail::Cast<T>>(std::forward<A>(x));
}

}  // namespace fg
