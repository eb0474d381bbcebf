// Fits a model by least squares.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/language/calls/calls.hpp"
#include "fusegrad/language/calls/residuals.hpp"
#include "fusegrad/toolboxes/optim/options.hpp"
#include "fusegrad/toolboxes/solve/marquardt.hpp"
#include "fusegrad/toolboxes/solve/solving.hpp"

namespace fg {

/// The options, bounds and frozen parts of `least_squares`, and what its last run has learned.
template <class Model>
class LevenbergMarquardt : public detail::Constrained<Model> {
 public:
  using Options = LevenbergMarquardtOptions;

  Options options;

  LevenbergMarquardt() = default;
  LevenbergMarquardt(const Options& initial) : options(initial) {}

  /// Of the fitted parameters, in the order of parameters_to_vector.
  BasicTable<double> covariance() const {
    const BasicTable<double> stored = stored_covariance();
    BasicTable<double> ordered = stored;
    detail::for_each_position<Model>([&](int row, int stored_row) {
      detail::for_each_position<Model>(
          [&](int col, int stored_col) { ordered(row, col) = stored(stored_row, stored_col); });
    });
    return ordered;
  }

  /// A model with each parameter's standard error in its place. It is 0 for one that is frozen or
  /// held by a bound, and infinite for one that the data do not determine.
  detail::Owned<Model> standard_errors() const {
    const BasicTable<double> stored = stored_covariance();
    Vector deviations;
    for (std::size_t i = 0; i < stored.rows(); ++i) deviations.push_back(std::sqrt(stored(i, i)));
    detail::Owned<Model> errors{};
    deviations.write(errors);
    return errors;
  }

  template <class Problem>
  friend SolveReport run_solver(LevenbergMarquardt& self, Problem& problem) {
    self.check_options();
    detail::Marquardt<Problem> search(problem, self.options, limits_of(self), problem.start());
    const SolveReport report = search.run(self.on_iteration);
    self.least_damping_ = search.least_damping;
    self.free_ = search.free_parameters();
    self.last_ = std::move(search).equations();
    problem.keep();
    return report;
  }

  void list_saved(auto file) {
    using Copy = std::pair<LevenbergMarquardt, detail::SavedLimits<>>;
    const auto members = [](auto own, Copy& copy) {
      own.add("options", copy.first.options);
      own.add("", copy.second);
      own.add("normal_equations", copy.first.last_.sums);
      own.add("fitted", copy.first.free_);
      own.add("least_damping", copy.first.least_damping_);
    };
    file.add_copy(*this, Copy(*this, this->limits_), members, [](auto own, Copy& copy) {
      copy.first.limits_ = copy.second.restored(own, detail::parameter_count<Model>);
      copy.first.check_loaded_fit(own);
      return std::move(copy.first);
    });
  }

  // What ranks compare.
  template <class Fingerprint>
  friend void add_state(Fingerprint& fingerprint, const LevenbergMarquardt& self) {
    fingerprint.add(self.options);
    for (const auto& limits : self.limits_) fingerprint.add(limits);
  }

 private:
  using Vector = detail::Flat<std::conditional_t<true, double, Model>>;

  void check_options() const {
    toolbox::check_option("LevenbergMarquardt's max_iter", options.max_iter);
    toolbox::check_option("LevenbergMarquardt's tolerance", options.tolerance, 1);
    toolbox::check_option("LevenbergMarquardt's damping", options.damping);
    toolbox::check_option("LevenbergMarquardt's f_scale", options.f_scale);
    if (options.f_scale == 0)
      detail::fail("LevenbergMarquardt's f_scale must be positive, but is 0");
  }

  void check_loaded_fit(const auto& file) {
    using Equations = decltype(last_);
    last_.size = last_.sums.size() == Equations::length(0) ? 0 : detail::parameter_count<Model>;
    const auto is_foreign = [&](std::size_t i) { return i >= last_.size; };
    if (last_.sums.size() != Equations::length(last_.size) || free_.size() > last_.size ||
        std::any_of(free_.begin(), free_.end(), is_foreign)) {
      file.refuse("has the fit of a model of another size");
    }
  }

