// The calls that run a function: value, value_and_grad, map and eval.
#pragma once

#include <type_traits>

#include "fusegrad/language/calls/bfloat16.hpp"

namespace fg {

/// The mean of a function over a batch, and its gradient. If the function returns extra outputs
/// after its loss, `value` has the mean of each.
template <class T, class Model>
struct ValueAndGrad {
  T value;
  Model gradient;
};

namespace detail {

// One on a GPU is taken by every policy, to be refused in a few words.
template <class Out>
concept OutputView = View<Out> || is_records<Out> || is_tuple<Out> || LivesOnDevice<Out>;

}  // namespace detail

/// The mean of f over the batch.
template <detail::ExecutionPolicy Policy, detail::Function F, class... A>
  requires(!detail::TakesArrays<A...>)
FG_PER_ISA auto value(const Policy& policy, F /*f*/, A&&... arguments) {
  using Program = detail::ValueProgram<Policy, F, A...>;
  if constexpr (std::is_void_v<Program>) {
    return detail::ResultUnder<Policy, float>{};
  } else {
    detail::NothingToDifferentiate nothing;
    return detail::BackEnd<Policy>(policy).template mean<Program>(nothing, arguments...);
  }
}

/// Returns the mean of f, and overwrites the parameters of `gradient` with its gradient by `model`.
template <detail::ExecutionPolicy Policy, class Gradient, class F, class Model, class... A>
FG_PER_ISA auto value_and_grad_into(const Policy& policy, Gradient&& gradient, F /*f*/,
                                    const Model& model, A&&... arguments) {
  using Program = detail::GradientProgram<Policy, F, Model, A...>;
  if constexpr (std::is_void_v<Program>) {
    return detail::ResultUnder<Policy, float>{};
  } else {
    return detail::BackEnd<Policy>(policy).template mean<Program>(gradient, model, arguments...);
  }
}

/// The mean of f over the batch, and its gradient by `model`, as an object of the same type.
template <detail::ExecutionPolicy Policy, detail::Function F, class Model, class... A>
  requires(!detail::TakesArrays<Model, A...>)
FG_PER_ISA auto value_and_grad(const Policy& policy, F f, const Model& model, A&&... arguments) {
  using BackEnd = detail::BackEnd<Policy>;
  using Gradient =
      typename BackEnd::template Gradient<detail::Owned<typename BackEnd::template OnHost<Model>>>;
  using T =
      decltype(fg::value_and_grad_into(policy, std::declval<Gradient&>(), f, model, arguments...));
  ValueAndGrad<T, Gradient> result{};
  BackEnd(policy).make_room(result.gradient);
  result.value = fg::value_and_grad_into(policy, result.gradient, f, model, arguments...);
  return result;
}

/// Writes each sample's result to its row of `out`, or its trajectory to its sequence. The parts
/// of a result go to a tuple of views, or to the members of structs.
template <detail::ExecutionPolicy Policy, class F, detail::OutputView Out, class... A>
FG_PER_ISA void map(const Policy& policy, F /*f*/, const Out& out, A&&... arguments) {
  using BackEnd = detail::BackEnd<Policy>;
  static_assert(!BackEnd::is_collective,
                "fg: map does not share a batch among ranks or GPUs. Call it "
                "on each rank without the fg::Mpi, or on one GPU: fg::map(gpus[0], ...)");
  if constexpr (!BackEnd::is_collective) {
    using Program = decltype(detail::find_map_program<Policy, F, detail::Bare<A>...>(
        static_cast<detail::SingleViews<Out>*>(nullptr)));
    if constexpr (!std::is_void_v<Program>)
      BackEnd(policy).template map<Program>(detail::single_views(out), arguments...);
  }
}

/// One sample's result: a Vec, a Mat, a Table for a trajectory, or a tuple of them. One sample has
/// nothing to share out, so it runs on the calling thread.
template <detail::ExecutionPolicy Policy, detail::Function F, class... A>
  requires(!detail::TakesArrays<A...>)
FG_PER_ISA auto eval(const Policy& policy, F /*f*/, A&&... arguments) {
  using Program = decltype(detail::find_eval_program<Policy, F, detail::Canonical<A>...>());
  if constexpr (std::is_void_v<Program>) {
    return Vec<1>{};
  } else {
    return detail::BackEnd<Policy>(policy).template evaluate<Program>(arguments...);
  }
}

// Without a policy, each runs on the calling thread.

template <detail::Function F, class... A>
  requires(!detail::TakesArrays<A...>)
FG_PER_ISA auto value(F f, A&&... arguments) {
  return fg::value(detail::Team{}, f, arguments...);
}

template <detail::Function Gradient, class F, class Model, class... A>
FG_PER_ISA auto value_and_grad_into(Gradient&& gradient, F f, const Model& model,
                                    A&&... arguments) {
  return fg::value_and_grad_into(detail::Team{}, gradient, f, model, arguments...);
}

template <detail::Function F, class Model, class... A>
  requires(!detail::TakesArrays<Model, A...>)
FG_PER_ISA auto value_and_grad(F f, const Model& model, A&&... arguments) {
  return fg::value_and_grad(detail::Team{}, f, model, arguments...);
}

template <detail::Function F, detail::OutputView Out, class... A>
FG_PER_ISA void map(F f, const Out& out, A&&... arguments) {
  fg::map(detail::Team{}, f, out, arguments...);
}

template <detail::Function F, class... A>
  requires(!detail::TakesArrays<A...>)
FG_PER_ISA auto eval(F f, A&&... arguments) {
  return fg::eval(detail::Team{}, f, arguments...);
}

}  // namespace fg
