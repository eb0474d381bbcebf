// Steps of training, for one model or many: the loss, its gradient and the update.
#pragma once

#include <type_traits>
#include <utility>

#include "fusegrad/language/calls/calls.hpp"

namespace fg {

/// Updates `model` with the gradient of the mean of f, and returns that mean. Tied models take one
/// optimizer for all, or tied optimizers, one for each. On a GPU it returns at once.
template <detail::ExecutionPolicy Policy, class F, class Model, class Optimizer, class... A>
FG_PER_ISA auto train_step(const Policy& policy, F /*f*/, Model&& model, Optimizer&& optimizer,
                           A&&... arguments) {
  using Program = decltype(detail::find_step_program<Policy, F, Model, Optimizer, A...>());
  if constexpr (std::is_void_v<Program>) {
    return detail::ResultUnder<Policy, float>{};
  } else {
    return detail::BackEnd<Policy>(policy).template step<Program>(model, optimizer, arguments...);
  }
}

/// One train_step for each model with its optimizer, spread over the threads or in one launch. It
/// returns the losses, in a std::array if the models are in one. If a step throws, the others are
/// still made.
template <detail::ExecutionPolicy Policy, class F, class Models, class Optimizers, class... A>
FG_PER_ISA auto train_each(const Policy& policy, F /*f*/, Models& models, Optimizers& optimizers,
                           A&&... arguments) {
  using BackEnd = detail::BackEnd<Policy>;
  static_assert(!BackEnd::is_collective,
                "fg: train_each does not share its models among ranks or GPUs; give each its own");
  // An Unfused policy only lends its threads.
  using Under = std::conditional_t<BackEnd::fuses, Policy, detail::Team>;
  using Program =
      decltype(detail::find_step_program<Under, F, decltype(models[0]), decltype(optimizers[0]),
                                         decltype(detail::item_of(arguments, 0))...>());
  detail::check_counts(models, optimizers, arguments...);
  if constexpr (std::is_void_v<Program> || BackEnd::is_collective) {
    return detail::losses_for<detail::ResultUnder<Policy, float>>(models);
  } else {
    auto losses =
        detail::losses_for<detail::ResultUnder<Policy, typename Program::Results>>(models);
    BackEnd(policy).template step_each<Program>(losses, models, optimizers, arguments...);
    return losses;
  }
}

template <detail::Function F, class Model, class Optimizer, class... A>
FG_PER_ISA auto train_step(F f, Model&& model, Optimizer&& optimizer, A&&... arguments) {
  return fg::train_step(detail::Team{}, f, std::forward<Model>(model),
                        std::forward<Optimizer>(optimizer), arguments...);
}

template <detail::Function F, class Models, class Optimizers, class... A>
FG_PER_ISA auto train_each(F f, Models& models, Optimizers& optimizers, A&&... arguments) {
  return fg::train_each(detail::Team{}, f, models, optimizers, arguments...);
}

}  // namespace fg
