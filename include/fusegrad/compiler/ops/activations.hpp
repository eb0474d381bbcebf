// Activations. A slope that is taken from the result needs no stored input, but is lost in a tail,
// where the result rounds to its limit. Only tanh, which most small networks use, makes that trade.
#if defined(FG_OPS_ACTIVATIONS_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_ACTIVATIONS_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_ACTIVATIONS_HPP
#endif

#include "fusegrad/compiler/ops/arithmetic.hpp"
#include "fusegrad/compiler/ops/math/logarithm.hpp"
#include "fusegrad/compiler/ops/operation.hpp"
#include "fusegrad/compiler/ops/piecewise.hpp"

namespace fg::FG_SET::ops {

// x where `gate` is positive or NaN, and 0 elsewhere.
struct FG_OPERATION(PassIfPositive) {
  static constexpr Slope slope = Slope::gate;
  static constexpr const char* c_spelling = "{1} <= 0 ? 0 : {0}";
  static constexpr const char* onnx_spelling = "Where(LessOrEqual({1}, 0), 0, {0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x, V gate) {
    return simd::select(gate <= V(0), V(0), x);
  }
  template <class Term>
  static constexpr auto derivative(Term g, Term /*y*/, Term /*x*/, Term gate) {
    return std::array<Term, 2>{call<PassIfPositive>(g, gate), {}};
  }
};

struct FG_OPERATION(Relu) {
  static constexpr Slope slope = Slope::gate;
  static constexpr const char* c_spelling = "{0} < 0 ? 0 : {0}";
  static constexpr const char* onnx_spelling = "Relu({0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    return simd::at_least(x, V(0));
  }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) {
    return call<PassIfPositive>(g, y);
  }
};

struct FG_OPERATION(TanhSlope) {
  static constexpr const char* c_spelling = "1 - {0} * {0}";
  static constexpr const char* onnx_spelling = "Sub(1, Mul({0}, {0}))";
  template <class V>
  FG_FORMULA static constexpr V value(V tanh) {
    return simd::fma(-tanh, tanh, V(1));
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto tanh) { return g * -2 * tanh; }
};

struct FG_OPERATION(Tanh) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "tanh{f}({0})";
  static constexpr const char* onnx_spelling = "Tanh({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::tanh(x); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * call<TanhSlope>(y); }
};

struct FG_OPERATION(SigmoidSlope) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "1 / (2 + 2 * cosh{f}({0}))";
  static constexpr const char* onnx_spelling = "Mul(Sigmoid({0}), Sigmoid(Neg({0})))";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    const V e = simd::exp(-simd::abs(x));
    return e / Square::value(V(1) + e);
  }
  static constexpr auto derivative(auto g, auto y, auto x) { return g * y * call<Tanh>(x * -0.5); }
};

struct FG_OPERATION(Sigmoid) {
  using Alongside = SigmoidSlope;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "1 / (1 + exp{f}(-{0}))";
  static constexpr const char* onnx_spelling = "Sigmoid({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::sigmoid(x); }
  FG_FORMULA static constexpr auto value_alone(auto x) { return simd::sigmoid_alone(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * call<SigmoidSlope>(x); }
};

struct FG_OPERATION(Softsign) {
  static constexpr const char* c_spelling = "{0} / (1 + fabs{f}({0}))";
  static constexpr const char* onnx_spelling = "Softsign({0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    return x / (V(1) + simd::abs(x));
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) {
    return g * call<Square>(1 / (1 + call<Abs>(x)));
  }
};

struct FG_OPERATION(Softplus) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "({0} > 0 ? {0} : 0) + log1p{f}(exp{f}(-fabs{f}({0})))";
  static constexpr const char* onnx_spelling = "Softplus({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::softplus(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * call<Sigmoid>(x); }
};

inline constexpr double selu_scale = 1.0507009873554804934;
inline constexpr double selu_depth = selu_scale * 1.6732632423543772848;  // -selu(-infinity)

// exp(x) + Offset where x is negative, and anything elsewhere.
template <int Offset, class V>
FG_FORMULA constexpr V selu_tail(V x) {
  V bounded = simd::at_least(x, V(simd::Format<V>::single ? -88 : -709));
  // Lanes discard what a large x overflows to; a constant expression may not overflow at all.
  if constexpr (simd::Scalar<V>) bounded = simd::at_most(bounded, V(0));
  return simd::short_exp_plus<Offset>(bounded);
}

struct FG_OPERATION(SeluSlope) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling =
      "{0} > 0 ? 1.0507009873554805{f} : 1.7580993408473768{f} * exp{f}({0})";
  static constexpr const char* onnx_spelling =
      "Where(Less(0, {0}), 1.0507009873554805, Mul(1.7580993408473768, Exp({0})))";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    return simd::select(x > V(0), V(selu_scale), V(selu_depth) * selu_tail<0>(x));
  }
  static constexpr auto derivative(auto g, auto y, auto x) {
    return g * call<Where>(call<Less>(0, x), 0, y);
  }
};

struct FG_OPERATION(Selu) {
  using Alongside = SeluSlope;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling =
      "{0} > 0 ? 1.0507009873554805{f} * {0} : 1.7580993408473768{f} * expm1{f}({0})";
  static constexpr const char* onnx_spelling = "Selu({0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    return simd::select(x > V(0), x * V(selu_scale), V(selu_depth) * selu_tail<-1>(x));
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * call<SeluSlope>(x); }
};

}  // namespace fg::FG_SET::ops

#endif
