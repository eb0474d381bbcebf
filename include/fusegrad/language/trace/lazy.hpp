// Expression templates over parameters, and the choice among the three ways to apply a function.
//
// A function is a struct with `traced(tracer, operands...)`, which records it, and
// `plain(operands...)`, which computes it at once.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/compiler/graph/matrices.hpp"
#include "fusegrad/language/trace/var.hpp"

namespace fg::detail {

// Sub-expressions and temporaries are owned, so an expression kept in an `auto` cannot dangle.
template <class A>
struct Held {
  Bare<A> value{};
  constexpr Held() = default;
  constexpr explicit Held(const Bare<A>& operand) : value(operand) {}
  constexpr const Bare<A>& get(Tracer* /*tracer*/ = nullptr) const { return value; }
};

template <ModelArray A>
struct Held<A&> {
  const A* named = nullptr;
  constexpr Held() = default;
  constexpr explicit Held(const A& operand) : named(&operand) {}
  constexpr const A& get(Tracer* /*tracer*/ = nullptr) const { return *named; }
};

// While tracing, a number that belongs to an argument is known by its address alone.
template <Number A>
struct Held<A> {
  bool by_address = false;
  Bare<A> value{};
  const Bare<A>* address = nullptr;
  constexpr Held() = default;
  constexpr explicit Held(const Bare<A>& operand)
      : by_address(std::is_constant_evaluated() && (local_probes || !is_known(operand))),
        value(by_address && !local_probes ? Bare<A>{} : operand),
        address(by_address ? &operand : nullptr) {}
  constexpr const Bare<A>& get(Tracer* tracer = nullptr) const {
    const bool is_variable = local_probes && (tracer == nullptr || !tracer->declares(address));
    return by_address && !is_variable ? *address : value;
  }
};

// A plain value's elements, in the storage order of Shape.
template <class T, MatrixShape Shape, class Plain>
constexpr auto flattened(const Plain& plain) {
  Vec<width_of<Plain>, T> flat;
  for (int i = 0; i < width_of<Plain>; ++i) {
    if constexpr (Number<Plain>) {
      flat.values[i] = static_cast<T>(plain);
    } else if constexpr (is_mat<Plain>) {
      flat.values[Shape.position(i / Shape.cols, i % Shape.cols)] = static_cast<T>(plain.values[i]);
    } else {
      flat.values[i] = static_cast<T>(plain.values[i]);
    }
  }
  return flat;
}

// The reverse, for a Shape that is a matrix's.
template <MatrixShape Shape, class Flat>
constexpr auto as_matrix(const Flat& flat) {
  PlainShaped<Flat::width, Shape.rows, ScalarOf<Flat>> matrix;
  for (int i = 0; i < Flat::width; ++i) {
    matrix.values[i] = flat.values[Shape.position(i / Shape.cols, i % Shape.cols)];
  }
  return matrix;
}

// The operand as an array of T: itself where possible, and otherwise a converted copy.
template <class T, class A>
FG_INLINE constexpr decltype(auto) as_array(const A& operand) {
  if constexpr (Number<A>) {
    return Vec<1, T>{static_cast<T>(operand)};
  } else if constexpr (LazyExpression<A>) {
    return flattened<T, A::shape>(operand.plain());
  } else if constexpr (std::is_same_v<typename A::value_type, T>) {
    return operand;
  } else {
    return flattened<T, shape_of<A>>(operand);
  }
}

// A function of parameters and numbers. It joins the graph when it meets a traced value, and is
// computed when it meets a plain one or is read.
template <class Function, class... A>
class Lazy {
  using Recorded =
      decltype(Function::traced(std::declval<Tracer&>(), std::declval<const Bare<A>&>()...));

 public:
  using lazy_scalar = ScalarOf<Recorded>;
  using value_type = Stored<lazy_scalar>;
  static constexpr int width = Recorded::width;
  static constexpr MatrixShape shape = shape_of<Recorded>;

  constexpr Lazy() = default;  // Reflection counts members by initialising each from {}.
  constexpr explicit Lazy(const Bare<A>&... operands) : operands_(Held<A>(operands)...) {}
  FG_ASSIGNED_BY_NAME(Lazy)

