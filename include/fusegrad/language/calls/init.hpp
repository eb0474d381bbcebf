// Gives every layer of a model its initial parameters.
#pragma once

#include "fusegrad/base/leaves.hpp"
#include "fusegrad/base/random.hpp"

namespace fg {

/// Calls `reset_parameters(rng)` on every layer that has it: members first, then their owner, which
/// may adjust them. A bare Param keeps its value.
template <class Model>
FG_PER_ISA constexpr void init(Model&& model, Rng& rng) {
  using M = std::remove_reference_t<Model>;
  if constexpr (detail::is_reflectable<detail::Bare<M>>() && !detail::Leaf<M>) {
    detail::for_each_member(model, [&](auto& member) { fg::init(member, rng); });
  }
  static_assert(!std::is_const_v<M> || detail::Leaf<M> || std::is_empty_v<M>,
                "fg: init changes a model, but this one is const");
  using Layer = detail::Bare<M>;
  static_assert(
      !requires { model.reset_parameters(); } &&
          !requires { static_cast<void (Layer::*)(Rng)>(&Layer::reset_parameters); },
      "fg: reset_parameters must take an fg::Rng&, but this one takes nothing or a copy");
  if constexpr (requires { model.reset_parameters(rng); }) model.reset_parameters(rng);
}

template <class Model>
FG_PER_ISA constexpr Model init(Rng& rng) {
  static_assert(sizeof(Model) <= detail::largest_by_value,
                "fg: init<Model>(rng) returns the model on the stack, but this one is larger than "
                "1 MiB. Make it with std::make_unique<Model>(), and call fg::init(*model, rng)");
  Model model{};
  fg::init(model, rng);
  return model;
}

template <class Model>
FG_PER_ISA constexpr Model init(Rng&& rng) {
  return fg::init<Model>(rng);
}

}  // namespace fg
