// The product of a matrix with a vector or a matrix.
#pragma once

#include <type_traits>

#include "fusegrad/language/functions/reshape.hpp"
#include "fusegrad/language/plain/product.hpp"

namespace fg::detail {

// The right operand is row-major.
struct Product {
  template <class M, class X>
  static constexpr auto traced(Tracer& tracer, const M& matrix, const X& x) {
    using R = Result<M, X>;
    const int left = intern<typename R::Scalar>(tracer, matrix);
    const int right = intern<typename R::Scalar>(tracer, x);
    const Major major = ColumnMajor<M> ? input_major : output_major;
    return TracedOf<R::width, R::rows, Order::row_major, typename R::Scalar>(
        tracer, add_product(tracer, left, right, major, R::columns));
  }

  template <class M, class X>
  FG_FRONT static constexpr auto plain(const M& matrix, const X& x) {
    using R = Result<M, X>;
    const auto& left = as_array<Stored<typename R::Scalar>>(matrix);
    const auto& right = as_array<Stored<typename R::Scalar>>(x);
    PlainShaped<R::width, R::rows, typename R::Scalar> y;
    plain_product<shape_of<M>, R::columns>(left.values, right.values, y.values);
    return y;
  }

 private:
  template <class M, class X>
  struct Result {
    using Scalar = CommonScalar<M, X>;
    static_assert(!std::is_same_v<Scalar, Index>, "fg: a product needs float or double");
    static constexpr int columns = Matrix<X> ? shape_of<X>.cols : 1;
    static constexpr int rows = Matrix<X> ? shape_of<M>.rows : 0;
    static constexpr int width = shape_of<M>.rows * columns;
  };
};

// A value of width 1 scales a matrix, unless their shapes allow a product.
template <class A, class B>
concept FormsProduct =
    Matrix<A> && Operand<B> && !Number<B> && (width_of<B> > 1 || shape_of<Bare<A>>.cols == 1);

template <class A, class B>
FG_FRONT constexpr auto matrix_product(A&& a, B&& b) {
  constexpr MatrixShape left = shape_of<Bare<A>>;
  constexpr MatrixShape right = shape_of<Bare<B>>;
  if constexpr (check_width<left.cols, Matrix<B> ? right.rows : width_of<B>>()) {
    return apply_primitive<Product>(std::forward<A>(a), row_major(std::forward<B>(b)));
  } else {  // Something of the right shape, so that no further errors follow.
    constexpr int width = left.rows * (Matrix<B> ? right.cols : 1);
    using S = CommonScalar<A, B>;
    if constexpr (Traced<A> || Traced<B>) {
      Tracer& tracer = tracer_of(a, b);
      return TracedOf<width, Matrix<B> ? left.rows : 0, Order::row_major, S>(
          tracer, tracer.widen(tracer.literal(0, type_of<S>), width));
    } else {
      return PlainShaped<width, Matrix<B> ? left.rows : 0, S>{};
    }
  }
}

}  // namespace fg::detail
