// The calls that run a function: value, value_and_grad, map and eval.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "fusegrad/core/foreign.hpp"
#include "fusegrad/core/overlap.hpp"
#include "fusegrad/expr/programs.hpp"
#include "fusegrad/expr/trajectory.hpp"

namespace fg {

/// The mean of a function over a batch, and its gradient. If the function returns extra outputs
/// after its loss, `value` has the mean of each.
template <class T, class Model>
struct ValueAndGrad {
  T value;
  Model gradient;
};

namespace detail::inline FG_ISA {

template <class F>
concept AnyPolicy = MeanPolicy<Bare<F>> || requires { typename Bare<F>::device_policy; };

template <class F>
concept Function = !AnyPolicy<F> && !SelfApplying<F> && !XtensorExpression<F>;

// One on a GPU is taken too, to be refused in a few words.
template <class Out>
concept OutputView = View<Out> || LivesOnDevice<Out>;

// Whole arrays have calls of their own.
template <class... A>
concept TakesArrays = (SelfApplying<A> || ...);

template <class First, class... Rest>
constexpr bool is_loss_and_outputs(PartList<First, Rest...> /*parts*/) {
  return requires { requires(Operand<First> && ... && Operand<Rest>) && width_of<First> == 1; };
}

template <class F, class... A>
constexpr bool gives_one_number() {
  if constexpr (can_trace<F, A...>) {
    constexpr bool one = is_loss_and_outputs(PartsOf<typename Trace<F, A...>::Result>{});
    static_assert(one,
                  "fg: the function must return width 1, or a tuple of values that starts with "
                  "it, but returns more. Reduce it with fg::sum, fg::mean or a loss; fg::map and "
                  "fg::eval take any width");
    return one;
  }
  return false;
}

template <class Model>
constexpr bool is_differentiable() {
  constexpr bool shared = !Argument<Canonical<Model>>::batched && !std::is_same_v<Bare<Model>, Rng>;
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

template <class Result, int N, class T>
constexpr bool can_write(const Rows<N, T>* /*out*/) {
  static_assert(Real<T>,
                "fg: map writes to rows of float or double, but these are const or integers");
  static_assert(Operand<Result>,
                "fg: map writes one value to rows; join parts with fg::concat, and write a "
                "trajectory to an fg::series");
  if constexpr (Real<T> && Operand<Result>) {
    return check_width<N, width_of<Result>>();
  } else {
    return false;
  }
}

template <class Result, int N, class T>
constexpr bool can_write(const Series<N, T>* /*out*/) {
  constexpr bool fits = std::is_same_v<Result, Trajectory<N, T>>;
  static_assert(fits,
                "fg: map writes an fg::trajectory(steps, ...) to a writable series of its width "
                "and element type, but this result or this series is something else");
  return fits;
}

template <class F, class Out, class... A>
constexpr bool can_map() {
  if constexpr (is_argument<Out>()) {
    if constexpr (can_trace<F, A...>)
      return can_write<typename Trace<F, A...>::Result>(static_cast<const Out*>(nullptr));
  }
  return false;
}

template <class Out, class... A>
void check_output(const Out& out, const A&... arguments) {
  if constexpr (is_rows<Out>) {
    (check_overlap(out, arguments), ...);
  } else {
    check_apart(out, arguments...);
  }
}

template <class Part>
Target target_for(Part& part) {
  static_assert(Number<Part> || PlainArray<Part> || ModelArray<Part>,
                "fg: a call returns plain values, but this struct can only hold traced ones; "
                "return a std::tuple, or make its members' types template parameters");
  if constexpr (Number<Part>) {
    return {reinterpret_cast<std::byte*>(&part), sizeof part};
  } else if constexpr (!Traced<Part>) {
    return {reinterpret_cast<std::byte*>(part.data()), sizeof part.values};
  } else {
    return {};
  }
}

template <class Part>
using MeanOfPart =
    std::conditional_t<width_of<Part> == 1 && !Matrix<Part>, ValueType<Part>,
                       PlainShaped<width_of<Part>, shape_of<Part>.rows, ValueType<Part>>>;

// Gradient is NothingToDifferentiate for the value alone.
template <class F, class Policy, class Gradient, class... A>
auto run_mean(const Policy& policy, Gradient& gradient, A&... arguments) {
  if constexpr (gives_one_number<F, Canonical<A>...>()) {
    using T = Trace<F, Canonical<A>...>;
    using Program = MeanProgram<T, Owned<Gradient>>;
    typename ReplacedParts<typename T::Result, MeanOfPart>::type means{};
    std::array<Target, Program::spaces.targets> targets;
    int part = 0;
    for_each_part(means,
                  [&](auto& mean) { targets[Program::target_of(part++)] = target_for(mean); });
    std::size_t next = 1;
    for_each_target(gradient, [&](auto& leaf, auto trained) {
      if constexpr (trained) targets[next] = target_for(leaf);
      ++next;
    });
    if constexpr (Collective<Policy>) {
      run_on_ranks(policy, std::type_identity<Program>{}, targets, arguments...);
    } else {
      run_program<Program>(policy, targets, arguments...);
    }
    return means;
  } else {
    return 0.0F;
  }
}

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

template <class Model>
const void* address_of(const Model& model) {
  if constexpr (is_tuple<Model>) {
    return address_of(std::get<0>(model));
  } else {
    return &model;
  }
}

template <class Part>
auto plain_result() {
  if constexpr (Recording<Part>) {
    return BasicTable<Stored<typename Part::recorded_scalar>>{};
  } else {
    return PlainShaped<width_of<Part>, shape_of<Part>.rows, Stored<ScalarOf<Part>>>{};
  }
}

template <class Part>
using PlainResult = decltype(plain_result<Part>());

template <class T>
GrowingTable growing(BasicTable<T>& table) {
  return {&table, [](void* out, std::size_t rows, std::size_t cols) -> void* {
            return (*static_cast<BasicTable<T>*>(out) = BasicTable<T>(rows, cols)).data();
          }};
}

template <class T, class Policy, class... A>
auto run_eval(const Policy& policy, A&... arguments) {
  using Program = EvalProgram<T>;
  typename ReplacedParts<typename T::Result, PlainResult>::type result{};
  std::array<Target, Program::spaces.targets> targets;
  std::array<GrowingTable, Program::spaces.targets> tables;
  std::size_t next = 0;
  for_each_part(result, [&]<class Part>(Part& part) {
    if constexpr (is_table<Part>) {
      targets[next].data = reinterpret_cast<std::byte*>(&(tables[next] = growing(part)));
    } else {
      targets[next] = target_for(part);
    }
    ++next;
  });
  run_program<Program>(policy, targets, arguments...);
  return result;
}

}  // namespace detail::inline FG_ISA

inline namespace FG_ISA {

/// The mean of f over the batch.
template <detail::MeanPolicy Policy, detail::Function F, class... A>
  requires(!detail::TakesArrays<A...>)
auto value(const Policy& policy, F /*f*/, A&&... arguments) {
  detail::NothingToDifferentiate nothing;
  return detail::run_mean<F>(policy, nothing, arguments...);
}

template <detail::Function F, class... A>
  requires(!detail::TakesArrays<A...>)
auto value(F /*f*/, A&&... arguments) {
  detail::NothingToDifferentiate nothing;
  return detail::run_mean<F>(detail::Team{}, nothing, arguments...);
}

/// Returns the mean of f, and overwrites the parameters of `gradient` with its gradient by `model`.
template <detail::MeanPolicy Policy, class Gradient, class F, class Model, class... A>
auto value_and_grad_into(const Policy& policy, Gradient&& gradient, F /*f*/, const Model& model,
                         A&&... arguments) {
  constexpr bool differentiable = detail::check_differentiable<Model>();
  constexpr bool alike = std::is_same_v<detail::Owned<Gradient>, detail::Owned<Model>> &&
                         !std::is_const_v<std::remove_reference_t<Gradient>>;
  static_assert(alike, "fg: the gradient must be a non-const object of the model's own type");
  if constexpr (differentiable && alike) {
    detail::check_own_gradient(detail::address_of(gradient), detail::address_of(model));
    if constexpr (!(detail::Argument<detail::Canonical<A>>::batched || ...)) {
      // One sample's gradient is written while the arguments are still read.
      (detail::check_own_gradient(detail::address_of(gradient), detail::address_of(arguments)),
       ...);
    }
    return detail::run_mean<F>(policy, gradient, model, arguments...);
  } else {
    return 0.0F;
  }
}

template <detail::Function Gradient, class F, class Model, class... A>
auto value_and_grad_into(Gradient&& gradient, F f, const Model& model, A&&... arguments) {
  return fg::value_and_grad_into(detail::Team{}, gradient, f, model, arguments...);
}

/// The mean of f over the batch, and its gradient by `model`, as an object of the same type.
template <detail::MeanPolicy Policy, detail::Function F, class Model, class... A>
  requires(!detail::TakesArrays<Model, A...>)
auto value_and_grad(const Policy& policy, F f, const Model& model, A&&... arguments) {
  using Gradient = detail::Owned<Model>;
  static_assert(sizeof(Gradient) <= detail::largest_by_value,
                "fg: value_and_grad returns the gradient on the stack, but this model is larger "
                "than 1 MiB. Keep a gradient on the heap, and call fg::value_and_grad_into");
  using T =
      decltype(fg::value_and_grad_into(policy, std::declval<Gradient&>(), f, model, arguments...));
  ValueAndGrad<T, Gradient> result{};
  result.value = fg::value_and_grad_into(policy, result.gradient, f, model, arguments...);
  return result;
}

template <detail::Function F, class Model, class... A>
  requires(!detail::TakesArrays<Model, A...>)
auto value_and_grad(F f, const Model& model, A&&... arguments) {
  return fg::value_and_grad(detail::Team{}, f, model, arguments...);
}

/// Writes each sample's result to its row of `out`, or its trajectory to its sequence.
template <detail::ExecutionPolicy Policy, class F, detail::OutputView Out, class... A>
void map(const Policy& policy, F /*f*/, const Out& out, A&&... arguments) {
  if constexpr (detail::can_map<F, Out, detail::Canonical<A>...>()) {
    using Trace = detail::Trace<F, detail::Canonical<A>...>;
    detail::check_output(out, arguments...);
    detail::run_program<detail::MapProgram<Trace, typename Out::value_type>>(policy, {},
                                                                             arguments..., out);
  }
}

template <detail::Function F, detail::OutputView Out, class... A>
void map(F f, const Out& out, A&&... arguments) {
  fg::map(detail::Team{}, f, out, arguments...);
}

template <class Policy, class... A>
  requires detail::Collective<Policy> || detail::SharesAmongGpus<Policy>
void map(const Policy& /*policy*/, const A&... /*arguments*/) {
  static_assert(detail::never<Policy>,
                "fg: map does not share a batch among ranks or GPUs. Call it "
                "on each rank without the fg::Mpi, or on one GPU: fg::map(gpus[0], ...)");
}

/// One sample's result: a Vec, a Mat, a Table for a trajectory, or a tuple of them. One sample has
/// nothing to share out, so it runs on the calling thread.
template <detail::ExecutionPolicy Policy, detail::Function F, class... A>
  requires(!detail::TakesArrays<A...>)
auto eval(const Policy& policy, F /*f*/, A&&... arguments) {
  constexpr bool batched = (detail::Argument<detail::Canonical<A>>::batched || ...);
  static_assert(!batched,
                "fg: eval runs one sample, but was given a batch; use fg::map, or pass a Vec");
  if constexpr (!batched && detail::can_trace<F, detail::Canonical<A>...>) {
    return detail::run_eval<detail::Trace<F, detail::Canonical<A>...>>(policy, arguments...);
  } else {
    return Vec<1>{};
  }
}

template <detail::Function F, class... A>
  requires(!detail::TakesArrays<A...>)
auto eval(F f, A&&... arguments) {
  return fg::eval(detail::Team{}, f, arguments...);
}

template <class Policy, class... A>
  requires detail::Collective<Policy> || detail::SharesAmongGpus<Policy>
auto eval(const Policy& /*policy*/, const A&... /*arguments*/) {
  static_assert(detail::never<Policy>,
                "fg: eval does not share its work among ranks or GPUs. Call it without the fg::Mpi "
                "or fg::Gpus, and fetch a model from GPUs with fg::to_host(model)");
  return Vec<1>{};
}

}  // namespace FG_ISA
}  // namespace fg
