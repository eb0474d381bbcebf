// Fits a model by least squares.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "fusegrad/toolboxes/optim/options.hpp"
#include "fusegrad/toolboxes/solve/covariance.hpp"
#include "fusegrad/toolboxes/solve/marquardt.hpp"
#include "fusegrad/toolboxes/solve/problem.hpp"

namespace fg {

/// The options, bounds and frozen parts of `least_squares`, and what its last run has learned.
template <class Model>
class LevenbergMarquardt : public toolbox::Constrained<Model> {
 public:
  using Options = LevenbergMarquardtOptions;

  Options options;

  LevenbergMarquardt() = default;
  LevenbergMarquardt(const Options& initial) : options(initial) {}

  /// Of the fitted parameters, in the order of parameters_to_vector.
  FG_PER_ISA BasicTable<double> covariance() const {
    const BasicTable<double> stored = stored_covariance();
    BasicTable<double> ordered = stored;
    const toolbox::Indices order = kit::storage_order<Model>();
    for (std::size_t row = 0; row < order.size(); ++row) {
      for (std::size_t col = 0; col < order.size(); ++col)
        ordered(row, col) = stored(order[row], order[col]);
    }
    return ordered;
  }

  /// A model with each parameter's standard error in its place. It is 0 for one that is frozen or
  /// held by a bound, and infinite for one that the data do not determine.
  FG_PER_ISA kit::Owned<Model> standard_errors() const {
    const BasicTable<double> stored = stored_covariance();
    std::vector<double> deviations;
    for (std::size_t i = 0; i < stored.rows(); ++i) deviations.push_back(std::sqrt(stored(i, i)));
    kit::Owned<Model> errors{};
    kit::write_parameters(deviations, errors);
    return errors;
  }

  template <class Problem>
  FG_PER_ISA friend SolveReport run_solver(LevenbergMarquardt& self, Problem& problem) {
    self.check_options();
    toolbox::Marquardt<Problem> search(problem, self.options, bounds_of(self), problem.start());
    const SolveReport report = search.run(self.on_iteration);
    self.least_damping_ = search.least_damping;
    self.free_ = search.subproblem().free_parameters();
    self.last_ = std::move(search).equations();
    problem.keep();
    return report;
  }

  void list_saved(auto file) {
    using Copy = std::pair<LevenbergMarquardt, toolbox::SavedBounds>;
    const auto members = [](auto own, Copy& copy) {
      own.add("options", copy.first.options);
      own.add("", copy.second);
      own.add("normal_equations", copy.first.last_.sums);
      own.add("fitted", copy.first.free_);
      own.add("least_damping", copy.first.least_damping_);
    };
    file.add_copy(*this, Copy(*this, this->bounds_), members, [](auto own, Copy& copy) {
      copy.first.bounds_ = copy.second.restored(own, kit::parameter_count<Model>);
      copy.first.check_loaded_fit(own);
      return std::move(copy.first);
    });
  }

  // What ranks compare.
  template <class Fingerprint>
  friend void add_state(Fingerprint& fingerprint, const LevenbergMarquardt& self) {
    fingerprint.add(self.options);
    for (const auto& bounds : self.bounds_) fingerprint.add(bounds);
  }

 private:
  void check_options() const {
    toolbox::check_option("LevenbergMarquardt's max_iter", options.max_iter);
    toolbox::check_option("LevenbergMarquardt's tolerance", options.tolerance, 1);
    toolbox::check_option("LevenbergMarquardt's damping", options.damping);
    toolbox::check_option("LevenbergMarquardt's f_scale", options.f_scale);
    if (options.f_scale == 0) kit::fail("LevenbergMarquardt's f_scale must be positive, but is 0");
  }

  void check_loaded_fit(const auto& file) {
    using Equations = decltype(last_);
    last_.size = last_.sums.size() == Equations::length(0) ? 0 : kit::parameter_count<Model>;
    const auto is_foreign = [&](std::size_t i) { return i >= last_.size; };
    if (last_.sums.size() != Equations::length(last_.size) || free_.size() > last_.size ||
        std::any_of(free_.begin(), free_.end(), is_foreign)) {
      file.refuse("has the fit of a model of another size");
    }
  }

  FG_PER_ISA BasicTable<double> stored_covariance() const {
    if (last_.size == 0) kit::fail("there are no standard errors before least_squares has run");
    return toolbox::covariance_of(last_, free_, least_damping_);
  }

  toolbox::GaussNewtonModel last_;
  std::vector<std::size_t> free_;
  double least_damping_ = 0;
};

namespace toolbox {

template <class Policy, class F, class Model, class... A>
class FG_PER_ISA ResidualProblem : public Problem<Model, A...> {
 public:
  ResidualProblem(const Policy& policy, F /*residual*/, Model& model, A&... arguments)
      : Problem<Model, A...>(model, arguments...), policy_(policy) {}

  double cost(kit::Weighting weighting) {
    return this->with_arguments([&](auto&&... given) {
      return kit::least_squares_cost(policy_, weighting, F{}, given...);
    });
  }

  void linearise(kit::NormalEquations& equations, kit::Weighting weighting) {
    this->with_arguments([&](auto&&... given) {
      kit::normal_equations_into(policy_, equations, weighting, F{}, given...);
    });
  }

 private:
  const Policy& policy_;
};

}  // namespace toolbox

/// Moves the model to where half the sum of the squares of all that `residual` returns, over all
/// samples, is least. If it throws, the model is as it was.
template <kit::ExecutionPolicy Policy, kit::Function F, class Model, class Solved, class... A>
FG_PER_ISA SolveReport least_squares(const Policy& policy, [[maybe_unused]] F residual,
                                     Model&& model, LevenbergMarquardt<Solved>& solver,
                                     A&&... arguments) {
  if constexpr (kit::check_solver<Policy, Model, Solved>()) {
    const auto& on = kit::policy_for(policy, solver);
    toolbox::ResidualProblem problem(on, residual, model, arguments...);
    return kit::within_memory("least squares", [&] { return run_solver(solver, problem); });
  } else {
    return {};
  }
}

template <kit::Function F, class Model, class Solved, class... A>
FG_PER_ISA SolveReport least_squares(F residual, Model&& model, LevenbergMarquardt<Solved>& solver,
                                     A&&... arguments) {
  return fg::least_squares(kit::CallingThread{}, residual, std::forward<Model>(model), solver,
                           arguments...);
}

}  // namespace fg
