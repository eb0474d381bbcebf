// Derivatives as values: inside a function they are traced, and on plain values they run at once.
#pragma once

#include <type_traits>
#include <utility>

#include "fusegrad/compiler/autodiff/nested.hpp"
#include "fusegrad/language/functions/lift.hpp"
#include "fusegrad/language/trace/trace.hpp"

namespace fg {
namespace detail {

// f, called on a variable that stands for x. The derivatives are taken before it is destroyed.
template <class F, class X, class... A>
class TracedCall {
  using In = ScalarOf<X>;
  static_assert(
      !std::is_same_v<In, Index>,
      "fg: a derivative is taken at a real point, but this one is an integer; use fg::cast");

 public:
  using Point = RowMajorLike<X, In>;

 private:
  using Returned = Bare<decltype(call_or_keep(std::declval<F&>(), std::declval<Point&>(),
                                              std::declval<A&>()...))>;
  using Y = std::conditional_t<Operand<Returned>, Returned, Var<1, In>>;
  static_assert(Operand<Returned>,
                "fg: a differentiated function returns one value, but this one "
                "returns something else; join parts with fg::concat");
  using Out = std::conditional_t<std::is_same_v<ScalarOf<Y>, Index>, In, ScalarOf<Y>>;

 public:
  using Value = RowMajorLike<Y, Out>;

  constexpr TracedCall(F& f, const X& x, A&... arguments)
      : tracer_(tracer_of(x)),
        variable_(tracer_.open_variable(intern_row_major<In>(tracer_, x))),
        root_(trace(f, Point(tracer_, variable_), arguments...)),
        derivative_(tracer_, variable_, root_) {}

  constexpr auto value_and_jacobian() const {
    const Dual both = derivative_.jacobian();
    const int matrix = tracer_.convert(both.tangent, type_of<In>);
    return std::pair(Value(tracer_, both.value),
                     VarMat<Value::width, Point::width, In>(tracer_, matrix));
  }

  constexpr Value rounding_bound() const { return Value(tracer_, derivative_.rounding_bound()); }

  constexpr Point gradient() const {
    return Point(tracer_, derivative_.pull_back(tracer_.literal(1, type_of<Out>)));
  }

  template <class V>
  constexpr std::pair<Value, Value> push_forward(const V& tangent) const {
    const Dual dual = derivative_.push_forward(seed<Point>(tangent));
    return {Value(tracer_, dual.value), Value(tracer_, dual.tangent)};
  }

  template <class W>
  constexpr std::pair<Value, Point> pull_back(const W& adjoint) const {
    return {Value(tracer_, root_), Point(tracer_, derivative_.pull_back(seed<Value>(adjoint)))};
  }

 private:
  constexpr int trace(F& f, Point point, A&... arguments) const {
    if constexpr (Operand<Returned>)
      return intern_row_major<Out>(tracer_, call_or_keep(f, point, arguments...));
    return variable_;
  }

  template <class Like, class V>
  constexpr int seed(const V& given) const {
    static_assert(!Matrix<V> || !Matrix<Like> || width_of<V> != Like::width ||
                      shape_of<V>.rows == shape_of<Like>.rows,
                  "fg: a tangent is shaped like the point, and an adjoint like the value, but this "
                  "matrix has another shape");
    if constexpr (check_width<Like::width, width_of<V> == 1 ? Like::width : width_of<V>>()) {
      const int node = intern_row_major<ScalarOf<Like>>(tracer_, given);
      return Like::width == 1 ? node : tracer_.widen(node, Like::width);
    } else {
      return seed<Like>(0);
    }
  }

