// Sums, averages and clamps of whole models and gradients.
#pragma once

#include <utility>

#include "fusegrad/language/calls/whole_models.hpp"
#include "fusegrad/language/functions/elementwise.hpp"
#include "fusegrad/language/functions/kit.hpp"

namespace fg {
namespace toolbox {

struct AddRule {
  static constexpr auto update(auto k, auto total, auto term) { return total + k[0] * term; }
};

struct AverageRule {
  static constexpr auto update(auto k, auto slow, auto fast) { return slow + k[0] * (fast - slow); }
};

struct ClampRule {
  static constexpr auto update(auto k, auto x, auto /*same*/) { return clamp(x, k[0], k[1]); }
};

// The second argument of std::accumulate is an iterator, and that of xt::accumulate an expression.
template <class A>
concept MayBeGradient = !requires(A a) { *++a; } && !requires { typename A::expression_tag; };

}  // namespace toolbox

/// total += weight * gradient, for each parameter.
template <class Total, toolbox::MayBeGradient Gradient>
FG_PER_ISA void accumulate(Total&& total, const Gradient& gradient, double weight = 1) {
  kit::apply_rule<toolbox::AddRule>(std::forward<Total>(total), gradient, weight);
}

/// Moves each parameter of `target` the share `tau` of the way to `source`, and copies all else.
template <class Target, class Source>
FG_PER_ISA void polyak(Target&& target, const Source& source, double tau) {
  if (!(tau >= 0 && tau <= 1)) kit::fail("polyak's tau must be from 0 to 1, but is ", tau);
  if (tau < 1) {
    kit::apply_rule<toolbox::AverageRule>(target, source, tau);
  } else {
    kit::copy_parameters(target, source);
  }
  kit::copy_buffers(std::forward<Target>(target), source);
}

/// Clamps each element of the gradient to ±clip_value. A NaN stays, and a step refuses it.
template <class Gradient>
FG_PER_ISA void clip_grad_value(Gradient&& gradient, double clip_value) {
  if (!(clip_value >= 0)) kit::fail("clip_value must not be negative, but is ", clip_value);
  kit::apply_rule<toolbox::ClampRule>(gradient, gradient, -clip_value, clip_value);
}

}  // namespace fg
