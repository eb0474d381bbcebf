// Losses of one sample, or of whole arrays.
#pragma once

#include <utility>

#include "fusegrad/language/functions/kit.hpp"

namespace fg::kit {

/// Only a plain number broadcasts, because a target of another width is nearly always a mistake.
template <class A, class B>
constexpr auto check_target() {
  return check_width<width_of<A>, Number<B> ? width_of<A> : width_of<B>>();
}

/// prediction - target, after that check.
template <class A, class B>
FG_PER_ISA constexpr auto difference(A&& prediction, B&& target) {
  if constexpr (check_target<A, B>()) {
    return std::forward<A>(prediction) - std::forward<B>(target);
  } else {
    return prediction;
  }
}

}  // namespace fg::kit

namespace fg {

// Each is the mean over the elements, as in PyTorch.

template <kit::Operand A, kit::Operand B>
FG_PER_ISA constexpr auto mse(A&& prediction, B&& target) {
  return mean(square(kit::difference(std::forward<A>(prediction), std::forward<B>(target))));
}

template <kit::Operand A, kit::Operand B>
FG_PER_ISA constexpr auto l1_loss(const A& prediction, const B& target) {
  return mean(fg::abs(kit::difference(prediction, target)));
}

/// Half the square of an error within `delta`, and linear beyond.
template <kit::Operand A, kit::Operand B>
FG_PER_ISA constexpr auto huber_loss(const A& prediction, const B& target, double delta = 1) {
  const auto error = kit::difference(prediction, target);
  const auto inner = clamp(error, -delta, delta);
  return mean(mul(inner, error - 0.5 * inner));
}

/// The target is the right class's index, or a probability for each class.
template <kit::Operand A, kit::Operand B>
FG_PER_ISA constexpr auto cross_entropy(const A& logits, const B& target) {
  kit::check_vector<A>();
  const auto log_probs = log_softmax(logits);
  if constexpr (kit::width_of<B> == 1) {
    return -sum(log_probs[concat(target)]);
  } else if constexpr (!kit::check_target<A, B>()) {
    return sum(logits);
  } else {  // A class that is ruled out on both sides adds nothing.
    return -sum(where(target == 0 && log_probs < -1e38, 0, target * log_probs));
  }
}

template <kit::Operand A, kit::Operand B>
FG_PER_ISA constexpr auto binary_cross_entropy_with_logits(const A& logits, const B& target) {
  if constexpr (kit::check_target<A, B>()) {
    return mean(mul(target, softplus(-logits)) + mul(1 - target, softplus(logits)));
  } else {
    return sum(logits);
  }
}

/// Without the constant term. A variance below `eps` counts as `eps`, and still gets its gradient.
template <kit::Operand A, kit::Operand B, kit::Operand C>
FG_PER_ISA constexpr auto gaussian_nll_loss(const A& prediction, const B& target, const C& var,
                                            double eps = 1e-6) {
  const auto bounded = where(var < eps, eps + (var - stop_gradient(var)), var);
  return 0.5 * mean(fg::log(bounded) + square(kit::difference(prediction, target)) / bounded);
}

}  // namespace fg
