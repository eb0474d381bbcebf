// The rest of <cmath> that scalar code calls, each built on a formula of math/.
#if defined(FG_OPS_CMATH_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_CMATH_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_CMATH_HPP
#endif

#include <numbers>

#include "fusegrad/compiler/ops/elementary.hpp"
#include "fusegrad/compiler/ops/math/rounding.hpp"
#include "fusegrad/compiler/ops/piecewise.hpp"

namespace fg::FG_SET::ops {

// A power of the base must give its exponent, as code takes the floor of that.
template <class V>
FG_FORMULA constexpr V log_times(V x, double factor) {
  const V y = simd::log(x) * V(factor), whole = simd::round(y);
  const V rounding(simd::Format<V>::single ? 0x1.8p-23 : 0x1.8p-52);
  return simd::select(simd::abs(y - whole) <= rounding * simd::abs(whole), whole, y);
}

struct FG_OPERATION(Log2) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "log2{f}({0})";
  static constexpr const char* onnx_spelling = "Mul(Log({0}), 1.4426950408889634)";
  FG_FORMULA static constexpr auto value(auto x) { return log_times(x, std::numbers::log2e); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) {
    return g * std::numbers::log2e / x;
  }
};

struct FG_OPERATION(Log10) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "log10{f}({0})";
  static constexpr const char* onnx_spelling = "Mul(Log({0}), 0.4342944819032518)";
  FG_FORMULA static constexpr auto value(auto x) { return log_times(x, std::numbers::log10e); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) {
    return g * std::numbers::log10e / x;
  }
};

struct FG_OPERATION(Exp2) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "exp2{f}({0})";
  static constexpr const char* onnx_spelling = "Pow(2, {0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::exp2(x); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * std::numbers::ln2 * y; }
};

struct FG_OPERATION(Cbrt) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "cbrt{f}({0})";
  static constexpr const char* onnx_spelling = "Mul(Sign({0}), Pow(Abs({0}), 0.3333333333333333))";
  // A step of Newton's method restores the digits that the logarithm has lost.
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    const V a = simd::abs(x), root = simd::exp(simd::log(a) * V(1. / 3));
    const V step = simd::rounded_here(a / (root * root) - root) * V(1. / 3);
    return simd::with_sign_of(x, simd::select(simd::abs(step) < root, root + step, root));
  }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g / (3 * y * y); }
};

struct FG_OPERATION(Erfc) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "erfc{f}({0})";
  static constexpr const char* onnx_spelling = "Sub(1, Erf({0}))";
  FG_FORMULA static constexpr auto value(auto x) { return simd::erfc(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) {
    return g * (-2 * std::numbers::inv_sqrtpi) * call<Exp>(-(x * x));
  }
};

// Like a norm's, its slopes at the origin are taken as 0.
struct FG_OPERATION(Hypot) {
  static constexpr const char* c_spelling = "hypot{f}({0}, {1})";
  static constexpr const char* onnx_spelling = "Sqrt(Add(Mul({0}, {0}), Mul({1}, {1})))";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    constexpr double large = simd::Format<V>::single ? 0x1p50 : 0x1p500;
    constexpr double factor = simd::Format<V>::single ? 0x1p90 : 0x1p600;
    const V most = simd::at_least(simd::abs(a), simd::abs(b));
    const V scale = simd::select(most > V(large), V(1 / factor),
                                 simd::select(most < V(1 / large), V(factor), V(1)));
    a = simd::rounded_here(a * scale), b = simd::rounded_here(b * scale);
    return simd::sqrt(simd::fma(a, a, b * b)) / scale;
  }
  static constexpr auto derivative(auto g, auto y, auto a, auto b) {
    return std::array{call<Where>(y, g * (a / y), 0), call<Where>(y, g * (b / y), 0)};
  }
};

struct FG_OPERATION(CopySign) {
  static constexpr const char* c_spelling = "copysign{f}({0}, {1})";
  static constexpr const char* onnx_spelling =
      "Where(Less(Add({1}, Div(1, {1})), 0), Neg(Abs({0})), Abs({0}))";
  FG_FORMULA static constexpr auto value(auto magnitude, auto sign) {
    return simd::with_sign_of(sign, simd::abs(magnitude));
  }
  template <class Term>
  static constexpr auto derivative(Term g, Term y, Term magnitude, Term /*sign*/) {
    return std::array<Term, 2>{g * call<Sign>(y) * call<Sign>(magnitude), {}};
  }
};

}  // namespace fg::FG_SET::ops

#endif
