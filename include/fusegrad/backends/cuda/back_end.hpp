// The back end for one GPU, and what those for several share with it. No call waits: results stay
// on the GPU until they are read.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "fusegrad/backends/cuda/jobs.hpp"
#include "fusegrad/language/calls/each.hpp"

namespace fg::detail {

namespace gpu {

class ThrustArrays;

template <class A>
using AsItIs = A;

// Self has `run<Job, Program>(arguments...)`. OnOne gives an argument's type on one of its GPUs.
template <class Self, template <class> class OnOne = AsItIs>
struct OnGpus {
  static constexpr bool on_gpu = true, is_collective = true, fuses = true;

  template <class A>
  using OnHost = detail::OnHost<OnOne<A>>;
  template <class T>
  using Result = Device<T>;
  template <class Model>
  using Gradient = Device<Model>;
  template <class Program>
  using Form = Program;
  using Arrays = ThrustArrays;

  template <bool Differentiates, class... A>
  static constexpr bool takes() {
    return decltype(check_residence<Differentiates, Bare<OnOne<A>>...>())::value;
  }

  // A model on the host is refused by `takes`.
  template <class Model, class Optimizer>
  static constexpr bool steps() {
    constexpr bool fit = all_fit(std::type_identity<Pairs<OnOne<Model>, OnOne<Optimizer>>>{}) ||
                         !Resident<OnOne<Model>>;
    static_assert(
        fit,
        "fg: this call runs on a GPU, and needs a non-const model and its optimizer there, "
        "but got another. Move it once: auto adam = fg::to_device(gpu, fg::Adam<Model>(...)). "
        "L-BFGS runs on the host only");
    return fit;
  }

  template <class Program, class... A>
  auto mean(A&... arguments) const {
    return static_cast<const Self&>(*this).template run<MeanJob, Program>(arguments...);
  }

  template <class Program, class... A>
  auto step(A&... arguments) const {
    return static_cast<const Self&>(*this).template run<StepJob, Program>(arguments...);
  }

 private:
  friend Self;
  OnGpus() = default;
};

}  // namespace gpu

template <std::derived_from<Cuda> Policy>
struct BackEnd<Policy> : gpu::OnGpus<BackEnd<Policy>> {
  static constexpr bool is_collective = false;

  const Cuda& device;

  explicit BackEnd(const Cuda& policy) : device(policy) {}

  template <class Model>
  void make_room(Device<Model>& gradient) const {
    gradient = zeros_on<Model>(stream_of(device));
  }

  // Data and models are copied to the GPU, and other arguments travel with the call.
  template <class A>
  decltype(auto) placed(A&& argument) const {
    if constexpr (View<Bare<A>> || gpu::is_host_model<Bare<A>>()) {
      return fg::to_device(device, argument);
    } else {
      return std::forward<A>(argument);
    }
  }

  template <template <class...> class Job, class Program, class... A>
  auto run(A&... arguments) const {
    Job<Program, A...> job(stream_of(device), gpu::whole_batch(arguments...), arguments...);
    job.run();
    return std::move(job.result);
  }

  // The models share the three launches.
  template <class Program, class... A>
  void step_each(auto& losses, auto& models, auto& optimizers, A&... arguments) const {
    gpu::Training<Program, std::remove_reference_t<decltype(models[0])>,
                  std::remove_reference_t<decltype(optimizers[0])>,
                  std::remove_reference_t<decltype(item_of(arguments, 0))>...>
        all(stream_of(device));
    for (std::size_t i = 0; i < losses.size(); ++i) {
      losses[i] = all.add(gpu::whole_batch(item_of(arguments, i)...), models[i], optimizers[i],
                          item_of(arguments, i)...);
    }
    all.run();
  }

  template <class Program, class... Out, class... A>
  void map(const std::tuple<Out...>& outs, A&... arguments) const {
    map_each<Program>(outs, std::index_sequence_for<Out...>{}, arguments...);
  }

 private:
  template <class Program, class... Out, std::size_t... I, class... A>
  void map_each(const std::tuple<Out...>& outs, std::index_sequence<I...> /*positions*/,
                A&... arguments) const {
    if (batch_size<true>(gpu::as_on_host(arguments)..., gpu::as_on_host(std::get<I>(outs))...) == 0)
      return;
    const auto check = [&](const auto& out) { check_output(out, gpu::as_on_host(arguments)...); };
    (check(addresses_of(std::get<I>(outs))), ...);
    gpu::TileLaunch<Program, Bare<A>..., Bare<Out>...> launch(stream_of(device));
    launch.add(gpu::whole_batch(arguments..., std::get<I>(outs)...), arguments...,
               std::get<I>(outs)...);
    launch.run();
  }
};

}  // namespace fg::detail
