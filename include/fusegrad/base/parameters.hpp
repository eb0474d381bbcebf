// The arrays that a model holds: trained parameters and untrained buffers.
#pragma once

#include <cstddef>

#include "fusegrad/base/config.hpp"
#include "fusegrad/base/values.hpp"

namespace fg {

/// How a ParamMat is stored. Its elements are addressed as (row, col) either way.
enum class Order : unsigned char { row_major, column_major };

namespace detail {

// Whether optimizers change an array of a model.
enum class Role : unsigned char { trained, fixed };

// Large arrays start on a cache line, so that no vector load straddles two.
template <class T, int Count>
inline constexpr std::size_t array_alignment = Count * sizeof(T) >= 64 ? 64 : alignof(T);

}  // namespace detail

/// N trained numbers.
template <int N, class T = float, detail::Role R = detail::Role::trained>
struct Param {
  static_assert(N > 0, "fg: a Param or Buffer needs at least one element");
  static_assert(detail::Real<T>, "fg: a Param or Buffer holds float or double");
  using value_type = T;
  static constexpr int width = N;
  static constexpr detail::Role role = R;

  alignas(detail::array_alignment<T, N>) T values[N]{};

  // A template, so that `p = {1, 2}` stays unambiguous.
  template <std::convertible_to<Vec<N, T>> Source>
    requires(!std::same_as<Source, Param>)
  FG_PER_ISA constexpr Param& operator=(const Source& source) {
    const Vec<N, T> plain = source;
    for (int i = 0; i < N; ++i) values[i] = plain.values[i];
    return *this;
  }

  constexpr operator Vec<N, T>() const {
    Vec<N, T> plain;
    for (int i = 0; i < N; ++i) plain.values[i] = values[i];
    return plain;
  }
  constexpr operator T() const
    requires(N == 1)
  {
    return values[0];
  }

  constexpr T& operator[](std::ptrdiff_t i) { return detail::check_index(i, N), values[i]; }
  constexpr const T& operator[](std::ptrdiff_t i) const {
    return detail::check_index(i, N), values[i];
  }
  template <detail::GraphIndex I>
  constexpr auto operator[](const I& i) const {
    return detail::Indexing<I>::template row<1>(*this, i);
  }

  constexpr T* data() { return values; }
  constexpr const T* data() const { return values; }
  static constexpr std::size_t size() { return N; }
  constexpr T* begin() { return values; }
  constexpr T* end() { return values + N; }
  constexpr const T* begin() const { return values; }
  constexpr const T* end() const { return values + N; }
};

/// N numbers that belong to a model and are not trained.
template <int N, class T = float>
using Buffer = Param<N, T, detail::Role::fixed>;

/// A trained matrix of R rows and C columns. `data()` is in storage order.
template <int R, int C, class T = float, Order O = Order::row_major>
struct ParamMat {
  static_assert(R > 0 && C > 0, "fg: a ParamMat needs at least one row and one column");
  static_assert(detail::Real<T>, "fg: a ParamMat holds float or double");
  using value_type = T;
  static constexpr int width = R * C;
  static constexpr detail::Role role = detail::Role::trained;
  static constexpr Order order = O;

  alignas(detail::array_alignment<T, width>) T values[width]{};

  template <std::convertible_to<Mat<R, C, T>> Source>
  FG_PER_ISA constexpr ParamMat& operator=(const Source& expression) {
    const Mat<R, C, T>& source = expression;
    for (int row = 0; row < R; ++row) {
      for (int col = 0; col < C; ++col) (*this)(row, col) = source(row, col);
    }
    return *this;
  }

  constexpr T& operator()(std::ptrdiff_t row, std::ptrdiff_t col) {
    return values[offset(row, col)];
  }
  constexpr const T& operator()(std::ptrdiff_t row, std::ptrdiff_t col) const {
    return values[offset(row, col)];
  }

  /// One row, by a plain or a traced index.
  template <class I>
  constexpr auto at(const I& row) const {
    return detail::Indexing<I>::template row<C>(*this, row);
  }

  constexpr T* data() { return values; }
  constexpr const T* data() const { return values; }
  static constexpr std::size_t size() { return width; }
  static constexpr int rows() { return R; }
  static constexpr int cols() { return C; }

 private:
  static constexpr std::ptrdiff_t offset(std::ptrdiff_t row, std::ptrdiff_t col) {
    detail::check_index(row, R);
    detail::check_index(col, C);
    return O == Order::row_major ? row * C + col : col * R + row;
  }
};

namespace detail {

template <class A>
inline constexpr bool is_model_array = false;
template <int N, class T, Role R>
inline constexpr bool is_model_array<Param<N, T, R>> = true;
template <int R, int C, class T, Order O>
inline constexpr bool is_model_array<ParamMat<R, C, T, O>> = true;

// A Param, ParamMat or Buffer.
template <class A>
concept ModelArray = is_model_array<Bare<A>>;

template <class A>
concept TrainedArray = ModelArray<A> && Bare<A>::role == Role::trained;

}  // namespace detail
}  // namespace fg
