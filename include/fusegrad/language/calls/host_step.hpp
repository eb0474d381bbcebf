// A training step that is made of a gradient and an update, as on the processor.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/language/calls/programs.hpp"
#include "fusegrad/language/plain/elements.hpp"

namespace fg::detail {

template <class Means>
double loss_among(const Means& means) {
  double loss = 0;
  int position = 0;
  for_each_part(means, [&]<class Part>(const Part& part) {
    if (position++ == 0) loss = as_array<double>(part).values[0];
  });
  return loss;
}

// Every evaluation starts from a copy of the Rng, and so draws the same noise.
template <class A>
decltype(auto) unadvanced(const A& argument) {
  if constexpr (std::is_same_v<A, Rng>) {
    return Rng(argument);
  } else {
    return argument;
  }
}

// Either all of them step, or none does.
template <class Optimizers, class Models, class Gradients, std::size_t... I>
void step_tied(Optimizers& optimizers, Models& models, const Gradients& gradients,
               std::index_sequence<I...> /*positions*/) {
  if ((std::get<I>(optimizers).accepts(std::get<I>(models), std::get<I>(gradients)) && ...)) {
    (std::get<I>(optimizers).step(std::get<I>(models), std::get<I>(gradients)), ...);
  }
}

template <class Optimizers, class Models>
concept OneOptimizerEach = is_tuple<Optimizers> && is_tuple<Models> &&
                           std::tuple_size<Optimizers>::value == std::tuple_size<Models>::value;

template <class Optimizer, class Model>
concept Steps = requires(Optimizer& optimizer, Model& model, Owned<Model>& gradient) {
  optimizer.step(model, gradient);
};

template <class Optimizer>
concept Reevaluates = requires { typename Bare<Optimizer>::reevaluates; };

// Every evaluation draws the noise of the first, which alone advances the Rng.
template <class Program, class Model, class Optimizer, class... A>
auto step_with_closure(const auto& back_end, Model& model, Optimizer& optimizer, A&... arguments) {
  const std::tuple<decltype(unadvanced(arguments))...> start(unadvanced(arguments)...);
  typename Program::Results first{};
  bool started = false;
  optimizer.step(model, [&](Owned<Model>& gradient) {
    const auto mean = [&](auto&&... given) {
      return back_end.template mean<Program>(gradient, std::as_const(model), given...);
    };
    if (!std::exchange(started, true)) return loss_among(first = mean(arguments...));
    return std::apply([&](const auto&... same) { return loss_among(mean(unadvanced(same)...)); },
                      start);
  });
  return first;
}

template <class Program, class Model, class Optimizer, class... A>
auto step_on_host(const auto& back_end, Model& model, Optimizer& optimizer, A&... arguments) {
  if constexpr (Reevaluates<Optimizer>) {
    return step_with_closure<Program>(back_end, model, optimizer, arguments...);
  } else {
    const Lease<Owned<Model>> gradient;  // on the heap, for big models
    const auto loss =
        back_end.template mean<Program>(*gradient, std::as_const(model), arguments...);
    if constexpr (OneOptimizerEach<Bare<Optimizer>, Bare<Model>>) {
      step_tied(optimizer, model, *gradient,
                std::make_index_sequence<std::tuple_size_v<Bare<Model>>>{});
    } else {
      optimizer.step(model, *gradient);
    }
    return loss;
  }
}

}  // namespace fg::detail