  BasicTable<double> stored_covariance() const {
    if (last_.size == 0) detail::fail("there are no standard errors before least_squares has run");
    return detail::covariance_of(last_, free_, least_damping_);
  }

  detail::NormalEquations<typename Vector::value_type> last_;
  std::vector<std::size_t> free_;
  double least_damping_ = 0;
};

namespace detail {

template <class Policy, class Traced, class Model, class... A>
class SquaresProblem : public Solving<Model, A...> {
 public:
  template <bool Linearises>
  using Program = ProgramUnder<Policy, SquaresProgram<Traced, Owned<Model>, Linearises>>;

  SquaresProblem(const Policy& policy, Model& model, A&... arguments)
      : Solving<Model, A...>(model, arguments...), policy_(policy) {}

  double cost(Weighting weighting) {
    sum<false>(cost_, weighting);
    return cost_.cost();
  }

  void linearise(auto& equations, Weighting weighting) { sum<true>(equations, weighting); }

 private:
  template <bool Linearises>
  void sum(auto& equations, Weighting weighting) {
    Vec<2, double> loss{static_cast<double>(static_cast<int>(weighting.loss)), weighting.scale};
    const Target targets[] = {{},
                              {reinterpret_cast<std::byte*>(equations.sums.data()),
                               equations.sums.size() * sizeof(double)}};
    this->with_arguments([&](auto&&... given) {
      BackEnd<Policy>(policy_).template run_on<Program<Linearises>>(targets, adopted(given)...,
                                                                    loss);
    });
  }

  const Policy& policy_;
  NormalEquations<std::conditional_t<true, double, Model>> cost_;
};

template <class Policy, class F, class Model, class Solver, class... A>
constexpr bool can_fit() {
  static_assert(!BackEnd<Policy>::on_gpu,
                "fg: least_squares runs on the processor, on threads or on ranks, but got a GPU; "
                "fetch the model and the data with fg::to_host");
  if constexpr (!BackEnd<Policy>::on_gpu && check_solved<Model, Solver>() &&
                check_parameter_count<Bare<Model>>()) {
    if constexpr (can_trace<F, Canonical<Model>, A...>) {
      using Traced = Trace<F, Canonical<Model>, A...>;
      return can_lower<ProgramUnder<Policy, SquaresProgram<Traced, Owned<Model>>>>;
    }
  }
  return false;
}

}  // namespace detail

/// Moves the model to where half the sum of the squares of all that `residual` returns, over all
/// samples, is least. If it throws, the model is as it was.
template <detail::ExecutionPolicy Policy, detail::Function F, class Model, class Solved, class... A>
SolveReport least_squares(const Policy& policy, F residual, Model&& model,
                          LevenbergMarquardt<Solved>& solver, A&&... arguments) {
  using namespace detail;
  if constexpr (is_bfloat16<Policy>) {
    return least_squares(in_floats(policy), residual, std::forward<Model>(model), solver,
                         arguments...);
  } else if constexpr (!can_fit<Policy, F, Model, Solved, Canonical<A>...>()) {
    return {};
  } else if constexpr (!(Argument<Canonical<A>>::batched || ...) &&
                       BackEnd<Policy>::is_collective) {
    return least_squares(Team{}, residual, model, solver, arguments...);  // Each rank computes it.
  } else {
    const auto& own = comparing_solver(policy, solver);
    SquaresProblem<Policy, Trace<F, Canonical<Model>, Canonical<A>...>,
                   std::remove_reference_t<Model>, std::remove_reference_t<A>...>
    problem(own, model, arguments...);
    return within_memory("least squares", [&] { return run_solver(solver, problem); });
  }
}

template <detail::Function F, class Model, class Solved, class... A>
SolveReport least_squares(F residual, Model&& model, LevenbergMarquardt<Solved>& solver,
                          A&&... arguments) {
  return fg::least_squares(detail::Team{}, residual, std::forward<Model>(model), solver,
                           arguments...);
}

}  // namespace fg
