// Runs L-BFGS to its end.
#pragma once

#include <utility>
#include <vector>

#include "fusegrad/toolboxes/solve/lbfgs.hpp"
#include "fusegrad/toolboxes/solve/minimizer.hpp"
#include "fusegrad/toolboxes/solve/problem.hpp"

namespace fg {
namespace toolbox {

template <class Policy, class F, class Model, class... A>
class LossProblem : public Problem<Model, A...> {
 public:
  LossProblem(const Policy& policy, F /*loss*/, Model& model, A&... arguments)
      : Problem<Model, A...>(model, arguments...), policy_(policy) {}

  FG_PER_ISA double evaluate(Vector& slopes) {
    const double loss = this->with_arguments([&](auto&&... given) {
      return kit::loss_of(fg::value_and_grad_into(policy_, gradient_[0], F{}, given...));
    });
    kit::read_parameters(gradient_[0], slopes);
    return loss;
  }

 private:
  const Policy& policy_;
  std::vector<kit::Owned<Model>> gradient_{1};  // on the heap, for big models
};

}  // namespace toolbox

/// Moves the model to where the mean of `loss` is least. If it throws, the model is as it was.
template <kit::ExecutionPolicy Policy, kit::Function F, class Model, class Solved, class... A>
FG_PER_ISA SolveReport minimize(const Policy& policy, [[maybe_unused]] F loss, Model&& model,
                                const LBFGS<Solved>& solver, A&&... arguments) {
  if constexpr (kit::check_solver<Policy, Model, Solved>()) {
    toolbox::check_lbfgs_options(solver.options);
    const auto& on = kit::policy_for(policy, solver);
    return kit::within_memory("L-BFGS", [&] {
      toolbox::LossProblem problem(on, loss, model, arguments...);
      const SolveReport report =
          toolbox::Minimizer(problem, solver.options, bounds_of(solver), solver.on_iteration).run();
      problem.keep();
      return report;
    });
  } else {
    return {};
  }
}

template <kit::Function F, class Model, class Solved, class... A>
FG_PER_ISA SolveReport minimize(F loss, Model&& model, const LBFGS<Solved>& solver,
                                A&&... arguments) {
  return fg::minimize(kit::CallingThread{}, loss, std::forward<Model>(model), solver, arguments...);
}

}  // namespace fg
