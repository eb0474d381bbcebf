// What the solvers share: a model that is moved about, and put back after an error.
#pragma once

#include <utility>

#include "fusegrad/language/calls/solver_kit.hpp"
#include "fusegrad/toolboxes/solve/vector.hpp"

namespace fg::toolbox {

template <class Model, class... A>
class Problem {
 public:
  static constexpr double epsilon = kit::parameter_epsilon<Model>;

  explicit Problem(Model& model, A&... arguments) : model_(model), arguments_(arguments...) {
    kit::read_parameters(model, start_);
  }
  ~Problem() {  // NOLINT(bugprone-exception-escape): the vector has the model's size
    if (!keeps_) kit::write_parameters(start_, model_);
  }
  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  const Vector& start() const { return start_; }
  void keep() { keeps_ = true; }

  // Rounds x as the model does.
  void move_to(Vector& x) {
    kit::write_parameters(x, model_);
    kit::read_parameters(model_, x);
  }

 protected:
  // Returns use(model, arguments...).
  template <class Use>
  auto with_arguments(Use use) {
    return arguments_.apply([&](auto&&... given) { return use(std::as_const(model_), given...); });
  }

 private:
  Model& model_;
  kit::SameNoise<A...> arguments_;
  Vector start_;
  bool keeps_ = false;
};

}  // namespace fg::toolbox
