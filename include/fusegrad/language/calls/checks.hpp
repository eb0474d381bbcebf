// Finds the program of a call, and reports each misuse once.
#pragma once

#include <type_traits>

#include "fusegrad/language/calls/back_end.hpp"
#include "fusegrad/language/calls/shared_backward.hpp"
#include "fusegrad/language/functions/trajectory.hpp"

namespace fg::detail {

template <class First, class... Rest>
constexpr bool is_loss_and_outputs(PartList<First, Rest...> /*parts*/) {
  return requires { requires(Operand<First> && ... && Operand<Rest>) && width_of<First> == 1; };
}

template <class T, class Split>
constexpr bool can_write_beside_means() {
  constexpr bool has_loss = Split::count_averaged() > 0;
  if constexpr (!has_loss)
    static_assert(
        already_reported<T>,
        "fg: with fg::into, the function must return a tuple of its loss and then a value "
        "for each view, but it returns something else");
  constexpr int averaged = [] {
    int count = 0;
    const typename Split::Averaged means{};
    for_each_part(means, [&](const auto& /*part*/) { ++count; });
    return count;
  }();
  if constexpr (has_loss) return Split::Written::template fit<T, averaged>();
  return false;
}

constexpr bool is_loss_and_outputs(PartList<> /*parts*/) {
  return true;  // Only fg::into leaves none, and has its own message.
}

template <class F, class... A>
constexpr bool gives_one_number() {
  constexpr int intos = (0 + ... + int{is_into<A>});
  if constexpr (can_trace<F, A...>) {
    using T = Trace<F, A...>;
    using Split = SplitResult<typename T::Result, typename T::LastArgument>;
    constexpr bool in_order = intos == int{is_into<typename T::LastArgument>};
    static_assert(in_order, "fg: fg::into must be a call's last argument, but another follows it");
    constexpr bool one = !in_order || is_loss_and_outputs(PartsOf<typename Split::Averaged>{});
    if constexpr (!one)
      static_assert(already_reported<F>,
                    "fg: the function must return width 1, or a tuple of values that starts with "
                    "it, but returns more. Reduce it with fg::sum, fg::mean or a loss; fg::map and "
                    "fg::eval take any width");
    if constexpr (in_order && one && intos > 0) return can_write_beside_means<T, Split>();
    return in_order && one;
  }
  return false;
}

template <class Model>
constexpr bool is_differentiable() {
  constexpr bool shared = !Argument<Canonical<Model>>::batched && !Opaque<Bare<Model>>;
  if constexpr (shared) {
    if (census<Owned<Model>>.trained > 0) return true;
  }
  return false;
}

// A model that holds what it must not has been refused already.
template <class Model>
constexpr bool check_differentiable() {
  constexpr bool differentiable = is_differentiable<Model>();
  static_assert(
      differentiable || !is_argument<Canonical<Model>>(),
      "fg: the first argument after the function is differentiated, so it must be a model "
      "with parameters or a Vec, but this one is neither. Put the model first");
  return differentiable;
}

inline void check_own_gradient(const void* gradient, const void* model) {
  if (gradient != model) return;
  fail(
      "value_and_grad_into would overwrite the model or an argument; give the gradient its own "
      "object");
}

// Each of the rest gives a program, or void after a misuse.
template <class Policy, class Program>
auto if_sound() {
  if constexpr (can_lower<ProgramUnder<Policy, Program>, BackEnd<Policy>::on_gpu>) {
    if constexpr (can_go_back<Program>()) return ProgramUnder<Policy, Program>{};
  }
}

template <class Policy, class F, class Model, class... A>
auto find_mean_program() {
  constexpr bool differentiates = !std::is_same_v<Model, NothingToDifferentiate>;
  if constexpr (BackEnd<Policy>::template takes<differentiates, A...>()) {
    if constexpr (check_differentiable<std::conditional_t<differentiates, Model, Vec<1>>>()) {
      if constexpr (gives_one_number<F, SeenUnder<Policy, A>...>())
        return if_sound<Policy, MeanProgram<Trace<F, SeenUnder<Policy, A>...>, Model>>();
    }
  }
}

template <class Policy, class F, class... A>
using ValueProgram = decltype(find_mean_program<Policy, FunctionUnder<Policy, F>,
                                                NothingToDifferentiate, Bare<A>...>());

template <class Policy, class F, class Model, class... A>
using GradientProgram =
    decltype(find_mean_program<Policy, FunctionUnder<Policy, F>,
                               Owned<typename BackEnd<Policy>::template OnHost<Model>>, Bare<Model>,
                               Bare<A>...>());

template <class Policy, class F, class... A, class... Out>
auto find_map_program(const std::tuple<Out...>* /*views*/) {
  if constexpr (BackEnd<Policy>::template takes<false, A..., Out...>()) {
    using Views = std::tuple<typename BackEnd<Policy>::template OnHost<Out>...>;
    using Own = FunctionUnder<Policy, F>;
    if constexpr ((is_argument<typename BackEnd<Policy>::template OnHost<Out>>() && ...)) {
      if constexpr (can_trace<Own, SeenUnder<Policy, A>...>) {
        using T = Trace<Own, SeenUnder<Policy, A>...>;
        if constexpr (Outputs<Views>::template fit<T, 0>())
          return if_sound<Policy, MapProgram<T, Views>>();
      }
    }
  }
}

template <class Policy, class F, class... A>
auto find_eval_program() {
  constexpr bool collective = BackEnd<Policy>::is_collective, on_gpu = BackEnd<Policy>::on_gpu;
  static_assert(!collective,
                "fg: eval does not share its work among ranks or GPUs. Call it without the fg::Mpi "
                "or fg::Gpus, and fetch a model from GPUs with fg::to_host(model)");
  static_assert(!on_gpu || collective,
                "fg: eval runs one sample, which is work for the host, but got an fg::Cuda. Call "
                "fg::map(gpu, ...), or fetch the model with fg::to_host(model)");
  if constexpr (!collective && !on_gpu) {
    constexpr bool batched = (Argument<A>::batched || ...);
    static_assert(!batched,
                  "fg: eval runs one sample, but was given a batch; use fg::map, or pass a Vec");
    if constexpr (!batched && can_trace<F, A...>)
      return if_sound<Policy, EvalProgram<Trace<F, A...>>>();
  }
}

// Model and Optimizer are as they are passed: references, or temporaries.
template <class Policy, class F, class Model, class Optimizer, class... A>
auto find_step_program() {
  // A temporary on a GPU may be a part, which shares its memory.
  if constexpr (!BackEnd<Policy>::on_gpu || is_tuple<Model>) check_lasts<Model>();
  if constexpr (is_tuple<Optimizer>) check_lasts<Optimizer>();
  if constexpr (BackEnd<Policy>::template steps<std::remove_reference_t<Model>,
                                                std::remove_reference_t<Optimizer>>())
    return GradientProgram<Policy, F, Model, A...>();
}

}  // namespace fg::detail
