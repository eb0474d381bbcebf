// The arguments of a call that trains many models.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "fusegrad/base/random.hpp"
#include "fusegrad/base/values.hpp"

namespace fg {

namespace detail {

template <class Container>
struct Each {
  Container& items;
};

template <class A>
inline constexpr bool is_each = false;
template <class Container>
inline constexpr bool is_each<Each<Container>> = true;

template <class A>
decltype(auto) item_of(A& argument, std::size_t member) {
  static_assert(
      !std::is_same_v<Bare<A>, Rng>,
      "fg: each model needs an Rng of its own, but one came for all; pass fg::each(rngs)");
  if constexpr (is_each<Bare<A>>) {
    return argument.items[member];
  } else {
    return argument;
  }
}

template <class A>
void check_count(const A& argument, std::size_t models) {
  if constexpr (is_each<A>) {
    const std::size_t count = std::size(argument.items);
    if (count != models)
      fail("train_each has ", models, " models, but ", count, " of their optimizers or arguments");
  }
}

template <class Models, class Optimizers, class... A>
void check_counts(const Models& models, Optimizers& optimizers, const A&... arguments) {
  const std::size_t count = std::size(models);
  check_count(Each<Optimizers>{optimizers}, count);
  (check_count(arguments, count), ...);
}

template <class Loss, class Model, std::size_t Count>
std::array<Loss, Count> losses_for(const std::array<Model, Count>& /*models*/) {
  return {};
}

template <class Loss, class Models>
std::vector<Loss> losses_for(const Models& models) {
  return std::vector<Loss>(std::size(models));
}

}  // namespace detail

/// Marks an argument of train_each as a container with an item for each model.
template <class Container>
detail::Each<std::remove_reference_t<Container>> each(Container&& items) {
  return {items};
}

}  // namespace fg
