// The networks and the losses of the training workloads.
#pragma once

#ifndef FG_SINGLE_HEADER
#include <fusegrad/fusegrad.hpp>
#endif

#include <utility>
#include <vector>

// Unnamed, so that units built with different flags keep their own copies.
namespace {

struct Tiny {
  fg::Linear<4, 32> a;
  fg::Linear<32, 16> b;
  fg::Linear<16, 4> c;
  constexpr auto operator()(auto x) const { return c(tanh(b(tanh(a(x))))); }
};

template <int In, int Hidden, int Out>
struct ReluMlp {
  fg::Linear<In, Hidden> a;
  fg::Linear<Hidden, Hidden> b;
  fg::Linear<Hidden, Out> c;
  constexpr auto operator()(auto x) const { return c(relu(b(relu(a(x))))); }
};

template <int In, int Out>
struct Coder {
  fg::Linear<In, 40> a;
  fg::Linear<40, 40> b, c;
  fg::Linear<40, Out> d;
  constexpr auto operator()(auto x) const { return tanh(d(selu(c(selu(b(selu(a(x)))))))); }
};

struct Autoencoder {
  Coder<54, 20> encode;
  Coder<20, 54> decode;
  constexpr auto operator()(auto x) const { return decode(encode(x)); }
};

template <int Width>
auto random_rows(std::size_t count, fg::Rng& rng) {
  std::vector<float> values(count * Width);
  for (float& value : values) value = static_cast<float>(rng.uniform(-1, 1));
  return fg::rows<Width>(std::move(values));
}

using Control = ReluMlp<4, 64, 1>;
using Wide = ReluMlp<32, 256, 8>;

inline constexpr auto regression = [](const auto& net, auto x, auto y) {
  return fg::mse(net(x), y);
};
inline constexpr auto reconstruction = [](const auto& net, auto x) { return fg::mse(net(x), x); };

}  // namespace
