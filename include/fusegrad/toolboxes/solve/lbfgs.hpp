// Limited-memory BFGS, with PyTorch's options and defaults.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <ratio>
#include <type_traits>
#include <vector>

#include "fusegrad/language/calls/optimizer.hpp"
#include "fusegrad/language/functions/defaulted.hpp"
#include "fusegrad/toolboxes/optim/options.hpp"
#include "fusegrad/toolboxes/solve/bounds.hpp"
#include "fusegrad/toolboxes/solve/curvature.hpp"
#include "fusegrad/toolboxes/solve/descent.hpp"
#include "fusegrad/toolboxes/solve/problem.hpp"

namespace fg {

enum class LineSearch : unsigned char { none, strong_wolfe };

/// The defaults are those of a step. In `minimize`, a limit or a tolerance holds only if it is set.
struct LBFGSOptions {
  double lr = 1;
  Defaulted<int, std::ratio<20>> max_iter{};
  int max_eval = 0;  ///< 0 is not set: a step then takes 1.25 max_iter
  Defaulted<double, std::ratio<1, 10'000'000>> tolerance_grad{};
  Defaulted<double, std::nano> tolerance_change{};
  int history_size = 100;
  LineSearch line_search_fn = LineSearch::none;
};

namespace toolbox {

inline void check_lbfgs_options(const LBFGSOptions& options) {
  check_option("LBFGS's tolerance_grad", options.tolerance_grad);
  check_option("LBFGS's tolerance_change", options.tolerance_change);
  if (options.max_iter < 1 || options.history_size < 1 || options.max_eval < 0) {
    kit::fail(
        "LBFGS needs a positive max_iter and history_size, and no negative max_eval, but they are ",
        int{options.max_iter}, ", ", options.history_size, " and ", options.max_eval);
  }
}

}  // namespace toolbox

/// A step is up to `max_iter` iterations on one function, so it suits a full batch.
template <class Model>
class LBFGS : public toolbox::Constrained<Model> {
 public:
  using Options = LBFGSOptions;
  using reevaluates = void;

  Options options;
  LrChange lr_change;

  LBFGS() = default;
  LBFGS(const Options& initial) : options(initial) {}

  std::int64_t steps() const { return steps_; }
  double lr() const { return lr_change(options.lr); }

  /// `closure(gradient)` writes the gradient at the model as it is now, and returns the loss. This
  /// returns the first loss. If it throws, neither the model nor the optimizer has changed.
  template <class Target, class Closure>
  FG_PER_ISA double step(Target&& model, Closure closure) {
    static_assert(
        std::is_same_v<kit::Owned<Target>, Gradient> && std::is_invocable_v<Closure&, Gradient&>,
        "fg: LBFGS::step takes its Model and a closure that writes a gradient, but got "
        "something else; fg::train_step makes the closure for you");
    check_options();
    return kit::within_memory("L-BFGS", [&] { return take_step(model, closure); });
  }

  void list_saved(auto file) {
    struct Copy {
      LBFGS solver;
      toolbox::SavedHistory history;
      toolbox::SavedBounds bounds;
    };
    const auto members = [](auto own, Copy& copy) {
      own.add("options", copy.solver.options);
      own.add("lr_change", copy.solver.lr_change);
      own.add("steps", copy.solver.steps_);
      own.add("", copy.history);
      own.add("", copy.bounds);
    };
    Copy start{*this, toolbox::SavedHistory(history_), toolbox::SavedBounds(this->bounds_)};
    file.add_copy(*this, std::move(start), members, [](auto own, Copy& copy) {
      copy.solver.history_ = copy.history.restored(own, kit::parameter_count<Model>);
      copy.solver.bounds_ = copy.bounds.restored(own, kit::parameter_count<Model>);
      if (copy.solver.steps_ >> 62 != 0) own.refuse("has an impossible count of steps");
      return std::move(copy.solver);
    });
  }

  // What ranks compare.
  template <class Fingerprint>
  friend void add_state(Fingerprint& fingerprint, const LBFGS& self) {
    fingerprint.add(self.options), fingerprint.add(self.lr_change), fingerprint.add(self.steps_);
    for (const auto& pair : self.history_.pairs) fingerprint.add(pair.product);
    for (const auto& bounds : self.bounds_) fingerprint.add(bounds);
  }

