// Runs L-BFGS to its end.
#pragma once

#include <type_traits>
#include <vector>

#include "fusegrad/language/calls/calls.hpp"
#include "fusegrad/toolboxes/solve/lbfgs.hpp"
#include "fusegrad/toolboxes/solve/minimizer.hpp"
#include "fusegrad/toolboxes/solve/solving.hpp"

namespace fg {
namespace detail {

template <class Policy, class Program, class Model, class... A>
class LossProblem : public Solving<Model, A...> {
 public:
  LossProblem(const Policy& policy, Model& model, A&... arguments)
      : Solving<Model, A...>(model, arguments...), policy_(policy) {}

  double evaluate(auto& slopes) {
    const double loss = this->with_arguments([&](auto&&... given) {
      return loss_among(BackEnd<Policy>(policy_).template mean<Program>(gradient_[0], given...));
    });
    slopes.read(gradient_[0]);
    return loss;
  }

 private:
  const Policy& policy_;
  std::vector<Owned<Model>> gradient_{1};  // on the heap, for big models
};

}  // namespace detail

/// Moves the model to where the mean of `loss` is least. If it throws, the model is as it was.
template <detail::ExecutionPolicy Policy, detail::Function F, class Model, class Solved, class... A>
SolveReport minimize(const Policy& policy, [[maybe_unused]] F loss, Model&& model,
                     const LBFGS<Solved>& solver, A&&... arguments) {
  using namespace detail;
  static_assert(!BackEnd<Policy>::on_gpu,
                "fg: minimize runs on the processor, on threads or on ranks, but got a GPU; fetch "
                "the model and the data with fg::to_host");
  if constexpr (is_bfloat16<Policy> && !BackEnd<Policy>::on_gpu) {
    return minimize(in_floats(policy), loss, std::forward<Model>(model), solver, arguments...);
  } else if constexpr (!BackEnd<Policy>::on_gpu && check_solved<Model, Solved>()) {
    using Program = GradientProgram<Policy, F, Model, A...>;
    if constexpr (!std::is_void_v<Program>) {
      check_lbfgs_options(solver.options);
      const auto& own = comparing_solver(policy, solver);
      return within_memory("L-BFGS", [&] {
        LossProblem<Policy, Program, std::remove_reference_t<Model>, std::remove_reference_t<A>...>
        problem(own, model, arguments...);
        const SolveReport report =
            Minimizer(problem, solver.options, limits_of(solver), solver.on_iteration).run();
        problem.keep();
        return report;
      });
    }
  }
  return {};
}

template <detail::Function F, class Model, class Solved, class... A>
SolveReport minimize(F loss, Model&& model, const LBFGS<Solved>& solver, A&&... arguments) {
  return fg::minimize(detail::Team{}, loss, std::forward<Model>(model), solver, arguments...);
}

}  // namespace fg
