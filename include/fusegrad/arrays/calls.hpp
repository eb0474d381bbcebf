// The calls that run a whole-array expression: assign, eval, value and value_and_grad.
#pragma once

#include <type_traits>
#include <vector>

#include "fusegrad/arrays/evaluation.hpp"
#include "fusegrad/arrays/reductions.hpp"
#include "fusegrad/arrays/walk.hpp"
#include "fusegrad/expr/calls.hpp"

namespace fg {
namespace detail::inline FG_ISA {

// Hands out the arrays of a shelf, one after another.
class Temporaries {
 public:
  explicit Temporaries(Shelf<Arena>& shelf) : shelf_(shelf) {}

  template <class T>
  Layout<T> next(const Extents& shape) {
    shelf_.provide(used_ + 1);
    return Layout<T>::row_major(
        reinterpret_cast<T*>(shelf_[used_++].reserve(shape.size() * sizeof(T))), shape);
  }

 private:
  Shelf<Arena>& shelf_;
  std::size_t used_ = 0;
};

template <class Policy>
class ArrayExecutor {
 public:
  explicit ArrayExecutor(const Policy& policy) : team_(team_of(policy)) {}

  template <class T>
  Layout<T> temporary(const Extents& shape, const char* /*purpose*/) {
    return temporaries_.next<T>(shape);
  }

  template <class Program, class T>
  void run(Pass<T> pass) const {
    using Chosen = UnderPolicy<Policy, Program>;
    constexpr bool fused = std::is_same_v<Chosen, Program>;
    if (!fused) pass.keep_whole();
    Walk<T>(pass, {run_stream<Chosen, T>, Passes<Chosen>::memory.scratch_bytes / cache_line, fused},
            team_)
        .run();
  }

 private:
  Team team_;
  Lease<Shelf<Arena>> shelf_;
  Temporaries temporaries_{*shelf_};
};

template <class Executor, class T, class E>
void assign_with(Executor&& executor, const Layout<T>& out, const E& expression) {
  const auto& root = as_node<T>(expression);
  using Root = Bare<decltype(root)>;
  constexpr bool alike = std::is_same_v<typename Root::value_type, T>;
  static_assert(
      alike,
      "fg: an expression is assigned to an array of its own element type, but float met double");
  if constexpr (alike)
    Evaluation<T, Bare<Executor>, Root::reductions, 0>(executor).assign(out, root);
}

inline void check_one_element(const char* call, const Extents& shape) {
  if (shape.size() == 1) return;
  fail(call, " needs an expression of one element, but this one has shape ", shape.text(),
       "; reduce it with fg::sum or fg::mean");
}

template <class E>
concept SumOrMean = E::how == Reduction::sum || E::how == Reduction::mean;

template <int Gradients>
constexpr void check_has_gradients() {
  static_assert(Gradients > 0,
                "fg: value_and_grad needs an array to differentiate by, but this expression has "
                "none; choose one with fg::array(x).grad_into(gradient)");
}

template <class Executor, class E, class... A>
typename E::value_type differentiate_with(Executor&& executor, const E& expression,
                                          const A&... arguments) {
  constexpr int gradients = (E::gradients + ... + gradients_in<A>);
  check_has_gradients<gradients>();
  check_one_element("value_and_grad", expression.extents());
  if constexpr (SumOrMean<E>) {
    return Evaluation<typename E::value_type, Bare<Executor>, E::reductions - 1, gradients>(
               executor)
        .value_and_grad(expression, arguments...);
  } else {
    return differentiate_with(executor, sum(expression), arguments...);
  }
}

template <class F, int Position, class A>
FG_INLINE decltype(auto) as_argument(const A& argument) {
  static_assert(Position < 64, "fg: a function of whole arrays takes up to 64 arguments");
  if constexpr (requires { argument.leaf(); }) {
    return ArgumentNode<F, Position, Bare<decltype(argument.leaf())>>{{}, &argument.leaf()};
  } else {
    return argument;
  }
}

// It views the arguments.
template <class F, class... A>
FG_INLINE auto expression_of(F& f, const A&... arguments) {
  return [&]<int... Position>(std::integer_sequence<int, Position...>) FG_INLINE_LAMBDA {
    return f(as_argument<F, Position>(arguments)...);
  }(std::make_integer_sequence<int, sizeof...(A)>{});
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

}  // namespace detail::inline FG_ISA

inline namespace FG_ISA {

/// The number that an expression of one element, such as a sum, has.
template <detail::ExecutionPolicy Policy, detail::ArrayExpression E>
typename E::value_type value(const Policy& policy, const E& expression) {
  using T = typename E::value_type;
  detail::check_one_element("value", expression.extents());
  T number = 0;
  detail::assign_with(detail::ArrayExecutor(policy),
                      detail::Layout<T>{&number, expression.extents()}, expression);
  return number;
}

template <detail::ArrayExpression E>
auto value(const E& expression) {
  return fg::value(detail::Team{}, expression);
}

/// The same, and it overwrites the gradient of each array that was chosen with `grad_into`.
template <detail::ExecutionPolicy Policy, detail::ArrayExpression E>
auto value_and_grad(const Policy& policy, const E& expression) {
  return detail::differentiate_with(detail::ArrayExecutor(policy), expression);
}

template <detail::ArrayExpression E>
auto value_and_grad(const E& expression) {
  return fg::value_and_grad(detail::Team{}, expression);
}

// Both also take a function that builds the expression, and then its arguments. That is faster
// where an array is used several times.

template <detail::ExecutionPolicy Policy, detail::Function F, class... A>
  requires detail::TakesArrays<A...>
auto value(const Policy& policy, F f, const A&... arguments) {
  return fg::value(policy, detail::expression_of(f, arguments...));
}

template <detail::Function F, class... A>
  requires detail::TakesArrays<A...>
auto value(F f, const A&... arguments) {
  return fg::value(detail::expression_of(f, arguments...));
}

template <detail::ExecutionPolicy Policy, detail::Function F, class... A>
  requires detail::TakesArrays<A...>
auto value_and_grad(const Policy& policy, F f, const A&... arguments) {
  return detail::differentiate_with(detail::ArrayExecutor(policy),
                                    detail::expression_of(f, arguments...), arguments...);
}

template <detail::Function F, class... A>
  requires detail::TakesArrays<A...>
auto value_and_grad(F f, const A&... arguments) {
  return fg::value_and_grad(detail::Team{}, f, arguments...);
}

/// The elements in a new container: an xt::xarray or xt::xtensor, or by default a std::vector.
template <class Container = void, detail::ExecutionPolicy Policy, detail::ArrayExpression E>
auto eval(const Policy& policy, const E& expression) {
  using T = typename E::value_type;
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

template <class Container = void, detail::ArrayExpression E>
auto eval(const E& expression) {
  return fg::eval<Container>(detail::Team{}, expression);
}

template <class Container = void, detail::ExecutionPolicy Policy, detail::Function F, class... A>
  requires detail::TakesArrays<A...>
auto eval(const Policy& policy, F f, const A&... arguments) {
  return fg::eval<Container>(policy, detail::expression_of(f, arguments...));
}

template <class Container = void, detail::Function F, class... A>
  requires detail::TakesArrays<A...>
auto eval(F f, const A&... arguments) {
  return fg::eval<Container>(detail::expression_of(f, arguments...));
}

}  // namespace FG_ISA
}  // namespace fg
