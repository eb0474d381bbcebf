// The wrapper through which a container enters a whole-array expression.
#pragma once

#include <initializer_list>
#include <type_traits>
#include <utility>

#include "fusegrad/language/arrays/entry_points.hpp"

namespace fg::detail {

template <class T, bool Owning>
using LeafOfArray =
    LeafNode<std::remove_const_t<T>, std::conditional_t<Owning, Keeper, KeepsNothing>>;

}  // namespace fg::detail

namespace fg {

/// A view of an array of up to four axes. T is const unless the elements may be written.
/// Assigning to it writes the elements.
template <class T, bool Owning = false>
class Array : public detail::LeafOfArray<T, Owning> {
 public:
  using Leaf = detail::LeafOfArray<T, Owning>;
  static constexpr bool is_writable = !std::is_const_v<T>;

  explicit Array(Leaf viewed) : Leaf(std::move(viewed)) {}
  Array(const Array&) = default;
  ~Array() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it copies elements, which may overlap
  FG_PER_ISA Array& operator=(const Array& source) { return operator= <Array>(source); }

  // Defined with the executor, which itself wraps containers in Arrays.
  template <detail::Elemental E>
  FG_PER_ISA Array& operator=(const E& expression);

  FG_PER_ISA Array& operator+=(const detail::Elemental auto& other) {
    return *this = *this + other;
  }
  FG_PER_ISA Array& operator-=(const detail::Elemental auto& other) {
    return *this = *this - other;
  }
  FG_PER_ISA Array& operator*=(const detail::Elemental auto& other) {
    return *this = *this * other;
  }
  FG_PER_ISA Array& operator/=(const detail::Elemental auto& other) {
    return *this = *this / other;
  }

  /// This array as one that fg::value_and_grad differentiates by. `gradient` has the same shape.
  template <class Container>
  FG_FRONT auto grad_into(Container&& gradient) const;
};

template <class T, bool Owning>
Array<T, Owning> array(const Array<T, Owning>& wrapped) {
  return wrapped;
}

/// Wraps a std::vector, span or array, a Table, or an xtensor container, adaptor or strided view.
/// It keeps a temporary alive, and views anything else.
template <class Container>
  requires(!detail::ArrayExpression<Container> && !detail::DeviceVector<Container>)
FG_FRONT auto array(Container&& data) {
  if constexpr (detail::Contiguous<Container> &&
                (detail::StridedArray<Container> || !requires { data.shape(); })) {
    detail::Keeper keeper;
    auto& kept = detail::keep_alive(std::forward<Container>(data), keeper);
    using T = std::remove_reference_t<decltype(detail::first_element(kept))>;
    using Element = std::remove_const_t<T>;
    static_assert(
        detail::Real<Element>,
        "fg: an array holds float or double, but this one holds something else; convert it first");
    if constexpr (!detail::Real<Element>) {
      return Array<float>({});
    } else if constexpr (detail::outlives_view<Container>) {
      return Array<T>({{}, {detail::layout_of<Element>(kept)}});
    } else {
      return Array<T, true>({{}, {detail::layout_of<Element>(kept), std::move(keeper)}});
    }
  } else {
    static_assert(detail::never<Container>,
                  "fg: an array needs numbers in memory: a vector, span, array, Table, xtensor or "
                  "strided xtensor view. Evaluate a lazy expression first");
    return Array<float>({});
  }
}

/// Gives a flat container a shape, row by row.
template <class Container>
auto array(Container&& data, std::initializer_list<detail::Extent> shape) {
  auto wrapped = fg::array(std::forward<Container>(data));
  wrapped.values.take_shape("array", detail::extents_of(shape));
  return wrapped;
}

template <class T, bool Owning>
template <class Container>
FG_FRONT auto Array<T, Owning>::grad_into(Container&& gradient) const {
  using Element = std::remove_const_t<T>;
  const auto wrapped = fg::array(std::forward<Container>(gradient));
  static_assert(std::is_same_v<typename decltype(wrapped)::value_type, Element>,
                "fg: a gradient has its array's element type, but float met double");
  auto out = detail::writable(wrapped);
  if (out.shape != this->extents()) out.take_shape("grad_into", this->extents());
  using Keep = decltype(this->values.keeper);
  return detail::LeafNode<Element, Keep, decltype(out)>{{}, this->values, std::move(out)};
}

}  // namespace fg
