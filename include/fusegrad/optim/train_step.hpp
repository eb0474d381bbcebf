// One step of training: the loss, its gradient and the update.
#pragma once

#include <tuple>
#include <utility>

#include "fusegrad/expr/calls.hpp"

namespace fg {
namespace detail {

// Either all of them step, or none does.
template <class Optimizers, class Models, class Gradients, std::size_t... I>
void step_each(Optimizers& optimizers, Models& models, const Gradients& gradients,
               std::index_sequence<I...> /*positions*/) {
  if ((std::get<I>(optimizers).accepts(std::get<I>(models), std::get<I>(gradients)) && ...)) {
    (std::get<I>(optimizers).step(std::get<I>(models), std::get<I>(gradients)), ...);
  }
}

template <class Optimizers, class Models>
concept OneOptimizerEach = is_tuple<Optimizers> && is_tuple<Models> &&
                           std::tuple_size<Optimizers>::value == std::tuple_size<Models>::value;

template <class Optimizer, class Model>
concept Steps = !requires { typename Bare<Optimizer>::reevaluates; } &&
                requires(Optimizer& optimizer, Model& model, Owned<Model>& gradient) {
                  optimizer.step(model, gradient);
                };

// Ranks compare their optimizers too.
template <class Policy, class Optimizer>
decltype(auto) for_step_of(const Policy& policy, [[maybe_unused]] const Optimizer& optimizer) {
  if constexpr (Collective<Policy>) {
    return comparing(policy, optimizer);
  } else {
    return policy;
  }
}

// Every evaluation draws the noise of the first, which alone advances the Rng.
template <class Policy, class F, class Model, class Optimizer, class... A>
auto step_with_closure(const Policy& policy, F f, Model& model, Optimizer& optimizer,
                       A&... arguments) {
  const std::tuple<decltype(unadvanced(arguments))...> start(unadvanced(arguments)...);
  decltype(fg::value_and_grad_into(policy, std::declval<Owned<Model>&>(), f, model,
                                   arguments...)) first{};
  bool started = false;
  optimizer.step(model, [&](Owned<Model>& gradient) {
    if (!std::exchange(started, true))
      return loss_among(first = fg::value_and_grad_into(policy, gradient, f, model, arguments...));
    return std::apply(
        [&](const auto&... same) {
          return loss_among(
              fg::value_and_grad_into(policy, gradient, f, model, unadvanced(same)...));
        },
        start);
  });
  return first;
}

}  // namespace detail

inline namespace FG_ISA {

/// Updates `model` with the gradient of the mean of f, and returns that mean. Tied models take one
/// optimizer for all, or tied optimizers, one for each.
template <detail::MeanPolicy Policy, class F, class Model, class Optimizer, class... A>
auto train_step(const Policy& policy, F f, Model&& model, Optimizer&& optimizer, A&&... arguments) {
  detail::check_lasts<Model>();
  if constexpr (detail::is_tuple<Optimizer>) detail::check_lasts<Optimizer>();
  constexpr bool tied = detail::OneOptimizerEach<detail::Bare<Optimizer>, detail::Bare<Model>>;
  constexpr bool reevaluates = requires { typename detail::Bare<Optimizer>::reevaluates; };
  constexpr bool steps = tied || reevaluates || detail::Steps<Optimizer, Model>;
  static_assert(steps,
                "fg: train_step takes the function, the model, its optimizer and then the other "
                "arguments, but what follows the model is no optimizer");
  const auto& where = detail::for_step_of(policy, optimizer);
  if constexpr (reevaluates) {
    return detail::step_with_closure(where, f, model, optimizer, arguments...);
  } else if constexpr (steps) {
    const detail::Lease<detail::Owned<Model>> reused;  // on the heap, for big models
    auto& gradient = *reused;
    const auto loss = fg::value_and_grad_into(where, gradient, f, model, arguments...);
    if constexpr (tied) {
      detail::step_each(optimizer, model, gradient,
                        std::make_index_sequence<std::tuple_size_v<detail::Bare<Model>>>{});
    } else {
      optimizer.step(model, gradient);
    }
    return loss;
  } else {
    return 0.0F;
  }
}

template <detail::Function F, class Model, class Optimizer, class... A>
auto train_step(F f, Model&& model, Optimizer&& optimizer, A&&... arguments) {
  return fg::train_step(detail::Team{}, f, std::forward<Model>(model),
                        std::forward<Optimizer>(optimizer), arguments...);
}

}  // namespace FG_ISA
}  // namespace fg
