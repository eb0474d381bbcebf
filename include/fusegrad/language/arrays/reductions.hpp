// Reductions of whole-array expressions, over all elements or one axis.
#pragma once

#include "fusegrad/language/arrays/nodes.hpp"
#include "fusegrad/language/functions/reductions.hpp"

namespace fg {
namespace detail {

template <Reduction How, class E>
auto reduce_all(const E& x) {
  const auto& operand = as_node<typename E::value_type>(x);
  if (is_extreme(How) && operand.size() == 0) {
    fail("an array of shape ", operand.extents().text(), " has no largest or smallest element");
  }
  return ReductionNode<How, Bare<decltype(operand)>>{{}, operand, operand.extents()};
}

template <Reduction How, class E>
auto reduce_axis(const E& x, int axis, bool keepdim) {
  const auto& operand = as_node<typename E::value_type>(x);
  Extents shape = operand.extents();
  if (axis < -shape.rank || axis >= shape.rank) {
    fail("axis ", axis, " is out of range for an array of shape ", shape.text());
  }
  const int place = axis < 0 ? most_axes + axis : shape.first_axis() + axis;
  if (is_extreme(How) && shape.of[place] == 0) {
    fail("an array of shape ", shape.text(), " has no largest or smallest element along axis ",
         axis);
  }
  shape.of[place] = 1;
  if (!keepdim) {
    for (int i = place; i > 0; --i) std::swap(shape.of[i], shape.of[i - 1]);
    --shape.rank;
  }
  return ReductionNode<How, Bare<decltype(operand)>>{
      {}, operand, operand.extents(), shape, keepdim ? none : place};
}

}  // namespace detail

// Over all elements, and along one axis. A negative axis counts from the end. With `keepdim` the
// axis stays, with extent 1.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define FG_REDUCTION(over_all, along_axis, how)                           \
  template <detail::ArrayExpression E>                                    \
  auto over_all(const E& x) {                                             \
    return detail::reduce_all<detail::Reduction::how>(x);                 \
  }                                                                       \
  template <detail::ArrayExpression E>                                    \
  auto along_axis(const E& x, int axis, bool keepdim = false) {           \
    return detail::reduce_axis<detail::Reduction::how>(x, axis, keepdim); \
  }
// NOLINTEND(bugprone-macro-parentheses)

FG_REDUCTION(sum, sum, sum)
FG_REDUCTION(mean, mean, mean)
FG_REDUCTION((max), amax, max)
FG_REDUCTION((min), amin, min)

#undef FG_REDUCTION

template <detail::ArrayExpression E>
auto norm(const E& x) {
  const auto scale = detail::rescaling<typename E::value_type>(sum(square(x)));
  return detail::elementwise<detail::ops::NormRoot>(sum(square(x * scale))) / scale;
}

/// log(sum(exp(x))), without overflow.
template <detail::ArrayExpression E>
auto logsumexp(const E& x) {
  const auto shift = detail::elementwise<detail::ops::ZeroIfInfinite>(stop_gradient((fg::max)(x)));
  return log(sum(exp(x - shift))) + shift;
}

template <detail::ArrayExpression E>
auto logsumexp(const E& x, int axis, bool keepdim = false) {
  const auto shift = [&](bool keeps) {
    return detail::elementwise<detail::ops::ZeroIfInfinite>(stop_gradient(amax(x, axis, keeps)));
  };
  return log(sum(exp(x - shift(true)), axis, keepdim)) + shift(keepdim);
}

/// Unlike an operator, this refuses to broadcast.
template <detail::ArrayExpression A, detail::ArrayExpression B>
auto dot(const A& a, const B& b) {
  detail::check_same_shape("dot", a.extents(), b.extents());
  return sum(a * b);
}

template <detail::ArrayExpression A, detail::ArrayExpression B>
auto mse(const A& prediction, const B& target) {
  detail::check_same_shape("mse", prediction.extents(), target.extents());
  return mean(square(prediction - target));
}

}  // namespace fg
