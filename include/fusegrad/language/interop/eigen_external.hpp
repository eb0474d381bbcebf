// Calls a function that is written on Eigen, and differentiates it on Eigen's dual numbers.
#pragma once

#include <Eigen/Core>
#include <functional>
#include <type_traits>
#include <unsupported/Eigen/AutoDiff>

#include "fusegrad/language/interop/eigen_values.hpp"
#include "fusegrad/language/trace/arguments.hpp"

namespace fg {
namespace detail {

template <class Result>
struct NumberIn {
  using type = Result;
};
template <class Result>
  requires requires { typename Result::Scalar; }
struct NumberIn<Result> {
  using type = typename Result::Scalar;
};

// Functor, on values of T. One that is no template may compute in the other type.
template <class Functor, int In, int Out, class T>
struct EigenFunction {
  using Own = typename NumberIn<
      Bare<std::invoke_result_t<const Functor&, const Eigen::Vector<T, In>&>>>::type;
  using Point = Eigen::Vector<Own, In>;
  using Dual = Eigen::AutoDiffScalar<Point>;

  static Point point_at(const Vec<In, T>& x) { return to_eigen(x).template cast<Own>(); }

  // Eigen checks a size that is not fixed only in a debug build.
  template <int Rows, int Cols, class Element, class Result>
  static Eigen::Matrix<Element, Rows, Cols> sized(const Result& result) {
    if constexpr (requires { result.rows(); }) {
      constexpr int fixed = Result::SizeAtCompileTime;
      if constexpr (!check_width<Rows * Cols, fixed == Eigen::Dynamic ? Rows * Cols : fixed>()) {
        return {};
      } else {
        if (result.rows() == Rows && result.cols() == Cols) return result;
        fail("fg::external expects ", Rows, " x ", Cols, " elements, but its function gave ",
             result.rows(), " x ", result.cols());
      }
    } else {
      check_width<Rows * Cols, 1>();
      return Eigen::Matrix<Element, Rows, Cols>::Constant(result);
    }
  }

  static Vec<Out, T> value(const Functor& f, const Vec<In, T>& x) {
    return flat_as<T>(from_eigen(sized<Out, 1, Own>(f(point_at(x)))));
  }

  static Vec<In * Out, T> transposed_jacobian(const Functor& f, const Vec<In, T>& x) {
    const Point point = point_at(x);
    if constexpr (requires { f.jacobian(point); }) {
      return flat_as<T>(from_eigen(sized<Out, In, Own>(f.jacobian(point)).transpose()));
    } else if constexpr (requires { &Functor::operator(); }) {
      static_assert(never<Functor>,
                    "fg: to be differentiated, the function of fg::external is a template on its "
                    "number type, or has a member jacobian(x), but this one is neither");
      return {};
    } else {
      Eigen::Vector<Dual, In> duals;
      for (int j = 0; j < In; ++j) duals[j] = Dual(point[j], In, j);
      const auto result = sized<Out, 1, Dual>(f(duals));
      Vec<In * Out, T> slopes;
      for (int i = 0; i < Out; ++i) {
        for (int j = 0; j < In; ++j) slopes.values[j * Out + i] = result[i].derivatives()[j];
      }
      return slopes;
    }
  }
};

// What the kernel runs. A plan that takes no derivative never instantiates that part.
template <class Functor, bool Borrows, int In, int Out, class T, bool Slopes>
struct ExternalCall {
  static auto run(const void* object, const Vec<In, T>& x) {
    using Function = EigenFunction<Functor, In, Out, T>;
    const auto with = [&](const Functor& f) {
      if constexpr (Slopes)
        return Function::transposed_jacobian(f, x);
      else
        return Function::value(f, x);
    };
    if constexpr (Borrows)
      return with(*static_cast<const Functor*>(object));
    else
      return with(Functor{});
  }

  static constexpr int add(Builder& builder, int input, int object) {
    constexpr int width = Slopes ? In * Out : Out;
    const int call =
        builder.add(Node::external(type_of<T>, width, input, object, key_of<ExternalCall>));
    return builder.add(Node::ruled(type_of<T>, width, call, input, Slopes ? refuse : pull_back));
  }

 private:
  static constexpr void pull_back(Builder& builder, int node, int adjoint, int* result) {
    if (!__builtin_is_constant_evaluated()) return;
    const Node own = builder[builder[node].in[0]];
    *result = ExternalCall<Functor, Borrows, In, Out, T, true>::add(builder, own.in[0], own.in[1]);
    if (adjoint == none) return;
    // An output that is not used may have infinite slopes.
    const int used = repeat_as_rows(builder, adjoint, In);
    *result =
        add_product(builder, call<ops::Where>(Term{&builder, used}, Term{&builder, *result}, 0).id,
                    adjoint, output_major);
  }

  static constexpr void refuse(Builder& builder, int /*node*/, int adjoint, int* result) {
    if (!__builtin_is_constant_evaluated()) return;
    builder.report(TraceError::second_derivative_of_external);
    *result = builder.widen(builder.literal(0, type_of<T>), adjoint == none ? In * In * Out : In);
  }
};

// The functor of a call is made anew, or is the argument with the number `leaf`.
template <int Out, class Functor, bool Borrows>
struct External {
  template <class X>
  static constexpr auto traced(Tracer& tracer, const X& x, int leaf = none) {
    using S = RealScalar<X>;
    const int input = tracer.stored(intern_row_major<S>(tracer, x));
    using Call = ExternalCall<Functor, Borrows, width_of<X>, Out, Stored<S>, false>;
    return Var<Out, S>(tracer, Call::add(tracer, input, Borrows ? tracer.argument(leaf) : none));
  }

  template <class X>
  FG_PER_ISA static auto plain(const X& x, const Functor& f = {}) {
    using T = Stored<RealScalar<X>>;
    return PlainOf<Out, RealScalar<X>>{
        EigenFunction<Functor, width_of<X>, Out, T>::value(f, flat_as<T>(x))};
  }
};

}  // namespace detail

/// Functor{}(x), for a functor that takes an Eigen vector and gives one of Out elements.
template <int Out, std::default_initializable Functor, detail::Operand X>
FG_PER_ISA constexpr auto external(X&& x) {
  return detail::apply_primitive<detail::External<Out, Functor, false>>(std::forward<X>(x));
}

/// The same for a functor with run-time state, which the call was given as std::cref(functor).
template <int Out, class Functor, detail::Operand X>
FG_PER_ISA constexpr auto external(detail::Borrowed<const Functor> functor, const X& x) {
  return detail::External<Out, Functor, true>::traced(*functor.graph, x, functor.leaf);
}

template <int Out, class Functor, detail::Operand X>
FG_PER_ISA constexpr auto external(const Functor& functor, const X& x) {
  static_assert(!detail::Traced<X>,
                "fg: in a traced function, a functor with state is a parameter that was passed as "
                "std::cref(functor); for one without, write fg::external<Out, Functor>(x)");
  using Object = detail::Bare<std::unwrap_reference_t<Functor>>;
  if constexpr (detail::Traced<X>)
    return Var<Out, detail::RealScalar<X>>();
  else
    return detail::External<Out, Object, true>::plain(x, functor);
}

}  // namespace fg
