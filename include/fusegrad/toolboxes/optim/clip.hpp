// Gradient clipping.
#pragma once

#include <cmath>
#include <cstddef>
#include <type_traits>

#include "fusegrad/toolboxes/optim/averaging.hpp"
#include "fusegrad/toolboxes/optim/squares.hpp"

namespace fg {
namespace detail {

inline void check_limit(const char* name, double limit) {
  if (!(limit >= 0)) fail(name, " must not be negative, but is ", limit);
}

// What clipping to a norm does to each element.
class Shrinking {
 public:
  FG_HOST_DEVICE Shrinking(ScaledNorm norm, double max_norm)
      : unit_(norm.unit),
        factor_(max_norm / (norm.scaled + guard * norm.unit)),
        is_needed_(max_norm < norm.value() + guard && norm.scaled <= simd::Format<double>::most) {}

  FG_HOST_DEVICE bool is_needed() const { return is_needed_; }

  template <class T>
  FG_HOST_DEVICE void apply(T& element) const {
    element = static_cast<T>(element * unit_ * factor_);
  }

 private:
  static constexpr double guard = 1e-6;  // PyTorch's, against a norm of 0
  double unit_;
  double factor_;
  bool is_needed_;
};

}  // namespace detail

/// Scales the gradient down so that the norm of all its parameters is at most `max_norm`, and
/// returns the norm that it had. A gradient that is not finite stays so, and a step refuses it.
template <class Gradient>
double clip_grad_norm(Gradient&& gradient, double max_norm) {
  detail::check_limit("max_norm", max_norm);
  const detail::ScaledNorm norm = detail::norm_from([&](double unit) {
    double squares = 0;
    detail::for_each_trained(gradient, [&](const auto& array) {
      squares += detail::sum_of_squares(array.data(), array.size(), unit);
    });
    return squares;
  });
  if (const detail::Shrinking shrinking(norm, max_norm); shrinking.is_needed()) {
    detail::for_each_trained(gradient, [&](auto& array) {
      for (auto& element : array.values) shrinking.apply(element);
    });
  }
  return norm.value();
}

/// Clamps each element of the gradient to ±clip_value. A NaN stays, and a step refuses it.
template <class Gradient>
void clip_grad_value(Gradient&& gradient, double clip_value) {
  detail::check_limit("clip_value", clip_value);
  detail::for_each_trained(gradient, [&](auto& array) {
    auto elements = detail::flat_array(array);
    elements = clamp(elements, -clip_value, clip_value);
  });
}

}  // namespace fg
