// A model's parameters as one vector.
#pragma once

#include <cstddef>
#include <limits>
#include <type_traits>
#include <vector>

#include "fusegrad/language/trace/operands.hpp"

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

// Users see the parameters row by row, and kernels as they are stored. This calls
// visit(the position for users, the position for kernels) for each.
template <class Model, class Visit>
void for_each_position(Visit visit) {
  int first = 0;
  for_each_trained(probe<Owned<Model>>, [&]<class L>(const L& /*array*/) {
    for (int i = 0; i < L::width; ++i) visit(first + i, first + shape_of<L>.stored_at(i));
    first += L::width;
  });
}

inline void check_flat_size(std::size_t size, std::size_t count) {
  if (size != count) fail("the model has ", count, " parameters, but the vector has ", size);
}

}  // namespace detail

// A solver's vector has doubles in the order of storage, as kernels see the parameters.
namespace kit {

using detail::Owned;
using detail::parameter_count;

/// The machine epsilon of the coarsest type among the parameters.
template <class Model>
inline constexpr double parameter_epsilon = std::numeric_limits<
    std::conditional_t<detail::trains_only<Model>(0.0), double, float>>::epsilon();

template <class Model>
void read_parameters(const Model& model, std::vector<double>& flat) {
  flat.clear();
  detail::for_each_trained(model, [&](const auto& array) {
    flat.insert(flat.end(), array.data(), array.data() + array.size());
  });
}

/// Rounds each to its parameter's type.
template <class Model>
void write_parameters(const std::vector<double>& flat, Model&& model) {
  detail::check_lasts<Model>();
  detail::check_flat_size(flat.size(), parameter_count<Model>);
  const double* next = flat.data();
  detail::for_each_trained(model, [&]<class L>(L& array) {
    for (auto& element : array.values) element = static_cast<typename L::value_type>(*next++);
  });
}

/// For each element of parameters_to_vector, its position in read_parameters.
template <class Model>
std::vector<std::size_t> storage_order() {
  std::vector<std::size_t> order(parameter_count<Model>);
  detail::for_each_position<Model>([&](int seen, int kept) { order[seen] = kept; });
  return order;
}

}  // namespace kit

/// All the parameters, in the order of their declaration, with matrices row by row.
template <class Model>
auto parameters_to_vector(const Model& model) {
  Vec<detail::parameter_count<Model>, detail::FlatElement<Model>> flat;
  static_assert(sizeof flat <= detail::largest_by_value,
                "fg: parameters_to_vector returns a Vec on the stack, but this model is larger "
                "than 1 MiB; visit it with fg::for_each_parameter");
  auto* next = flat.data();
  detail::for_each_trained(model, [&]<class L>(const L& array) {
    for (int i = 0; i < L::width; ++i) *next++ = array.values[detail::shape_of<L>.stored_at(i)];
  });
  return flat;
}

/// The reverse, from any container of numbers.
template <class Numbers, class Model>
void vector_to_parameters(const Numbers& flat, Model&& model) {
  detail::check_lasts<Model>();
  detail::check_flat_size(static_cast<std::size_t>(flat.size()), detail::parameter_count<Model>);
  auto next = flat.begin();
  detail::for_each_trained(model, [&]<class L>(L& array) {
    for (int i = 0; i < L::width; ++i)
      array.values[detail::shape_of<L>.stored_at(i)] = static_cast<typename L::value_type>(*next++);
  });
}

}  // namespace fg
