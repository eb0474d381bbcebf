// A model's parameters as one vector.
#pragma once

#include <cstddef>
#include <type_traits>

#include "fusegrad/base/leaves.hpp"

namespace fg {
namespace detail {

template <class Model>
inline constexpr int parameter_count = [] {
  int count = 0;
  for_each_trained(probe<Owned<Model>>, [&]<class L>(const L& /*array*/) { count += L::width; });
  return count;
}();

template <class Model>
constexpr bool trains_only(auto number) {
  bool only = true;
  for_each_trained(probe<Owned<Model>>, [&]<class L>(const L& /*array*/) {
    only = only && std::is_same_v<typename L::value_type, decltype(number)>;
  });
  return only;
}

template <class Model>
using FlatElement = std::conditional_t<trains_only<Model>(float{}), float, double>;

// Where an array stores the element that is number i when it is read row by row.
template <class Array>
constexpr int stored_at(int i) {
  if constexpr (requires { requires Array::order == Order::column_major; }) {
    return i % Array::cols() * Array::rows() + i / Array::cols();
  } else {
    return i;
  }
}

// Users see the parameters row by row, and kernels as they are stored. This calls
// visit(the position for users, the position for kernels) for each.
template <class Model, class Visit>
void for_each_position(Visit visit) {
  int first = 0;
  for_each_trained(probe<Owned<Model>>, [&]<class L>(const L& /*array*/) {
    for (int i = 0; i < L::width; ++i) visit(first + i, first + stored_at<L>(i));
    first += L::width;
  });
}

}  // namespace detail

/// All the parameters, in the order of their declaration, with matrices row by row.
template <class Model>
auto parameters_to_vector(const Model& model) {
  Vec<detail::parameter_count<Model>, detail::FlatElement<Model>> flat;
  static_assert(sizeof flat <= detail::largest_by_value,
                "fg: parameters_to_vector returns a Vec on the stack, but this model is larger "
                "than 1 MiB; visit it with fg::for_each_parameter");
  auto* next = flat.data();
  detail::for_each_trained(model, [&]<class L>(const L& array) {
    for (int i = 0; i < L::width; ++i) *next++ = array.values[detail::stored_at<L>(i)];
  });
  return flat;
}

/// The reverse, from any container of numbers.
template <class Numbers, class Model>
void vector_to_parameters(const Numbers& flat, Model&& model) {
  detail::check_lasts<Model>();
  constexpr int count = detail::parameter_count<Model>;
  if (static_cast<std::size_t>(flat.size()) != count)
    detail::fail("the model has ", count, " parameters, but the vector has ", flat.size());
  auto next = flat.begin();
  detail::for_each_trained(model, [&]<class L>(L& array) {
    for (int i = 0; i < L::width; ++i)
      array.values[detail::stored_at<L>(i)] = static_cast<typename L::value_type>(*next++);
  });
}

}  // namespace fg
