// Sums and averages of whole models and gradients.
#pragma once

#include <array>
#include <span>
#include <type_traits>

#include "fusegrad/base/foreign.hpp"
#include "fusegrad/language/arrays/executor.hpp"

namespace fg {
namespace detail {

// Calls visit(leaf of `to`, the same leaf of `from`).
template <class To, class From, class Visit>
void zip_leaves(To& to, const From& from, Visit visit) {
  constexpr bool alike = std::is_same_v<Owned<To>, Owned<From>> && !std::is_const_v<To>;
  static_assert(alike, "fg: two models of one type were needed, the first of them not const");
  if constexpr (alike) {
    std::array<const void*, census<Owned<From>>.leaves> sources;
    std::size_t next = 0;
    for_each_leaf(from, [&](const auto& leaf) { sources[next++] = &leaf; });
    next = 0;
    for_each_leaf(to,
                  [&]<class L>(L& leaf) { visit(leaf, *static_cast<const L*>(sources[next++])); });
  }
}

inline void check_tau(double tau) {
  if (!(tau >= 0 && tau <= 1)) fail("polyak's tau must be from 0 to 1, but is ", tau);
}

template <class Leaf>
auto flat_array(Leaf& leaf) {
  return fg::array(std::span(leaf.data(), leaf.size()));
}

}  // namespace detail

/// total += weight * gradient, for each parameter.
template <class Total, detail::MayBeGradient Gradient>
void accumulate(Total&& total, const Gradient& gradient, double weight = 1) {
  detail::check_lasts<Total>();
  detail::zip_leaves(total, gradient, [&]<class L>(L& sum, const L& term) {
    if constexpr (detail::TrainedArray<L> || detail::PlainArray<Gradient>) {
      detail::flat_array(sum) += weight * detail::flat_array(term);
    }
  });
}

/// Sets each parameter to 0. `Model{}` does not, where members have default values.
template <class Gradient>
void zero_grad(Gradient&& gradient) {
  detail::for_each_trained(gradient, [](auto& array) {
    for (auto& element : array.values) element = 0;
  });
}

/// Moves each parameter of `target` the share `tau` of the way to `source`, and copies all else.
template <class Target, class Source>
void polyak(Target&& target, const Source& source, double tau) {
  detail::check_lasts<Target>();
  detail::check_tau(tau);
  detail::zip_leaves(target, source, [&]<class L>(L& slow, const L& fast) {
    if constexpr (detail::TrainedArray<L> || detail::PlainArray<Source>) {
      auto average = detail::flat_array(slow);
      if (tau < 1) {
        average += tau * (detail::flat_array(fast) - average);
        return;
      }
    }
    slow = fast;
  });
}

}  // namespace fg
