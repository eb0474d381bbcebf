// Reads off a user's container where its rows lie, and keeps a temporary one alive.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

#include "fusegrad/base/keeper.hpp"
#include "fusegrad/base/members.hpp"
#include "fusegrad/base/source.hpp"
#include "fusegrad/base/values.hpp"

namespace fg::detail {

template <class C>
inline constexpr bool is_span = false;
template <class T, std::size_t N>
inline constexpr bool is_span<std::span<T, N>> = true;

template <class Container>
inline constexpr bool outlives_view =
    std::is_lvalue_reference_v<Container> || is_span<Bare<Container>>;

template <class Container>
auto& keep_alive(Container&& container, Keeper& keeper) {
  if constexpr (outlives_view<Container>) {
    return container;
  } else {
    return keeper.make<Bare<Container>>(std::forward<Container>(container));
  }
}

// An xtensor container, adaptor or view, recognised without including xtensor.
template <class C>
concept StridedArray = requires(C& c) {
  c.shape();
  c.strides();
  c.data() + c.data_offset();
};

template <class C>
concept TableLike = requires(C& c) { c.rows() * c.cols(), c.data(); };

template <class C>
concept Contiguous = requires(C& c) { std::data(c) + std::size(c); };

// A thrust::device_vector, recognised without including Thrust.
template <class C>
concept DeviceVector = requires(Bare<C>& c) { c.data().get() + c.size(); };

// A container's element may itself be a row, as in a vector of Vecs.
template <class Element>
struct RowElement {
  using type = Element;
  static constexpr std::size_t width = 1;
};
template <class Element>
  requires(PlainVec<Element> || is_array<std::remove_cv_t<Element>>)
struct RowElement<Element> {
  using type = std::remove_reference_t<decltype(*std::data(std::declval<Element&>()))>;
  static constexpr std::size_t width = sizeof(Element) / sizeof(type);
};

// An xtensor adaptor of const data claims to be writable; only its storage tells the truth.
template <StridedArray Array>
auto first_element(Array& array) -> decltype(*array.storage().data());
template <class Container>
  requires(!StridedArray<Container>)
auto first_element(Container& container) -> decltype(*std::data(container));

template <class Container>
using RowElementOf =
    RowElement<std::remove_reference_t<decltype(first_element(std::declval<Container&>()))>>;

inline Source flat_rows(const void* data, std::size_t elements, std::size_t width,
                        std::ptrdiff_t stride = 1) {
  if (elements % width != 0) {
    fail("cannot view ", elements, " values as rows of width ", width, ": ", elements % width,
         " would be left over");
  }
  if (data == nullptr && elements != 0) fail("cannot view a null pointer as rows");
  Source source;
  source.data = const_cast<void*>(data);  // The view's type remembers whether it may be written.
  source.count = elements / width;
  source.sample_stride = source.row_stride = static_cast<std::ptrdiff_t>(width) * stride;
  source.column_stride = stride;
  return source;
}

inline void check_columns(std::size_t columns, std::size_t width) {
  if (columns == width) return;
  fail("cannot view data of ", columns, " columns as rows of width ", width,
       "; view them all, then take .columns<From, Count>()");
}

// The last axis is the row. Earlier axes are merged, which needs them to be evenly spaced.
template <StridedArray Array>
Source strided_rows(const Array& array, std::size_t width) {
  const auto& shape = array.shape();
  const auto& strides = array.strides();
  const std::size_t rank = shape.size();
  const auto* first = array.data() + array.data_offset();
  if (rank == 0) return flat_rows(first, 1, width);
  const auto column_stride = static_cast<std::ptrdiff_t>(strides[rank - 1]);
  Source source = flat_rows(first, rank == 1 ? shape[0] : 0, width, column_stride);
  if (rank == 1) return source;

  check_columns(shape[rank - 1], width);
  source.count = 1;
  for (std::size_t axis = rank - 1; axis-- > 0;) {
    const auto stride = static_cast<std::ptrdiff_t>(strides[axis]);
    if (source.count == 1) {
      source.sample_stride = source.row_stride = stride;
    } else if (shape[axis] > 1 &&
               stride != source.row_stride * static_cast<std::ptrdiff_t>(source.count)) {
      fail("cannot view an array of rank ", rank,
           " whose layout is column-major or sliced; copy it to a row-major array");
    }
    source.count *= shape[axis];
  }
  return source;
}

// Describes a container as rows of width N.
template <int N, class Container>
Source rows_of(Container& container) {
  if constexpr (StridedArray<Container>) {
    return strided_rows(container, N);
  } else if constexpr (TableLike<Container>) {
    const auto columns = static_cast<std::size_t>(container.cols());
    check_columns(columns, N);
    Source source =
        flat_rows(container.data(), static_cast<std::size_t>(container.rows()) * columns, N);
    if constexpr (requires { container.rowStride() - container.colStride(); }) {  // Eigen
      source.sample_stride = source.row_stride = container.rowStride();
      source.column_stride = container.colStride();
    } else if constexpr (requires { Container::order; }) {
      static_assert(Container::order == decltype(Container::order)::row_major,
                    "fg: a view needs a row-major matrix, but this ParamMat is column-major");
    }
    return source;
  } else {
    constexpr std::size_t width = RowElementOf<Container>::width;
    static_assert(width == 1 || width == N,
                  "fg: this container's elements are rows of another width than the view's N");
    return flat_rows(std::data(container), std::size(container) * width, N);
  }
}

}  // namespace fg::detail
