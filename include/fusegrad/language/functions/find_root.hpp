// Solves nonlinear equations, and differentiates the solution.
#pragma once

#include <tuple>

#include "fusegrad/language/functions/root_search.hpp"

namespace fg {
namespace detail {

struct ValueJacobianAndRoundingOf {
  template <class F, class X, class... A>
  static constexpr auto of(F& f, const X& x, A&... arguments) {
    const TracedCall<F, X, A...> call(f, x, arguments...);
    const auto [value, slopes] = call.value_and_jacobian();
    return std::tuple(flatten(value), slopes, flatten(call.rounding_bound()));
  }
};

}  // namespace detail

/// The x with f(x, arguments...) = 0 that Newton's method finds from `guess`. Its derivatives come
/// from that equation, and not from the search.
template <class F, detail::Operand X, class... A>
FG_PER_ISA constexpr auto find_root(const F& f, const X& guess, A&&... arguments) {
  using namespace detail;
  const auto start = first_state(f, guess, arguments...);
  using State = Bare<decltype(start)>;
  const auto linearise = [&](const auto& x) {
    return differentiate<ValueJacobianAndRoundingOf>(f, shaped_like<State>(x), arguments...);
  };
  if constexpr (!check_width<State::width, width_of<decltype(std::get<0>(linearise(start)))>>()) {
    return start;
  } else if constexpr (Traced<State>) {
    using Flat = Bare<decltype(flatten(start))>;
    const Flat found = stop_gradient(search_root(flatten(start), linearise));
    // Each further Newton step makes one more order of derivatives exact.
    const auto [residual, slopes] =
        fg::value_and_jacobian(f, shaped_like<State>(found), arguments...);
    const auto stepped = [&, fixed = stop_gradient(slopes)](const Flat& x,
                                                            const auto& at_x) -> Flat {
      const Flat moved = x + newton_step(fixed, Flat(flatten(at_x)));
      return Flat(x.tracer(),
                  add_map<ops::StraightThrough>(x.tracer(), {found.node(), moved.node()}));
    };
    Flat root = stepped(found, residual);
    for (int order = 1; order < root.tracer().highest_order(); ++order)
      root = stepped(root, f(shaped_like<State>(root), arguments...));
    return shaped_like<State>(root);
  } else {
    return shaped_like<State>(search_root(flatten(start), linearise));
  }
}

}  // namespace fg
