// What a back end implements. Each call is written once, on top of this.
#pragma once

#include <concepts>
#include <type_traits>

#include "fusegrad/base/foreign.hpp"
#include "fusegrad/language/calls/programs.hpp"

namespace fg::detail {

// A type becomes an execution policy by a specialisation, which is made from it and has
//
//   on_gpu, is_collective, fuses       whether it runs on GPUs; on several ranks or GPUs; fused
//   OnHost<A>, Result<T>               an argument's type on the host; a result's type here
//   Form<Program>                      that program, or a variant of it for the passes
//   Arrays                             what runs whole-array expressions, as ArrayExecutor does
//   takes<Differentiates, A...>()      whether the arguments live where it needs them
//   steps<Model, Optimizer>()          whether that optimizer can update that model here
//   Gradient<Model>, make_room(g)      the type of a gradient here; readies an empty one
//   mean<Program>(gradient, a...)      runs a MeanProgram, and returns its Results
//   step<Program>(model, optimizer, a...)    the same, and updates the model
//
// and, unless it is collective,
//
//   step_each<Program>(losses, models, optimizers, a...)
//   map<Program>(outs, a...)           with a tuple of single views
//   evaluate<Program>(a...)            on the processor only
//
// A back end on processors also has `run_on<Program>(targets, a...)`, for any other program, and
// if it is collective, what rank_kit.hpp calls.
//
// `takes` and `steps` report a misuse themselves. The fronts check all else.
template <class Policy>
struct FG_PER_ISA BackEnd {};

template <class Policy, class B = BackEnd<Bare<Policy>>>
concept ExecutionPolicy = requires(const Policy& policy) {
  typename B::Arrays;
  typename B::template OnHost<float>;
  typename B::template Result<float>;
  typename B::template Gradient<float>;
  typename std::bool_constant<(B::on_gpu && B::is_collective && B::fuses)>;
  { B::template takes<false>() } -> std::convertible_to<bool>;
  B(policy);
};

template <class F>
concept Function = !ExecutionPolicy<F> && !SelfApplying<F> && !XtensorExpression<F>;

// Whole arrays have fronts of their own.
template <class... A>
concept TakesArrays = (SelfApplying<A> || ...);

// What a function sees of an argument.
template <class Policy, class A>
using SeenUnder = Canonical<typename BackEnd<Policy>::template OnHost<A>>;

// What is traced for a function. For a GPU, nvcc traces it, and then the host compiler does.
template <class Policy, class F>
using FunctionUnder = std::conditional_t<BackEnd<Policy>::on_gpu, InGraphOrder<F>, F>;

template <class Policy, class T>
using ResultUnder = typename BackEnd<Policy>::template Result<T>;

template <class Policy, class Program>
using ProgramUnder = typename BackEnd<Policy>::template Form<Program>;

}  // namespace fg::detail
