// value, value_and_grad and map on a GPU. None of them waits: results stay there until they are
// read.
#pragma once

#include <array>
#include <type_traits>

#include "fusegrad/cuda/launch.hpp"
#include "fusegrad/cuda/views.hpp"
#include "fusegrad/inspect/check_gradient.hpp"

namespace fg::detail::inline FG_ISA::gpu {

template <class Gradient, class Model>
auto gradient_arrays(const Stream& stream, Gradient& gradient, const Model& model) {
  using State = Owned<OnHost<Model>>;
  constexpr bool alike = WritableResident<Gradient, State>;
  static_assert(alike,
                "fg: the gradient must be a non-const fg::Device of the model's own type, such "
                "as a copy of the model");
  std::array<GradientArray, census<State>.trained> targets;
  if constexpr (alike) {
    const auto arrays = trained_arrays_on(stream, gradient);
    check_own_gradient(arrays[0].data, trained_arrays_on(stream, model)[0].data);
    for (std::size_t i = 0; i < arrays.size(); ++i) targets[i] = {arrays[i]};
  }
  return targets;
}

// Data and models are copied to the GPU, and other arguments travel with the call.
template <class A>
decltype(auto) copied_if_needed(const Cuda& gpu, A&& argument) {
  if constexpr (View<Bare<A>> || is_host_model<Bare<A>>()) {
    return fg::to_device(gpu, argument);
  } else {
    return std::forward<A>(argument);
  }
}

}  // namespace fg::detail::inline FG_ISA::gpu

namespace fg::inline FG_ISA {

template <class F, class... A>
  requires(!detail::TakesArrays<F, A...>)
auto value(const Cuda& gpu, F /*f*/, A&&... arguments) {
  using Nothing = detail::NothingToDifferentiate;
  if constexpr (detail::gpu::check_mean<F, Nothing, A...>()) {
    detail::gpu::MeanLaunch<F, Nothing, detail::Bare<A>...> launch(stream_of(gpu));
    auto means = launch.add(nullptr, {}, detail::gpu::whole_batch(arguments...), arguments...);
    launch.run();
    return means;
  } else {
    return Device<float>{};
  }
}

template <class Gradient, class F, class Model, class... A>
auto value_and_grad_into(const Cuda& gpu, Gradient&& gradient, F /*f*/, const Model& model,
                         A&&... arguments) {
  using State = detail::Owned<detail::OnHost<Model>>;
  if constexpr (detail::gpu::check_mean<F, State, Model, A...>()) {
    detail::Stream& stream = stream_of(gpu);
    const auto targets = detail::gpu::gradient_arrays(stream, gradient, model);
    detail::gpu::MeanLaunch<F, State, Model, detail::Bare<A>...> launch(stream);
    auto means =
        launch.add(targets.data(), {}, detail::gpu::whole_batch(arguments...), model, arguments...);
    launch.run();
    return means;
  } else {
    return Device<float>{};
  }
}

template <class F, class Model, class... A>
  requires(!detail::TakesArrays<Model, A...>)
auto value_and_grad(const Cuda& gpu, F f, const Model& model, A&&... arguments) {
  auto gradient = detail::zeros_on<detail::Owned<detail::OnHost<Model>>>(stream_of(gpu));
  auto means = fg::value_and_grad_into(gpu, gradient, f, model, arguments...);
  return ValueAndGrad<decltype(means), decltype(gradient)>{std::move(means), std::move(gradient)};
}

/// The model and the arguments are on the host, which takes the finite differences.
template <class F, class Model, class... A>
GradientCheck check_gradient(const Cuda& gpu, F f, const Model& model, const A&... arguments) {
  const auto differentiate = [&](auto& gradient) {
    const auto result =
        fg::value_and_grad(gpu, f, fg::to_device(gpu, model),
                           detail::gpu::copied_if_needed(gpu, detail::unadvanced(arguments))...);
    fg::to_host_into(gradient, result.gradient);
    return fg::to_host(result.value);
  };
  return detail::compare_gradient(detail::Team{}, differentiate, f, model, arguments...);
}

template <class F, class Out, class... A>
void map(const Cuda& gpu, F /*f*/, const Out& out, A&&... arguments) {
  using namespace detail;
  if constexpr (!gpu::all_resident<false, A..., Out>) {
  } else if constexpr (can_map<F, OnHost<Out>, gpu::Seen<A>...>()) {
    using Program = MapProgram<Trace<F, gpu::Seen<A>...>, typename OnHost<Out>::value_type>;
    if constexpr (gpu::can_lower<Program>) {
      check_output(addresses_of(out), gpu::as_on_host(arguments)...);
      gpu::TileLaunch<Program, Bare<A>..., Out> launch(stream_of(gpu));
      launch.add(gpu::whole_batch(arguments..., out), arguments..., out);
      launch.run();
    }
  }
}

template <class F, class... A>
  requires(!detail::TakesArrays<F, A...>)
auto eval(const Cuda& /*gpu*/, F /*f*/, A&&... /*arguments*/) {
  static_assert(detail::never<F>,
                "fg: eval runs one sample, which is work for the host, but got an fg::Cuda. Call "
                "fg::map(gpu, ...), or fetch the model with fg::to_host(model)");
  return Vec<1>{};
}

}  // namespace fg::inline FG_ISA
