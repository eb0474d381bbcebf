// What one GPU does for a mean or a step, whether it has the whole batch or a share of it.
#pragma once

#include <array>

#include "fusegrad/backends/cuda/train.hpp"

namespace fg::detail::gpu {

template <class Gradient, class Model>
auto gradient_arrays(const Stream& stream, Gradient& gradient, const Model& model) {
  using State = Owned<OnHost<Model>>;
  constexpr bool alike = WritableResident<Gradient, State>;
  static_assert(alike,
                "fg: the gradient must be a non-const fg::Device of the model's own type, such "
                "as a copy of the model");
  std::array<UntypedArray, census<State>.trained> targets;
  if constexpr (alike) {
    targets = trained_arrays_on(stream, gradient);
    check_own_gradient(targets[0].data, trained_arrays_on(stream, model)[0].data);
  }
  return targets;
}

// A job takes the arguments as its GPU has them. With the whole batch, it is `run`. With a share,
// `means` runs that, and `finish` follows once its targets hold the whole batch's means.
// `visit_parts` tells the optimizer from the function's arguments.
template <class Program, class Gradient, class... A>
struct MeanJob {
  MeanLaunch<Program, Bare<A>...> launch;
  Device<typename Program::Results> result;

  MeanJob(Stream& stream, BatchShare share, Gradient& gradient, A&... arguments)
      : launch(stream),
        result(launch.add(arrays_of(stream, gradient, arguments...).data(), share, arguments...)) {}

  void run() { launch.run(); }
  auto& means() { return launch; }
  void finish() {}

  static void visit_parts(auto /*optimizer*/, auto argument, const Gradient& /*gradient*/,
                          const A&... arguments) {
    (argument(arguments), ...);
  }

 private:
  static auto arrays_of(const Stream& stream, Gradient& gradient, const A&... arguments) {
    if constexpr (Program::gradients > 0) {
      return gradient_arrays(stream, gradient, std::get<0>(std::tie(arguments...)));
    } else {
      return std::array<UntypedArray, 0>{};
    }
  }
};

template <class Program, class Model, class Optimizer, class... A>
struct StepJob : Training<Program, Model, Optimizer, A...> {
  Device<typename Program::Results> result;

  StepJob(Stream& stream, BatchShare share, Model& model, Optimizer& optimizer, A&... arguments)
      : Training<Program, Model, Optimizer, A...>(stream),
        result(this->add(share, model, optimizer, arguments...)) {}

  static void visit_parts(auto optimizer, auto argument, const Model& model, const Optimizer& steps,
                          const A&... arguments) {
    optimizer(steps), argument(model), (argument(arguments), ...);
  }
};

inline BatchShare share_of(std::size_t samples, std::size_t part, std::size_t parts,
                           std::size_t divisor) {
  return {samples * part / parts, samples * (part + 1) / parts, divisor};
}

}  // namespace fg::detail::gpu