  Tracer& tracer_;
  int variable_;
  int root_;
  Differentiation derivative_;
};

// Each kind of derivative is of(f, x, ...), for a traced x.

struct GradientOf {
  template <class F, class X, class... A>
  static constexpr auto of(F& f, const X& x, A&... arguments) {
    using Call = TracedCall<F, X, A...>;
    if constexpr (Call::Value::width != 1)
      static_assert(
          already_reported<F>,
          "fg: grad and hessian need a function of width 1, but this one is wider; reduce "
          "it with fg::sum, or use fg::jacobian");
    return Call(f, x, arguments...).gradient();
  }
};

struct JacobianOf {
  template <class F, class X, class... A>
  static constexpr auto of(F& f, const X& x, A&... arguments) {
    return TracedCall<F, X, A...>(f, x, arguments...).value_and_jacobian().second;
  }
};

struct ValueAndJacobianOf {
  template <class F, class X, class... A>
  static constexpr auto of(F& f, const X& x, A&... arguments) {
    return TracedCall<F, X, A...>(f, x, arguments...).value_and_jacobian();
  }
};

struct HessianOf {
  template <class F, class X, class... A>
  static constexpr auto of(F& f, const X& x, A&... arguments) {
    const auto slope = [&](const auto& at) { return GradientOf::of(f, at, arguments...); };
    return JacobianOf::of(slope, x);
  }
};

struct JvpOf {
  template <class F, class X, class V, class... A>
  static constexpr auto of(F& f, const X& x, V& tangent, A&... arguments) {
    check_width<width_of<X>, width_of<V> == 1 ? width_of<X> : width_of<V>>();
    return TracedCall<F, X, A...>(f, x, arguments...).push_forward(tangent);
  }
};

struct VjpOf {
  template <class F, class X, class W, class... A>
  static constexpr auto of(F& f, const X& x, W& adjoint, A&... arguments) {
    constexpr int width = TracedCall<F, X, A...>::Value::width;
    check_width<width, width_of<W> == 1 ? width : width_of<W>>();
    return TracedCall<F, X, A...>(f, x, arguments...).pull_back(adjoint);
  }
};

// At a plain point a derivative is a call of its own, which language/calls/derivatives.hpp makes.
template <class Derivative>
struct AtPlainPoint;

template <class X>
concept OperandOrEigen = Operand<X> || FixedEigen<X>;

template <class A>
concept InTrace = requires(const Bare<A>& argument) { argument.tracer(); };

template <class First, class... Rest>
constexpr const auto& first_in_trace(const First& first, const Rest&... rest) {
  if constexpr (InTrace<First>) {
    return first;
  } else {
    return first_in_trace(rest...);
  }
}

template <class Derivative, class F, class X, class... A>
FG_PER_ISA constexpr auto differentiate(F& f, const X& x, A&... arguments) {
  if constexpr (Traced<X>) {
    return Derivative::of(f, x, arguments...);
  } else if constexpr (FixedEigen<X>) {
    return differentiate<Derivative>(f, adopted(x), arguments...);
  } else if constexpr (std::is_integral_v<X>) {
    return differentiate<Derivative>(f, static_cast<double>(x), arguments...);
  } else if constexpr ((InTrace<A> || ...)) {
    return Derivative::of(f, fg::lift(first_in_trace(arguments...), x), arguments...);
  } else {
    return AtPlainPoint<Derivative>::of(f, x, arguments...);
  }
}

}  // namespace detail

// Each calls f(x, arguments...), and differentiates by x alone.

/// The gradient of a function of width 1, shaped like x.
template <class F, detail::OperandOrEigen X, class... A>
FG_PER_ISA constexpr auto grad(const F& f, const X& x, A&&... arguments) {
  const auto gradient = detail::differentiate<detail::GradientOf>(f, x, arguments...);
  if constexpr (detail::Number<X> && !detail::Traced<decltype(gradient)>) {
    return static_cast<std::conditional_t<detail::Real<X>, X, double>>(gradient);
  } else {
    return gradient;
  }
}

/// The matrix whose element (i, j) is the slope of output i by input j.
template <class F, detail::OperandOrEigen X, class... A>
FG_PER_ISA constexpr auto jacobian(const F& f, const X& x, A&&... arguments) {
  return detail::differentiate<detail::JacobianOf>(f, x, arguments...);
}

/// The pair of f's value and that matrix, from one sweep.
template <class F, detail::OperandOrEigen X, class... A>
FG_PER_ISA constexpr auto value_and_jacobian(const F& f, const X& x, A&&... arguments) {
  return detail::differentiate<detail::ValueAndJacobianOf>(f, x, arguments...);
}

/// The matrix of second derivatives of a function of width 1.
template <class F, detail::OperandOrEigen X, class... A>
FG_PER_ISA constexpr auto hessian(const F& f, const X& x, A&&... arguments) {
  return detail::differentiate<detail::HessianOf>(f, x, arguments...);
}

/// The pair of f's value and its Jacobian times `tangent`.
template <class F, detail::OperandOrEigen X, detail::OperandOrEigen V, class... A>
FG_PER_ISA constexpr auto jvp(const F& f, const X& x, const V& tangent, A&&... arguments) {
  return detail::differentiate<detail::JvpOf>(f, x, tangent, arguments...);
}

/// The pair of f's value and `adjoint` times its Jacobian.
template <class F, detail::OperandOrEigen X, detail::OperandOrEigen W, class... A>
FG_PER_ISA constexpr auto vjp(const F& f, const X& x, const W& adjoint, A&&... arguments) {
  return detail::differentiate<detail::VjpOf>(f, x, adjoint, arguments...);
}

}  // namespace fg
