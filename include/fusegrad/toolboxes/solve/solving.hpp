// What least_squares and minimize share: a model that is moved about, and put back after an error.
#pragma once

#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/base/flat.hpp"
#include "fusegrad/language/calls/bfloat16.hpp"
#include "fusegrad/language/calls/host_step.hpp"
#include "fusegrad/toolboxes/solve/curvature.hpp"

namespace fg::detail {

template <class Model, class... A>
class Solving {
 public:
  using Vector = Flat<std::conditional_t<true, double, Model>>;
  static constexpr double epsilon =
      std::numeric_limits<std::conditional_t<trains_only<Model>(0.0), double, float>>::epsilon();

  explicit Solving(Model& model, A&... arguments)
      : model_(model), arguments_(arguments...), unadvanced_(unadvanced(arguments)...) {
    start_.read(model);
  }
  ~Solving() {
    if (!keeps_) start_.write(model_);
  }
  Solving(const Solving&) = delete;
  Solving& operator=(const Solving&) = delete;

  const Vector& start() const { return start_; }
  void keep() { keeps_ = true; }

  void move_to(Vector& x) {
    x.write(model_);
    x.read(model_);
  }

 protected:
  // Every evaluation draws the noise of the first, which alone advances the Rng.
  template <class Use>
  auto with_arguments(Use use) {
    if (!std::exchange(started_, true))
      return std::apply([&](auto&... given) { return use(std::as_const(model_), given...); },
                        arguments_);
    return std::apply(
        [&](const auto&... same) { return use(std::as_const(model_), unadvanced(same)...); },
        unadvanced_);
  }

 private:
  Model& model_;
  std::tuple<A&...> arguments_;
  std::tuple<decltype(unadvanced(std::declval<A&>()))...> unadvanced_;
  Vector start_;
  bool started_ = false;
  bool keeps_ = false;
};

// Model is as it is passed: a reference, or a temporary.
template <class Model, class Solved>
constexpr bool check_solved() {
  check_lasts<Model>();
  constexpr bool fits = std::is_same_v<Owned<Model>, Owned<Solved>> && !FixedEigen<Model> &&
                        !std::is_const_v<std::remove_reference_t<Model>>;
  static_assert(fits,
                "fg: a solver needs a non-const model or Vec of its own Model type on the host, "
                "but got another");
  if constexpr (fits) return check_differentiable<Bare<Model>>();
  return false;
}

// Ranks compare their solvers too.
template <class Policy, class Solver>
decltype(auto) comparing_solver(const Policy& policy, const Solver& solver) {
  if constexpr (requires { comparing(policy, solver); }) {
    return comparing(policy, solver);
  } else {
    return policy;
  }
}

}  // namespace fg::detail
