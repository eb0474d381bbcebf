// The source of random draws inside a function.
#pragma once

#include "fusegrad/compiler/ops/keys.hpp"
#include "fusegrad/language/trace/var.hpp"

namespace fg {

/// What a function sees of an Rng. T is the element type of the call's model.
template <class T = float>
class Noise {
 public:
  constexpr Noise(detail::Tracer& tracer, int key) : tracer_(&tracer), key_(key) {}
  /// The same source, with another type for its draws.
  template <class Other>
  constexpr Noise(const Noise<Other>& source) : Noise(source.tracer(), source.key_) {}

  constexpr detail::Tracer& tracer() const { return *tracer_; }

  // The graph numbers the draws, so two copies of a source never repeat one. The step of every
  // enclosing scan joins the key, so a body draws afresh each time.
  template <int N, class Element>
  constexpr Var<N, Element> draw() const {
    using namespace detail;
    Tracer& tracer = *tracer_;
    int key =
        add_map<ops::DeriveKey>(tracer, {key_, tracer.literal(tracer.next_draw(), Type::index)});
    for (const int step : tracer.steps()) key = add_map<ops::DeriveKey>(tracer, {key, step});
    return {tracer, tracer.add(Node::noise(type_of<Element>, N, key))};
  }

 private:
  template <class Other>
  friend class Noise;

  detail::Tracer* tracer_;
  int key_;
};

}  // namespace fg
