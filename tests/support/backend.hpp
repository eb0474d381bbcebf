// The calls `run::value`, `run::map` and their kin. They are the library's own, unless the tests
// are built for a GPU or its shim: then they move their arguments there, and fetch their results.
#pragma once

#include <fusegrad/fusegrad.hpp>

#if !defined(TEST_ON_GPU)

namespace run = fg;

#else

namespace run {

inline const fg::Cuda& gpu() {
  static const fg::Cuda device;
  return device;
}

template <class A>
decltype(auto) moved(A& argument) {
  return fg::detail::BackEnd<fg::Cuda>(gpu()).placed(argument);
}

template <fg::detail::Function F, class... A>
auto value(F f, A&&... arguments) {
  return fg::to_host(fg::value(gpu(), f, moved(arguments)...));
}

template <fg::detail::Function F, class Model, class... A>
auto value_and_grad(F f, const Model& model, A&&... arguments) {
  const auto [mean, gradient] =
      fg::value_and_grad(gpu(), f, fg::to_device(gpu(), model), moved(arguments)...);
  return fg::ValueAndGrad<decltype(fg::to_host(mean)), fg::detail::Owned<Model> >{
      fg::to_host(mean), fg::to_host(gradient)};
}

template <fg::detail::Function F, class Out, class... A>
void map(F f, const Out& out, A&&... arguments) {
  const auto written = moved(out);
  fg::map(gpu(), f, written, moved(arguments)...);
  const auto table = fg::to_host(gpu(), written);
  const fg::detail::Source& to = source_of(out);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    auto* first =
        to.sample<typename Out::value_type>(row / to.length) + row % to.length * to.row_stride;
    for (int i = 0; i < Out::width; ++i) first[i * to.column_stride] = table(row, i);
  }
}

// As a batch of one, where the result is one real value.
template <fg::detail::Function F, class... A>
auto eval(F f, A&&... arguments) {
  // Asking fg::eval for its type would compile the processor's kernels as well.
  using Traced =
      fg::detail::Trace<fg::detail::FunctionUnder<fg::Cuda, F>, fg::detail::Canonical<A>...>;
  using Result =
      typename fg::detail::ReplacedParts<typename Traced::Result, fg::detail::PlainResult>::type;
  if constexpr (requires {
                  requires fg::detail::Operand<Result> &&
                               fg::detail::Real<typename Result::value_type>;
                }) {
    Result result;
    run::map(f, fg::rows<Result::width>(result.data(), 1), arguments...);
    return result;
  } else {
    return fg::eval(f, arguments...);
  }
}

template <fg::detail::Function F, class Model, class Optimizer, class... A>
auto train_step(F f, Model&& model, Optimizer&& optimizer, A&&... arguments) {
  auto net = fg::to_device(gpu(), model);
  auto steps = fg::to_device(gpu(), optimizer);
  const auto loss = fg::to_host(fg::train_step(gpu(), f, net, steps, moved(arguments)...));
  model = fg::to_host(net);
  optimizer = fg::to_host(steps);
  return loss;
}

template <class... A>
auto value_and_grad(const fg::Threads& /*pool*/, A&&... arguments) {
  return run::value_and_grad(arguments...);
}

template <class... A>
void map(const fg::Threads& /*pool*/, A&&... arguments) {
  run::map(arguments...);
}

template <class... A>
auto train_step(const fg::Threads& /*pool*/, A&&... arguments) {
  return run::train_step(arguments...);
}

}  // namespace run

#endif

// For calls that would take the shim minutes.
#if defined(FG_CUDA_SHIM)
namespace run_long = fg;
#else
namespace run_long = run;
#endif
