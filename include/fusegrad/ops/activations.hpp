// Activations. Slopes are taken from the result where possible, so the input need not be stored.
#pragma once

#include "fusegrad/ops/operation.hpp"
#include "fusegrad/simd/logarithm.hpp"

namespace fg::detail::inline FG_ISA::ops {

// x where `gate` is positive or NaN, and 0 elsewhere.
struct PassIfPositive {
  static constexpr const char* c_spelling = "{1} <= 0 ? 0 : {0}";
  template <class V>
  FG_FORMULA static constexpr V value(V x, V gate) {
    return simd::select(gate <= V(0), V(0), x);
  }
  template <class Term>
  static constexpr auto derivative(Term g, Term /*y*/, Term /*x*/, Term gate) {
    return std::array<Term, 2>{call<PassIfPositive>(g, gate), {}};
  }
};

struct Relu {
  static constexpr const char* c_spelling = "{0} < 0 ? 0 : {0}";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    return simd::at_least(x, V(0));
  }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) {
    return call<PassIfPositive>(g, y);
  }
};

struct TanhSlope {
  static constexpr const char* c_spelling = "1 - {0} * {0}";
  template <class V>
  FG_FORMULA static constexpr V value(V tanh) {
    return simd::fma(-tanh, tanh, V(1));
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto tanh) { return g * -2 * tanh; }
};

struct Tanh {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "tanh{f}({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::tanh(x); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * call<TanhSlope>(y); }
};

struct Sigmoid {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "1 / (1 + exp{f}(-{0}))";
  FG_FORMULA static constexpr auto value(auto x) { return simd::sigmoid(x); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * (y * (1 - y)); }
};

struct Softplus {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "({0} > 0 ? {0} : 0) + log1p{f}(exp{f}(-fabs{f}({0})))";
  FG_FORMULA static constexpr auto value(auto x) { return simd::softplus(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * call<Sigmoid>(x); }
};

inline constexpr double selu_scale = 1.0507009873554804934;
inline constexpr double selu_depth = selu_scale * 1.6732632423543772848;  // -selu(-infinity)

struct SeluSlope {
  static constexpr const char* c_spelling =
      "{0} > 0 ? 1.0507009873554805{f} : {0} + 1.7580993408473768{f}";
  template <class V>
  FG_FORMULA static constexpr V value(V selu) {
    return simd::select(selu > V(0), V(selu_scale), selu + V(selu_depth));
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto selu) {
    return g - call<PassIfPositive>(g, selu);
  }
};

struct Selu {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling =
      "{0} > 0 ? 1.0507009873554805{f} * {0} : 1.7580993408473768{f} * expm1{f}({0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    V bounded = simd::at_least(x, V(-40));
    // Lanes discard what a large x overflows to; a constant expression may not overflow at all.
    if constexpr (simd::Scalar<V>) bounded = simd::at_most(bounded, V(0));
    return simd::select(x > V(0), x * V(selu_scale),
                        V(selu_depth) * simd::expm1_saturating(bounded));
  }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * call<SeluSlope>(y); }
};

}  // namespace fg::detail::inline FG_ISA::ops
