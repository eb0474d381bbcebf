// Roots, powers, logarithms and the error function.
#if defined(FG_OPS_ELEMENTARY_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_ELEMENTARY_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_ELEMENTARY_HPP
#endif

#include <numbers>

#include "fusegrad/compiler/ops/logic.hpp"
#include "fusegrad/compiler/ops/math/error_function.hpp"
#include "fusegrad/compiler/ops/math/logarithm.hpp"

namespace fg::FG_SET::ops {

struct FG_OPERATION(Sqrt) {
  static constexpr Slope slope = Slope::pole;
  static constexpr const char* c_spelling = "sqrt{f}({0})";
  static constexpr const char* onnx_spelling = "Sqrt({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::sqrt(x); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * 0.5 / y; }
};

// For an optimizer's mean square, where the divider would set the pace. It need not be rounded
// correctly, nor infinite at infinity, as no such update is kept.
struct FG_OPERATION(MomentRoot) {
  static constexpr const char* c_spelling = "sqrt{f}({0})";
  static constexpr const char* onnx_spelling = "Sqrt({0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    if constexpr (simd::HasNativeMath<V>) return native_sqrt(x);
    return simd::sqrt(x);
  }
};

// The root of a sum of squares, whose slope at 0 is taken as 0.
struct FG_OPERATION(NormRoot) {
  static constexpr const char* c_spelling = "sqrt{f}({0})";
  static constexpr const char* onnx_spelling = "Sqrt({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::sqrt(x); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) {
    return call<Where>(y, g * 0.5 / y, 0);
  }
};

struct FG_OPERATION(Exp) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "exp{f}({0})";
  static constexpr const char* onnx_spelling = "Exp({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::exp(x); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * y; }
};

struct FG_OPERATION(Log) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "log{f}({0})";
  static constexpr const char* onnx_spelling = "Log({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::log(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g / x; }
};

struct FG_OPERATION(Expm1) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "expm1{f}({0})";
  static constexpr const char* onnx_spelling = "Mul(Tanh(Mul({0}, 0.5)), Add(Exp({0}), 1))";
  FG_FORMULA static constexpr auto value(auto x) { return simd::expm1(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * call<Exp>(x); }
};

struct FG_OPERATION(Log1p) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "log1p{f}({0})";
  static constexpr const char* onnx_spelling =
      "Where(Less(Abs({0}), 0.25), Mul(2, Atanh(Div({0}, Add({0}, 2)))), Log(Add({0}, 1)))";
  FG_FORMULA static constexpr auto value(auto x) { return simd::log1p(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g / (x + 1); }
};

struct FG_OPERATION(Pow) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "pow{f}({0}, {1})";
  static constexpr const char* onnx_spelling = "Pow({0}, {1})";
  FG_FORMULA static constexpr auto value(auto base, auto power) {
    using simd::pow;  // Lanes bring their own.
    return pow(base, power);
  }
  // At a base of 0 both formulas would multiply 0 by infinity.
  static constexpr auto derivative(auto g, auto y, auto base, auto power) {
    const auto flat = call<And>(call<Equal>(base, 0), call<LessEqual>(0, power));
    return std::array{call<Where>(power, g * power * call<Pow>(base, power - 1), 0),
                      call<Where>(flat, 0, g * y * call<Log>(base))};
  }
};

struct FG_OPERATION(Erf) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "erf{f}({0})";
  static constexpr const char* onnx_spelling = "Erf({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::erf(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) {
    return g * (2 * std::numbers::inv_sqrtpi) * call<Exp>(-(x * x));
  }
};

}  // namespace fg::FG_SET::ops

#endif
