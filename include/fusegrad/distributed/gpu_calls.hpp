// value, value_and_grad and train_step for the policies that share a batch among GPUs. Each call is
// made on every GPU, and the policy's Sharing adds up their shares.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/cuda/calls.hpp"
#include "fusegrad/cuda/train.hpp"

namespace fg {
namespace detail::inline FG_ISA::gpu {

// Each such policy has one, with `run<Shared, F>(policy, arguments...)` and `zeros_like`.
template <class Policy>
struct Sharing;

inline BatchShare share_of(std::size_t samples, std::size_t part, std::size_t parts,
                           std::size_t divisor) {
  return {samples * part / parts, samples * (part + 1) / parts, divisor};
}

// These take the arguments as one GPU has them. `means` is a MeanLaunch that has yet to run, and
// `finish` follows once its targets hold the whole batch's means. `visit_parts` tells the optimizer
// from the function's arguments.

template <class F, class... A>
struct SharedValue {
  static constexpr bool is_valid = check_mean<F, NothingToDifferentiate, A...>();

  struct Call {
    MeanLaunch<F, NothingToDifferentiate, Bare<A>...> launch;
    Device<typename decltype(launch)::Means> result;

    Call(Stream& stream, BatchShare share, A&... arguments)
        : launch(stream), result(launch.add(nullptr, {}, share, arguments...)) {}
    auto& means() { return launch; }
    void finish() {}
  };

  static void visit_parts(auto /*optimizer*/, auto argument, const A&... arguments) {
    (argument(arguments), ...);
  }
};

template <class F, class Gradient, class Model, class... A>
struct SharedGradient {
  using State = Owned<OnHost<Model>>;
  static constexpr bool is_valid = check_mean<F, State, Model, A...>();

  struct Call {
    MeanLaunch<F, State, Bare<Model>, Bare<A>...> launch;
    Device<typename decltype(launch)::Means> result;

    Call(Stream& stream, BatchShare share, Gradient& gradient, Model& model, A&... arguments)
        : launch(stream),
          result(launch.add(gradient_arrays(stream, gradient, model).data(), {}, share, model,
                            arguments...)) {}
    auto& means() { return launch; }
    void finish() {}
  };

  static void visit_parts(auto /*optimizer*/, auto argument, const Gradient& /*gradient*/,
                          const Model& model, const A&... arguments) {
    argument(model), (argument(arguments), ...);
  }
};

template <class F, class Model, class Optimizer, class... A>
struct SharedStep {
  using Step = Training<F, Model, Optimizer, A...>;
  static constexpr bool is_valid = decltype(Step::check())::value;

  struct Call {
    typename Step::Launch launch;
    Device<typename Bare<decltype(launch.means())>::Means> result;

    Call(Stream& stream, BatchShare share, Model& model, Optimizer& optimizer, A&... arguments)
        : launch(stream), result(Step::add(launch, share, model, optimizer, arguments...)) {}
    auto& means() { return launch.means(); }
    void finish() { launch.finish(); }
  };

  static void visit_parts(auto optimizer, auto argument, const Model& model, const Optimizer& steps,
                          const A&... arguments) {
    optimizer(steps), argument(model), (argument(arguments), ...);
  }
};

}  // namespace detail::inline FG_ISA::gpu

inline namespace FG_ISA {

template <detail::SharesAmongGpus Policy, class F, class... A>
auto value(const Policy& policy, F /*f*/, A&&... arguments) {
  return detail::gpu::Sharing<Policy>::template run<detail::gpu::SharedValue, F>(policy,
                                                                                 arguments...);
}

template <detail::SharesAmongGpus Policy, class Gradient, class F, class Model, class... A>
auto value_and_grad_into(const Policy& policy, Gradient&& gradient, F /*f*/, const Model& model,
                         A&&... arguments) {
  return detail::gpu::Sharing<Policy>::template run<detail::gpu::SharedGradient, F>(
      policy, gradient, model, arguments...);
}

template <detail::SharesAmongGpus Policy, class F, class Model, class... A>
auto value_and_grad(const Policy& policy, F f, const Model& model, A&&... arguments) {
  auto gradient = detail::gpu::Sharing<Policy>::zeros_like(policy, model);
  auto means = fg::value_and_grad_into(policy, gradient, f, model, arguments...);
  return ValueAndGrad<decltype(means), decltype(gradient)>{std::move(means), std::move(gradient)};
}

template <detail::SharesAmongGpus Policy, class F, class Model, class Optimizer, class... A>
auto train_step(const Policy& policy, F /*f*/, Model&& model, Optimizer&& optimizer,
                A&&... arguments) {
  if constexpr (detail::is_tuple<Model>) detail::check_lasts<Model>();
  if constexpr (detail::is_tuple<Optimizer>) detail::check_lasts<Optimizer>();
  return detail::gpu::Sharing<Policy>::template run<detail::gpu::SharedStep, F>(
      policy, model, optimizer, arguments...);
}

}  // namespace FG_ISA
}  // namespace fg
