// Writes a part of a named value, traced or plain.
#pragma once

#include "fusegrad/language/functions/operators.hpp"
#include "fusegrad/language/functions/shapes.hpp"

namespace fg {
namespace detail {

template <class Whole, class... Given>
constexpr bool can_hold() {
  constexpr bool fits = Traced<Whole> || !(Traced<Given> || ...);
  static_assert(fits,
                "fg: a plain Vec or Mat cannot hold a traced value, or be written at a traced "
                "index; start from fg::zeros_like(x), or from fg::lift(x, plain_value)");
  return fits;
}

// `part` goes to the elements from `first` on, which are counted row by row.
template <class Whole, class Part>
FG_PER_ISA constexpr void write_run(Whole& whole, int first, const Part& part) {
  constexpr MatrixShape shape = shape_of<Whole>;
  constexpr int count = width_of<Part>, run = ColumnMajor<Whole> ? 1 : count;
  if constexpr (Traced<Whole>) {
    Tracer& tracer = tracer_of(whole, part);
    const int node = node_of<count, ScalarOf<Whole>>(tracer, row_major(part));
    for (int i = 0; i < count; i += run)
      whole.overwrite(tracer, Whole::width, {shape.stored_at(first + i)},
                      tracer.slice(node, i, run));
  } else {
    using Checked [[maybe_unused]] = CommonScalar<Whole, Part>;
    const auto copy = flat_as<typename Whole::value_type>(part);
    if constexpr (ColumnMajor<Whole>) {
      for (int i = 0; i < count; ++i) whole.values[shape.stored_at(first + i)] = copy.values[i];
    } else {
      copy_values<count>(whole.values + first, copy.values);
    }
  }
}

}  // namespace detail

/// Zeros in the shape and type of x, which are traced if x is.
template <detail::Operand A>
FG_PER_ISA constexpr auto zeros_like(const A& x) {
  using S = detail::ScalarOf<A>;
  constexpr int width = detail::width_of<A>, rows = detail::shape_of<A>.rows;
  if constexpr (detail::Traced<A>) {
    using Zeros = detail::TracedOf<width, rows, Order::row_major, S>;
    return x.has_graph() ? Zeros(x.tracer(), Zeros().node_in(x.tracer())) : Zeros();
  } else if constexpr (detail::Number<A>) {
    return A{};
  } else {
    return detail::PlainShaped<width, rows, S>{};
  }
}

/// Overwrites the elements of x from element From on.
template <int From, detail::Assignable A, detail::Operand Part>
FG_PER_ISA constexpr auto set_slice(A& x, const Part& part) {
  constexpr bool fits = From >= 0 && From + detail::width_of<Part> <= detail::width_of<A>;
  if constexpr (!fits)
    static_assert(detail::already_reported<A, Part>,
                  "fg: set_slice<From> must write within its value, but the part is too wide");
  if constexpr (fits && detail::can_hold<A, Part>()) detail::write_run(x, From, part);
}

/// Overwrites the block of a matrix that starts at (Row, Col). A vector is written as a column.
template <int Row, int Col, detail::Assignable A, detail::Operand Part>
FG_PER_ISA constexpr auto set_block(A& matrix, const Part& part) {
  constexpr detail::MatrixShape shape = detail::shape_of<A>;
  constexpr int cols = detail::Matrix<Part> ? detail::shape_of<Part>.cols : 1;
  constexpr int rows = detail::width_of<Part> / cols;
  constexpr bool fits =
      Row >= 0 && Col >= 0 && Row + rows <= shape.rows && Col + cols <= shape.cols;
  if constexpr (!fits)
    static_assert(detail::already_reported<A, Part>,
                  "fg: set_block<Row, Col> must write within a matrix, but reaches beyond it");
  if constexpr (fits && detail::can_hold<A, Part>()) {
    const auto values = detail::apply_primitive<detail::Reshape<rows>>(part);
    for (int i = 0; i < rows; ++i)
      detail::write_run(matrix, (Row + i) * shape.cols + Col, values.at(i));
  }
}

/// Overwrites one row of a matrix, by a plain or a traced index.
template <detail::Assignable A, detail::Operand I, detail::Operand Part>
  requires detail::Matrix<A>
FG_PER_ISA constexpr void set_row(A& matrix, const I& row, const Part& values) {
  using namespace detail;
  constexpr MatrixShape shape = shape_of<A>;
  if constexpr (!check_width<shape.cols, width_of<Part>>() || !check_width<1, width_of<I>>() ||
                !can_hold<A, I, Part>()) {
    return;
  } else if constexpr (Traced<A>) {
    Tracer& tracer = tracer_of(matrix, row, values);
    const int number = intern<Index>(tracer, row);
    const Subscript subscript = tracer.locate(number, shape.rows, shape.cols);
    if (subscript.mask == none) return write_run(matrix, subscript.first, values);
    const int node = node_of<shape.cols, ScalarOf<A>>(tracer, row_major(values));
    const auto stored = [&](int table) {
      return ColumnMajor<A> ? add_transpose(tracer, table, shape.rows, shape.cols) : table;
    };
    const int everywhere = tracer.scatter(node, tracer.while_running(number, 0), shape.rows);
    matrix.overwrite(tracer, A::width, {0, stored(subscript.mask)}, stored(everywhere));
  } else {
    const auto number = convert_element<Index>(as_array<Stored<ScalarOf<I>>>(row).values[0]);
    check_index(number, shape.rows);
    write_run(matrix, static_cast<int>(number) * shape.cols, values);
  }
}

}  // namespace fg
