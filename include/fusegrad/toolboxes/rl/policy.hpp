// The model that a run gives, and the networks that it starts from.
#pragma once

#include <numbers>
#include <tuple>

#include "fusegrad/language/calls/init.hpp"
#include "fusegrad/language/functions/reductions.hpp"
#include "fusegrad/toolboxes/nn/normalization.hpp"
#include "fusegrad/toolboxes/rl/task.hpp"

namespace fg::toolbox::rl {

// An eps that could be felt would depend on the units.
template <int N>
struct ObservationNorm {
  using unnamed_members = void;

  RunningNorm<N, float, 1e-30> running;

  FG_FRONT constexpr auto operator()(const auto& observation) const {
    return clamp(running(cast<float>(observation)), -10, 10);
  }
};

// From a raw observation to the best action. Choice makes that of the actor's output.
template <int Observations, class Actor, class Choice>
struct Policy {
  ObservationNorm<Observations> norm;
  Actor actor;

  template <class X>
  FG_FRONT constexpr auto operator()(const X& observation) const {
    return Choice{}(actor(norm(observation)));
  }
};

template <int N>
struct Squashed {
  FG_FRONT constexpr auto operator()(const auto& output) const { return tanh(slice<0, N>(output)); }
};

template <class Task, class Activation, int Outputs, int MoreInputs = 0>
using DefaultNetwork = Mlp<Activation, observation_size<Task> + MoreInputs, 64, 64, Outputs>;

template <class Network, int Inputs>
inline constexpr int outputs_of =
    kit::width_of<decltype(std::declval<const Network&>()(Var<Inputs>{}))>;

template <int ActorOutputs, int Needed, int CriticOutputs>
constexpr void check_networks() {
  static_assert(
      ActorOutputs == Needed,
      "fg: the actor must give one number for each action or choice, and for Sac two, but "
      "gives another count");
  static_assert(CriticOutputs == 1, "fg: the critic must give one number, but gives more");
}

template <class Network>
void initialise(Network& network, Rng& rng, double /*last_gain*/) {
  fg::init(network, rng);
}

// Orthogonal layers, of which a small last one starts with outputs near 0 (Andrychowicz et al.,
// 2021). Without biases, a tanh network would start as an odd function, and a value is often even.
template <class... Layer>
void initialise(Sequential<Layer...>& network, Rng& rng, double last_gain) {
  fg::init(network, rng);
  std::size_t left = sizeof...(Layer);
  const auto set = [&]<class Own>(Own& layer) {
    --left;
    if constexpr (requires { layer.weight.cols(), layer.bias.size(); }) {
      orthogonal(layer, rng, left == 0 ? last_gain : std::numbers::sqrt2);
      fill_uniform(layer.bias, rng, left == 0 ? 0 : 0.3);
    }
  };
  std::apply([&](auto&... layer) { (set(layer), ...); }, network.layers);
}

}  // namespace fg::toolbox::rl
