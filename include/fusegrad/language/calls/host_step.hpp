// A training step that is made of a gradient and an update, as on the processor.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/backends/cpu/cpu.hpp"
#include "fusegrad/language/calls/programs.hpp"
#include "fusegrad/language/plain/elements.hpp"

namespace fg::detail {

// An Rng's copy, which draws what it would.
template <class A>
decltype(auto) unadvanced(const A& argument) {
  if constexpr (std::is_same_v<A, Rng>) {
    return Rng(argument);
  } else {
    return argument;
  }
}

}  // namespace fg::detail

namespace fg::kit {

/// The loss in the result of a call, which may have further outputs.
template <class Means>
double loss_of(const Means& means) {
  double loss = 0;
  int position = 0;
  detail::for_each_part(means, [&]<class Part>(const Part& part) {
    if (position++ == 0) loss = detail::as_array<double>(part).values[0];
  });
  return loss;
}

/// Refers to the arguments of a function that is evaluated many times. Every evaluation draws the
/// noise of the first, which alone advances the Rng.
template <class... A>
class SameNoise {
 public:
  explicit SameNoise(A&... arguments)
      : arguments_(arguments...), unadvanced_(detail::unadvanced(arguments)...) {}

  /// Returns use(arguments...).
  template <class Use>
  auto apply(Use use) {
    if (!std::exchange(started_, true)) return std::apply(use, arguments_);
    return std::apply([&](const auto&... same) { return use(detail::unadvanced(same)...); },
                      unadvanced_);
  }

 private:
  std::tuple<A&...> arguments_;
  std::tuple<decltype(detail::unadvanced(std::declval<A&>()))...> unadvanced_;
  bool started_ = false;
};

}  // namespace fg::kit

namespace fg::detail {

// Either all of them step, or none does.
template <class Optimizers, class Models, class Gradients, std::size_t... I>
FG_PER_ISA void step_tied(Optimizers& optimizers, Models& models, const Gradients& gradients,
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

template <class Program, class Model, class Optimizer, class... A>
FG_PER_ISA auto step_with_closure(const auto& back_end, Model& model, Optimizer& optimizer,
                                  A&... arguments) {
  kit::SameNoise<A...> same(arguments...);
  typename Program::Results first{};
  bool started = false;
  optimizer.step(model, [&](Owned<Model>& gradient) {
    const auto means = same.apply([&](auto&&... given) {
      return back_end.template mean<Program>(gradient, std::as_const(model), given...);
    });
    if (!std::exchange(started, true)) first = means;
    return kit::loss_of(means);
  });
  return first;
}

template <class Program, class Model, class Optimizer, class... A>
FG_PER_ISA auto step_on_host(const auto& back_end, Model& model, Optimizer& optimizer,
                             A&... arguments) {
  if constexpr (Reevaluates<Optimizer>) {
    return step_with_closure<Program>(back_end, model, optimizer, arguments...);
  } else {
    const Lease<Owned<Model>> gradient;  // on the heap, for big models
    const auto loss =
        back_end.template mean<Program>(*gradient, std::as_const(model), arguments...);
#if defined(__cpp_exceptions)
    try {
#endif
      if constexpr (OneOptimizerEach<Bare<Optimizer>, Bare<Model>>) {
        step_tied(optimizer, model, *gradient,
                  std::make_index_sequence<std::tuple_size_v<Bare<Model>>>{});
      } else {
        optimizer.step(model, *gradient);
      }
#if defined(__cpp_exceptions)
    } catch ([[maybe_unused]] const Error& error) {
      // What a call has written may have been its input, so that call cannot be repeated.
      if constexpr (!Bare<decltype(back_end)>::is_collective && Program::Written::count == 0)
        back_end.template blame_sample<Program>(error, adopted(std::as_const(model)),
                                                adopted(arguments)...);
      throw;
    }
#endif
    return loss;
  }
}

}  // namespace fg::detail