 private:
  template <class Target, class Closure>
  FG_PER_ISA double take_step(Target& model, Closure& closure) {
    std::vector<Gradient> gradient(1);  // on the heap, for big models
    // A line search needs one beside the first.
    const auto usual = std::int64_t{options.max_iter} * 5 / 4;
    const std::int64_t evaluations =
        (std::max)(options.max_eval > 0 ? options.max_eval : usual,
                   std::int64_t{options.line_search_fn == LineSearch::none ? 1 : 2});
    const auto evaluate = [&](const Vector& at, Vector& slopes) {
      kit::write_parameters(at, model);
      const auto loss = static_cast<double>(closure(gradient[0]));
      kit::read_parameters(gradient[0], slopes);
      return loss;
    };

    toolbox::Problem<Target> problem(model);
    toolbox::Descent descent(evaluate, problem.start(), this->bounds_, evaluations);
    descent.history = history_;
    auto& now = descent.now;
    if (!descent.evaluate(now)) refuse();
    const double first_loss = now.loss;
    for (int left = options.max_iter;
         left-- > 0 && now.gradient.largest() > options.tolerance_grad;) {
      if (!iterate(descent, left == 0) || descent.evaluations_left == 0) break;
    }
    problem.move_to(now.at);
    if (!kit::all_finite(now.at.data(), now.at.size())) refuse("the update");
    problem.keep();
    history_ = std::move(descent.history);
    ++steps_;
    return first_loss;
  }

  using Gradient = kit::Owned<Model>;
  using Vector = toolbox::Vector;
  using History = toolbox::CurvatureHistory;

  [[noreturn]] static void refuse(const char* what = "the loss or the gradient") {
    kit::fail(what, " is not finite, so nothing was updated; a line search, a smaller lr or a ",
              "rescaled problem may avoid it");
  }

  void check_options() const {
    toolbox::check_option("LBFGS's lr", lr());
    toolbox::check_lbfgs_options(options);
    for (const toolbox::Bounds& bounds : this->bounds_) {
      if (bounds.is_bounded()) kit::fail("LBFGS's step takes no bounds; call fg::minimize");
    }
  }

  // By PyTorch's rules. Returns whether it made enough progress to go on.
  FG_PER_ISA bool iterate(auto& descent, bool last) const {
    auto& now = descent.now;
    History& history = descent.history;
    const bool searches = options.line_search_fn != LineSearch::none;
    const bool resumes =
        searches && history.last_gradient == now.gradient && history.last_step.largest() > 0;
    double length = lr();
    if (history.last_step.empty()) {
      double size = 0;
      for (const double element : now.gradient) size += std::fabs(element);
      length /= (std::max)(1.0, size);
    } else {
      history.learn(now.gradient, static_cast<std::size_t>(options.history_size));
    }
    Vector direction = descent.direction();
    if (resumes) length = history.last_step.largest() / direction.largest();
    history.last_gradient = now.gradient;
    const toolbox::LinePoint start{0, now.loss, now.gradient.dot(direction)};
    if (searches && !kit::all_finite(&start.slope, 1)) refuse("the gradient's square");

    if (start.slope > -options.tolerance_change) {
      length = 0;
    } else if (!searches) {
      now.at.add(length, direction);
      if (!last && descent.evaluations_left > 0 && !descent.evaluate(now)) refuse();
    } else {
      const double tolerance = options.tolerance_change;
      const toolbox::SearchResult found = descent.search(
          direction, length, {most_trials, tolerance / direction.largest(), tolerance});
      if (!found.met_finite && found.unfinished <= 1e-20 * length) {
        kit::fail("L-BFGS's line search found no point downhill where the loss and its ",
                  "gradient are finite, so nothing was updated");
      }
      // The next step finds the gradient unchanged, and goes on with the search from this length.
      length = found.step > 0 ? found.step : found.unfinished;
    }
    (history.last_step = direction).scale(length);
    return history.last_step.largest() > options.tolerance_change &&
           std::fabs(now.loss - start.value) >= options.tolerance_change;
  }

  static constexpr int most_trials = 25;

  std::int64_t steps_ = 0;
  History history_;
};

}  // namespace fg
