// Layers made of other layers.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusegrad/toolboxes/nn/activations.hpp"
#include "fusegrad/toolboxes/nn/linear.hpp"

namespace fg {
namespace kit {

template <class Layer, class X>
FG_FRONT constexpr auto call_layer(const Layer& layer, const X& x) {
  return layer(x);
}

/// layer(x, noise) if the layer takes noise, and otherwise layer(x).
template <class Layer, class X, class Source>
FG_FRONT constexpr auto call_layer(const Layer& layer, const X& x, Source& noise) {
  constexpr bool is_value = Operand<Source>;
  static_assert(!is_value,
                "fg: a container passes on a noise source only, but got a value; for a mask, keep "
                "the layers in a std::array, and call them in a loop");
  if constexpr (!requires {
                  requires !is_value;
                  layer(x, noise);
                }) {
    return layer(x);
  } else if constexpr (std::is_same_v<Source, Rng>) {
    Rng own{noise()};  // The layer may take it by value, which would never advance the caller's.
    return layer(x, own);
  } else {
    return layer(x, noise);
  }
}

}  // namespace kit

namespace toolbox {

// The type of a value on its way through layers. A fold over them calls each at the same small
// depth, from where an error still shows the user's line.
template <class X, class... Noise>
struct Flow {
  template <class Layer>
  auto operator|(const Layer& layer) const {
    return Flow<decltype(kit::call_layer(layer, std::declval<const X&>(),
                                         std::declval<Noise&>()...)),
                Noise...>{};
  }
};

}  // namespace toolbox

/// Its layers, one after another. Their keys are their positions: "0.weight", "2.bias".
template <class... Layer>
struct Sequential {
  static_assert(sizeof...(Layer) > 0, "fg: a Sequential needs at least one layer");
  using unnamed_members = void;

  std::tuple<Layer...> layers;

  template <class X, class... Noise>
  FG_FRONT constexpr auto operator()(const X& x, Noise&&... noise) const {
    using Checked [[maybe_unused]] =
        decltype((toolbox::Flow<X, Noise...>{} | ... | std::declval<const Layer&>()));
    return call<0, sizeof...(Layer)>(x, noise...);
  }

 private:
  // A layer of a deep network is a function of its own, which equal layers share. Inlined, they
  // would make one function so long that the time to compile it grew with the square of the depth.
  static constexpr std::size_t most_inlined_layers = 9;

  template <class One, class X, class... Noise>
  [[gnu::noinline]] static constexpr auto call_apart(const One& layer, const X& x,
                                                     Noise&... noise) {
    return kit::call_layer(layer, x, noise...);
  }

  template <std::size_t First, std::size_t Count, class X, class... Noise>
  FG_FRONT constexpr auto call(const X& x, Noise&... noise) const {
    if constexpr (Count > 1) {
      return call<First + Count / 2, Count - Count / 2>(call<First, Count / 2>(x, noise...),
                                                        noise...);
    } else if constexpr (sizeof...(Layer) > most_inlined_layers) {
      return call_apart(std::get<First>(layers), x, noise...);
    } else {
      return kit::call_layer(std::get<First>(layers), x, noise...);
    }
  }
};

/// x + inner(x)
template <class Layer>
struct Residual {
  Layer inner;

  template <class X, class... Noise>
  FG_FRONT constexpr auto operator()(const X& x, Noise&&... noise) const {
    return x + kit::call_layer(inner, x, noise...);
  }
};

namespace toolbox {

template <class T, class Activation, int... Width>
struct MlpLayers {
  static_assert(sizeof...(Width) >= 2,
                "fg: an Mlp needs at least its input's and its output's width");
  static constexpr std::array<int, sizeof...(Width)> widths{Width...};

  template <std::size_t... I>
  static auto list(std::index_sequence<I...>) -> Sequential<
      std::conditional_t<I % 2 == 0, Linear<widths[I / 2], widths[I / 2 + 1], T>, Activation>...>;

  using type = decltype(list(
      std::make_index_sequence<sizeof...(Width) < 2 ? 0 : 2 * sizeof...(Width) - 3>{}));
};

}  // namespace toolbox

/// The Sequential of Linear layers through these widths, with the activation between them.
template <class T, class Activation, int... Width>
using BasicMlp = typename toolbox::MlpLayers<T, Activation, Width...>::type;

template <class Activation, int... Width>
using Mlp = BasicMlp<float, Activation, Width...>;

}  // namespace fg