  constexpr Recorded traced(Tracer& tracer) const {
    return std::apply(
        [&](const auto&... held) { return Function::traced(tracer, held.get(&tracer)...); },
        operands_);
  }
  constexpr auto plain() const {
    return std::apply([](const auto&... held) { return Function::plain(held.get()...); },
                      operands_);
  }

  constexpr operator Vec<width, value_type>() const
    requires(shape.rows == 0)
  {
    return as_array<value_type>(*this);
  }
  template <int R, int C>
    requires(R == shape.rows && C == shape.cols)
  constexpr operator Mat<R, C, value_type>() const {
    return plain();
  }
  constexpr operator value_type() const
    requires(width == 1)
  {
    return as_array<value_type>(*this).values[0];
  }

  // Another expression, so that it can be traced as well as read.
  template <Operand I>
  constexpr auto operator[](const I& index) const {
    return Indexing<I>::template row<1>(*this, index);
  }
  template <Operand I>
    requires(shape.rows > 0)
  constexpr auto at(const I& row) const {
    return Indexing<I>::template row<shape.cols>(*this, row);
  }

  template <Operand I, Operand J>
    requires(shape.rows > 0)
  constexpr auto operator()(const I& row, const J& col) const {
    return at(row)[col];
  }

  static constexpr std::size_t size() { return width; }

 private:
  std::tuple<Held<A>...> operands_;
};

template <class A>
using HeldAs =
    std::conditional_t<ModelArray<A> && std::is_lvalue_reference_v<A>, const Bare<A>&, Bare<A>>;

template <class Function, class... A>
FG_INLINE constexpr auto dispatch(A&&... operands) {
  if constexpr ((Traced<A> || ...)) {
    return Function::traced(tracer_of(operands...), operands...);
  } else if constexpr ((Deferred<A> || ...) && !(PlainArray<A> || ...)) {
    return Lazy<Function, HeldAs<A>...>(operands...);
  } else {
    return Function::plain(operands...);
  }
}

// Gives a value, read row by row, this many rows; 0 makes it a vector.
template <int Rows>
struct Reshape {
  template <class A>
  static constexpr auto traced(Tracer& tracer, const A& value) {
    using S = ScalarOf<A>;
    int node = intern<S>(tracer, value);
    if constexpr (ColumnMajor<A>)
      node = add_transpose(tracer, node, shape_of<A>.cols, shape_of<A>.rows);
    return TracedOf<width_of<A>, Rows, Order::row_major, S>(tracer, node);
  }

  template <class A>
  FG_INLINE static constexpr auto plain(const A& value) {
    constexpr MatrixShape shape = shape_of<A>;
    const auto& array = as_array<Stored<ScalarOf<A>>>(value);
    PlainShaped<width_of<A>, Rows, ScalarOf<A>> result;
    for (int i = 0; i < width_of<A>; ++i) {
      if constexpr (ColumnMajor<A>) {
        result.values[i] = array.values[shape.position(i / shape.cols, i % shape.cols)];
      } else {
        result.values[i] = array.values[i];
      }
    }
    return result;
  }
};

// A plain operand's elements, row by row, as a vector of S.
template <class S, class A>
FG_INLINE constexpr PlainOf<width_of<A>, S> flat_as(const A& operand) {
  return {flattened<Stored<S>, MatrixShape{}>(Reshape<0>::plain(operand))};
}

// The operand itself, unless it is a column-major matrix.
template <class A>
FG_INLINE constexpr decltype(auto) row_major(A&& operand) {
  if constexpr (ColumnMajor<A>) {
    return dispatch<Reshape<shape_of<Bare<A>>.rows>>(std::forward<A>(operand));
  } else {
    return std::forward<A>(operand);
  }
}

template <class S, class A>
constexpr int intern_row_major(Tracer& tracer, const A& operand) {
  if constexpr (ColumnMajor<A>) {
    return intern<S>(tracer, Reshape<0>::traced(tracer, operand));
  } else {
    return intern<S>(tracer, operand);
  }
}

}  // namespace fg::detail
