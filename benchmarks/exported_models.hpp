// The networks of `policy` and `latency`, and one for CasADi.
#pragma once

#include <fusegrad/fusegrad.hpp>

using PolicyNet = fg::Mlp<fg::ELU<>, 48, 512, 256, 128, 12>;
using LatencyNet = fg::Sequential<fg::Mlp<fg::Tanh, 13, 64, 64, 4>, fg::Tanh>;
using DynamicsNet = fg::Mlp<fg::Tanh, 6, 128, 128, 128, 128, 128, 4>;

template <class Net>
const Net& the() {
  static Net net;
  fg::Rng rng{1};
  fg::init(net, rng);
  return net;
}
