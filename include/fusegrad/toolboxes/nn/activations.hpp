// Activations that are composed from other functions, and every activation as a layer.
#pragma once

#include <numbers>

#include "fusegrad/language/functions/kit.hpp"
#include "fusegrad/toolboxes/nn/setting.hpp"

namespace fg {
template <kit::Elemental A>
FG_PER_ISA constexpr auto leaky_relu(const A& x, double negative_slope = 0.01) {
  return mul(x, where(x > 0, 1, negative_slope));
}

template <kit::Elemental A>
FG_PER_ISA constexpr auto elu(const A& x, double alpha = 1) {
  return where(x > 0, x, alpha * expm1(x));
}

/// The exact form, by the error function.
template <kit::Elemental A>
FG_PER_ISA constexpr auto gelu(const A& x) {
  return mul(0.5 * x, 1 + erf(std::numbers::sqrt2 / 2 * x));
}

template <kit::Elemental A>
FG_PER_ISA constexpr auto silu(const A& x) {
  return mul(x, sigmoid(x));
}

template <kit::Elemental A>
FG_PER_ISA constexpr auto mish(const A& x) {
  return mul(x, tanh(softplus(x)));
}

/// As clamp, but with slope 0 at the bounds.
template <kit::Elemental A>
FG_PER_ISA constexpr auto hardtanh(const A& x, double min_val = -1, double max_val = 1) {
  return where(x <= min_val, min_val, where(x >= max_val, max_val, x));
}

#define FG_ACTIVATION(result)                            \
  template <class X>                                     \
  FG_FRONT constexpr auto operator()(const X& x) const { \
    return result;                                       \
  }

// clang-format off
struct Identity { FG_ACTIVATION(+x) };
struct ReLU { FG_ACTIVATION(fg::relu(x)) };
struct Tanh { FG_ACTIVATION(fg::tanh(x)) };
struct Sigmoid { FG_ACTIVATION(fg::sigmoid(x)) };
struct Softplus { FG_ACTIVATION(fg::softplus(x)) };
struct SELU { FG_ACTIVATION(fg::selu(x)) };
struct GELU { FG_ACTIVATION(fg::gelu(x)) };
struct SiLU { FG_ACTIVATION(fg::silu(x)) };
struct Mish { FG_ACTIVATION(fg::mish(x)) };
struct Softsign { FG_ACTIVATION(fg::softsign(x)) };

template <Setting NegativeSlope = 0.01>
struct LeakyReLU { FG_ACTIVATION(fg::leaky_relu(x, NegativeSlope.value)) };

template <Setting Alpha = 1.0>
struct ELU { FG_ACTIVATION(fg::elu(x, Alpha.value)) };

template <Setting MinVal = -1.0, Setting MaxVal = 1.0>
struct Hardtanh { FG_ACTIVATION(fg::hardtanh(x, MinVal.value, MaxVal.value)) };
// clang-format on

#undef FG_ACTIVATION

}  // namespace fg
