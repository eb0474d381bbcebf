// A tuple that is an aggregate. Each std::tuple of new types takes a compiler far longer.
#pragma once

#include <cstddef>
#include <utility>

namespace fg::detail {

template <std::size_t Position, class T>
struct TupleElement {
  T value;
};

template <class Positions, class... T>
struct FlatTupleOf;

template <std::size_t... Position, class... T>
struct FlatTupleOf<std::index_sequence<Position...>, T...> : TupleElement<Position, T>... {
  // Returns use(elements...).
  template <class Use>
  constexpr auto apply(Use use) const {
    return use(static_cast<const TupleElement<Position, T>&>(*this).value...);
  }
};

template <class... T>
using FlatTuple = FlatTupleOf<std::index_sequence_for<T...>, T...>;

}  // namespace fg::detail
