// Trains many independent models of one type in one call.
#pragma once

#include <array>
#include <cstddef>
#include <iterator>
#include <type_traits>
#include <vector>

#include "fusegrad/cpu/parallel_for.hpp"
#include "fusegrad/optim/train_step.hpp"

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
std::size_t count_models(const Models& models, Optimizers& optimizers, const A&... arguments) {
  const std::size_t count = std::size(models);
  check_count(Each<Optimizers>{optimizers}, count);
  (check_count(arguments, count), ...);
  return count;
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

inline namespace FG_ISA {

/// One train_step for each model with its optimizer, spread over the threads. It returns the
/// losses, in a std::array if the models are in one. If a step throws, the others are still made.
template <detail::ExecutionPolicy Policy, class F, class Models, class Optimizers, class... A>
auto train_each(const Policy& policy, F f, Models& models, Optimizers& optimizers,
                A&&... arguments) {
  const std::size_t count = detail::count_models(models, optimizers, arguments...);
  const auto step = [&](std::size_t i) {
    return fg::train_step(f, models[i], optimizers[i], detail::item_of(arguments, i)...);
  };
  auto losses = detail::losses_for<decltype(step(0))>(models);
  fg::parallel_for(policy, count, [&](std::size_t i) { losses[i] = step(i); });
  return losses;
}

template <detail::Function F, class Models, class Optimizers, class... A>
auto train_each(F f, Models& models, Optimizers& optimizers, A&&... arguments) {
  return fg::train_each(detail::Team{}, f, models, optimizers, arguments...);
}

}  // namespace FG_ISA
}  // namespace fg
