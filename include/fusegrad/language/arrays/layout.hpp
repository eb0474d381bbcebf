// The shape of a run-time-sized array, and where its elements lie.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/base/config.hpp"
#include "fusegrad/base/limits.hpp"
#include "fusegrad/language/calls/aliasing.hpp"

namespace fg::detail {

// Axes are aligned at the end, as broadcasting aligns them; the unused ones before have extent 1.
struct Extents {
  int rank = 0;
  Box of{{1, 1, 1, 1}};

  bool operator==(const Extents&) const = default;
  std::size_t size() const { return of[0] * of[1] * of[2] * of[3]; }
  void check_size() const {
    detail::check_size("elements in an array", of[0], of[1], of[2], of[3]);
  }
  int first_axis() const { return most_axes - rank; }

  [[gnu::cold]] std::string text() const {
    std::string list;
    for (int axis = first_axis(); axis < most_axes; ++axis) {
      list += message_of(list.empty() ? "" : ", ", of[axis]);
    }
    return message_of("(", list, rank == 1 ? ",)" : ")");
  }
};

// Of any integer type, so that a list may mix them.
struct Extent {
  std::size_t value;

  Extent(std::integral auto given) : value(checked_count(given, "an extent")) {}
};

template <class Shape>
FG_INLINE Extents extents_of(const Shape& shape) {
  if (shape.size() > most_axes) fail("an array may have 4 axes, but this one has ", shape.size());
  Extents extents{static_cast<int>(shape.size())};
  int axis = extents.first_axis();
  for (const Extent extent : shape) extents.of[axis++] = extent.value;
  if (shape.size() > 1) extents.check_size();
  return extents;
}

[[gnu::noinline]] inline Extents broadcast(const Extents& a, const Extents& b) {
  Extents both{(std::max)(a.rank, b.rank)};
  for (int axis = 0; axis < most_axes; ++axis) {
    if (a.of[axis] != b.of[axis] && a.of[axis] != 1 && b.of[axis] != 1) {
      fail("the shapes ", a.text(), " and ", b.text(), " do not broadcast");
    }
    both.of[axis] = a.of[axis] == 1 ? b.of[axis] : a.of[axis];
  }
  both.check_size();
  return both;
}

inline bool broadcasts_to(const Extents& from, const Extents& to) {
  for (int axis = 0; axis < most_axes; ++axis) {
    if (from.of[axis] != to.of[axis] && from.of[axis] != 1) return false;
  }
  return true;
}

inline void check_same_shape(const char* call, const Extents& a, const Extents& b) {
  if (a != b) fail(call, " needs equal shapes, but got ", a.text(), " and ", b.text());
}

// Strides count elements. An axis of extent 1 has stride 0, and so broadcasts as it is.
template <class T>
struct Layout {
  T* data = nullptr;
  Extents shape;
  Strides strides{};

  FG_INLINE static Layout row_major(T* first, const Extents& extents) {
    Layout layout{first, extents};
    std::ptrdiff_t stride = 1;
    FG_UNROLL
    for (int axis = most_axes - 1; axis >= 0; --axis) {
      layout.strides[axis] = extents.of[axis] == 1 ? 0 : stride;
      stride *= static_cast<std::ptrdiff_t>(extents.of[axis]);
    }
    return layout;
  }

  bool same_elements(const Layout& other) const {
    return data == other.data && strides == other.strides && shape.of == other.shape.of;
  }

  // A flat array can stand for any shape of its size.
  [[gnu::noinline]] void take_shape(const char* call, const Extents& other) {
    if (shape.rank > 1 || shape.size() != other.size()) {
      fail(call, ": an array of shape ", shape.text(), " cannot stand for shape ", other.text());
    }
    const std::ptrdiff_t step = strides[most_axes - 1];
    *this = row_major(data, other);
    for (std::ptrdiff_t& stride : strides.along) stride *= step;
  }

  FG_INLINE AddressRange addresses() const {
    if (shape.size() == 0) return {};
    AddressRange all(data, sizeof(T));
    FG_UNROLL
    for (int axis = 0; axis < most_axes; ++axis) all.add_axis(shape.of[axis], strides[axis]);
    return all;
  }
};

// Whether the container may be written is kept in its wrapper's type.
template <class T, class Container>
FG_INLINE Layout<T> layout_of(Container& container) {
  const auto with_strides = [](const T* first, const auto& shape,
                               const auto& strides) FG_INLINE_LAMBDA {
    Layout<T> layout{const_cast<T*>(first), extents_of(shape)};
    for (int i = 0, axis = layout.shape.first_axis(); axis < most_axes; ++i, ++axis) {
      layout.strides[axis] =
          layout.shape.of[axis] == 1 ? 0 : static_cast<std::ptrdiff_t>(strides[i]);
    }
    return layout;
  };
  if constexpr (StridedArray<Container>) {
    return with_strides(container.data() + container.data_offset(), container.shape(),
                        container.strides());
  } else if constexpr (TableLike<Container>) {
    using Pair = std::array<std::ptrdiff_t, 2>;
    const Pair shape{static_cast<std::ptrdiff_t>(container.rows()),
                     static_cast<std::ptrdiff_t>(container.cols())};
    Pair strides{shape[1], 1};
    if constexpr (requires { container.rowStride() - container.colStride(); }) {  // Eigen
      strides = {container.rowStride(), container.colStride()};
    } else if constexpr (requires { Container::order; }) {
      if (Container::order == decltype(Container::order)::column_major) strides = {1, shape[0]};
    }
    return with_strides(container.data(), shape, strides);
  } else {
    return with_strides(std::data(container), std::array{std::size(container)}, std::array{1});
  }
}

}  // namespace fg::detail
