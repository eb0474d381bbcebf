// The calls that run a whole-array expression: assign, eval, value and value_and_grad.
#pragma once

#include <type_traits>
#include <vector>

#include "fusegrad/language/arrays/executor.hpp"

namespace fg {
namespace detail {

template <class... A>
concept IsArraySource = TakesArrays<A...> && !(ExecutionPolicy<A> || ...);

// A function is copied, as in every other call.
template <class First>
using HeldSource = std::conditional_t<Elemental<First>, const Bare<First>&, std::decay_t<First>>;

template <class Policy>
auto arrays_under(const Policy& policy) {
  static_assert(!BackEnd<Policy>::is_collective,
                "fg: ranks and several GPUs do not share whole arrays. Call this without the "
                "fg::Mpi, or on one GPU");
  return typename BackEnd<Policy>::Arrays(policy);
}

// A vector takes the elements row by row; an xtensor container takes the shape too.
template <class Container, class E>
Container container_for(const E& expression) {
  if constexpr (StridedArray<Container>) {
    typename Container::shape_type shape{};
    const std::vector<std::size_t> extents = expression.shape();
    if constexpr (requires { shape.resize(1); }) shape.resize(extents.size());
    if (shape.size() != extents.size()) {
      fail("an expression of shape ", expression.extents().text(), " does not fit a container of ",
           shape.size(), " axes");
    }
    std::copy(extents.begin(), extents.end(), shape.begin());
    return Container::from_shape(shape);
  } else {
    return Container(expression.size());
  }
}

}  // namespace detail

// The source of each is an expression, or a function that builds one and then its arguments. That
// is faster where an array is used several times.

/// Writes an expression, or a number, into an existing array, to whose shape it must broadcast.
template <detail::ExecutionPolicy Policy, class Out, class First, class... A>
  requires detail::Elemental<First> || detail::TakesArrays<A...>
FG_PER_ISA void assign(const Policy& policy, Out&& out, First&& first, const A&... arguments) {
  detail::HeldSource<First> source = std::forward<First>(first);
  detail::arrays_under(policy).assign(std::forward<Out>(out),
                                      detail::expression_of(source, arguments...));
}

/// The number that an expression of one element, such as a sum, has.
template <detail::ExecutionPolicy Policy, class First, class... A>
  requires detail::TakesArrays<First, A...>
FG_PER_ISA auto value(const Policy& policy, First&& first, const A&... arguments) {
  detail::HeldSource<First> source = std::forward<First>(first);
  return detail::arrays_under(policy).value(detail::expression_of(source, arguments...));
}

/// The same, and it overwrites the gradient of each array that was chosen with `grad_into`.
template <detail::ExecutionPolicy Policy, class First, class... A>
  requires detail::TakesArrays<First, A...>
FG_PER_ISA auto value_and_grad(const Policy& policy, First&& first, const A&... arguments) {
  detail::HeldSource<First> source = std::forward<First>(first);
  return detail::arrays_under(policy).value_and_grad(detail::expression_of(source, arguments...),
                                                     arguments...);
}

/// The elements in a new container: an xt::xarray or xt::xtensor, or by default a std::vector.
template <class Container = void, detail::ThreadPolicy Policy, class First, class... A>
  requires detail::TakesArrays<First, A...>
FG_PER_ISA auto eval(const Policy& policy, First&& first, const A&... arguments) {
  detail::HeldSource<First> source = std::forward<First>(first);
  const auto& expression = detail::expression_of(source, arguments...);
  using T = typename detail::Bare<decltype(expression)>::value_type;
  using Result = std::conditional_t<std::is_void_v<Container>, std::vector<T>, Container>;
  auto result =
      detail::within_memory("an array", [&] { return detail::container_for<Result>(expression); });
  auto out =
      detail::Layout<typename Result::value_type>::row_major(result.data(), expression.extents());
  if constexpr (detail::StridedArray<Result>)
    out = detail::layout_of<typename Result::value_type>(result);
  detail::assign_with(detail::ArrayExecutor(policy), out, expression);
  return result;
}

// Without a policy, each runs on the calling thread.

template <class Out, class... A>
  requires(!detail::ExecutionPolicy<Out>)
FG_PER_ISA void assign(Out&& out, A&&... source) {
  fg::assign(detail::Team{}, std::forward<Out>(out), source...);
}

template <class... A>
  requires detail::IsArraySource<A...>
FG_PER_ISA auto value(A&&... source) {
  return fg::value(detail::Team{}, source...);
}

template <class... A>
  requires detail::IsArraySource<A...>
FG_PER_ISA auto value_and_grad(A&&... source) {
  return fg::value_and_grad(detail::Team{}, source...);
}

template <class Container = void, class... A>
  requires detail::IsArraySource<A...>
FG_PER_ISA auto eval(A&&... source) {
  return fg::eval<Container>(detail::Team{}, source...);
}

}  // namespace fg
