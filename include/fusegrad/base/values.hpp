// Plain vectors and matrices.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fusegrad/base/assignment.hpp"
#include "fusegrad/base/config.hpp"
#include "fusegrad/base/error.hpp"

namespace fg {

/// The type of step numbers and indices.
using Index = std::int64_t;

namespace detail {

template <class T>
using Bare = std::remove_cvref_t<T>;

template <class T>
concept Number = std::is_arithmetic_v<Bare<T>>;

template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;

// A traced or lazy value that can select an element.
template <class I>
concept GraphIndex = requires { typename I::graph_index; };

// Defined with the operators; declared here so that `v[i]` and `m.at(t)` can take a traced index.
template <class I>
struct Indexing;

// A compiler sees through this to the registers that were stored, and not through a loop.
template <int Count, class T>
FG_ALWAYS_INLINE constexpr void copy_values(T* to, const T* from) {
  if (!std::is_constant_evaluated()) return void(__builtin_memcpy(to, from, Count * sizeof(T)));
  for (int i = 0; i < Count; ++i) to[i] = from[i];
}

}  // namespace detail

/// N numbers, unpadded. Inside a traced function it is a constant.
template <int N, class T = float>
struct Vec {
  static_assert(N > 0, "fg: a Vec needs at least one element");
  using value_type = T;
  static constexpr int width = N;

  T values[N]{};

  FG_ASSIGNED_BY_NAME(Vec)

  constexpr T& operator[](std::ptrdiff_t i) & { return detail::check_index(i, N), values[i]; }
  constexpr const T& operator[](std::ptrdiff_t i) const& {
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

  /// A value of width 1 also serves as a number.
  template <detail::Number Source>
    requires(N == 1)
  constexpr Vec& operator=(Source number) & {
    values[0] = static_cast<T>(number);
    return *this;
  }
  constexpr operator T() const
    requires(N == 1)
  {
    return values[0];
  }
};

/// R rows of C numbers, row-major and unpadded.
template <int R, int C, class T = float>
struct Mat {
  static_assert(R > 0 && C > 0, "fg: a Mat needs at least one row and one column");
  using value_type = T;
  static constexpr int width = R * C;

  T values[width]{};

  FG_ASSIGNED_BY_NAME(Mat)

  constexpr T& operator()(std::ptrdiff_t row, std::ptrdiff_t col) & {
    return values[offset(row, col)];
  }
  constexpr const T& operator()(std::ptrdiff_t row, std::ptrdiff_t col) const& {
    return values[offset(row, col)];
  }

  /// A copy of one row.
  constexpr Vec<C, T> at(std::ptrdiff_t row) const {
    Vec<C, T> copy;
    detail::copy_values<C>(copy.values, values + offset(row, 0));
    return copy;
  }
  template <detail::GraphIndex I>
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
    return row * C + col;
  }
};

namespace detail {

template <int N, class T>
void as_vec(const Vec<N, T>*);

template <class V>
concept PlainVec = requires(Bare<V>* v) { detail::as_vec(v); };

template <class M>
inline constexpr bool is_mat = false;
template <int R, int C, class T>
inline constexpr bool is_mat<Mat<R, C, T>> = true;

}  // namespace detail
}  // namespace fg
