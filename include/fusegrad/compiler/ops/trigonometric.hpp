// The trigonometric and hyperbolic functions, and their inverses. tanh is among the activations.
#if defined(FG_OPS_TRIGONOMETRIC_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_TRIGONOMETRIC_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_TRIGONOMETRIC_HPP
#endif

#include "fusegrad/compiler/ops/elementary.hpp"
#include "fusegrad/compiler/ops/math/hyperbolic.hpp"
#include "fusegrad/compiler/ops/math/inverse_trigonometric.hpp"
#include "fusegrad/compiler/ops/math/trigonometric.hpp"

namespace fg::FG_SET::ops {

struct Sin;

struct FG_OPERATION(Cos) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "cos{f}({0})";
  static constexpr const char* onnx_spelling = "Cos({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::cos(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return -(g * call<Sin>(x)); }
};

struct FG_OPERATION(Sin) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "sin{f}({0})";
  static constexpr const char* onnx_spelling = "Sin({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::sin(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * call<Cos>(x); }
};

struct FG_OPERATION(Tan) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "tan{f}({0})";
  static constexpr const char* onnx_spelling = "Tan({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::tan(x); }
  static constexpr auto derivative(auto g, auto y, auto /*x*/) { return g * (1 + y * y); }
};

struct FG_OPERATION(Asin) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "asin{f}({0})";
  static constexpr const char* onnx_spelling = "Asin({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::atan2(x, simd::other_leg(x)); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) {
    return g / call<Sqrt>((1 - x) * (1 + x));
  }
};

struct FG_OPERATION(Acos) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "acos{f}({0})";
  static constexpr const char* onnx_spelling = "Acos({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::atan2(simd::other_leg(x), x); }
  static constexpr auto derivative(auto g, auto y, auto x) { return Asin::derivative(-g, y, x); }
};

struct FG_OPERATION(Atan) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "atan{f}({0})";
  static constexpr const char* onnx_spelling = "Atan({0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    return simd::atan2(x, V(1));
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g / (1 + x * x); }
};

struct FG_OPERATION(Atan2) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "atan2{f}({0}, {1})";
  static constexpr const char* onnx_spelling =
      "Add(Where({0}, Atan(Div({0}, {1})), 0), Where(Less(Add({1}, Div(1, {1})), 0), "
      "Where(Less(Add({0}, Div(1, {0})), 0), -3.141592653589793, 3.141592653589793), 0))";
  FG_FORMULA static constexpr auto value(auto rise, auto run) { return simd::atan2(rise, run); }

  // At the origin both slopes are 0.
  static constexpr auto derivative(auto g, auto /*y*/, auto rise, auto run) {
    const auto square = rise * rise + run * run;
    const auto scale = call<Where>(square, 1 / square, 0);
    return std::array{g * (run * scale), -(g * (rise * scale))};
  }
};

struct Sinh;

struct FG_OPERATION(Cosh) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "cosh{f}({0})";
  static constexpr const char* onnx_spelling = "Cosh({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::cosh(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * call<Sinh>(x); }
};

struct FG_OPERATION(Sinh) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "sinh{f}({0})";
  static constexpr const char* onnx_spelling = "Sinh({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::sinh(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * call<Cosh>(x); }
};

struct FG_OPERATION(Asinh) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "asinh{f}({0})";
  static constexpr const char* onnx_spelling = "Asinh({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::asinh(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g / call<Sqrt>(1 + x * x); }
};

struct FG_OPERATION(Acosh) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "acosh{f}({0})";
  static constexpr const char* onnx_spelling = "Acosh({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::acosh(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) {
    return g / call<Sqrt>((x - 1) * (x + 1) + 0);  // The sum turns -0 into 0.
  }
};

struct FG_OPERATION(Atanh) {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "atanh{f}({0})";
  static constexpr const char* onnx_spelling = "Atanh({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::atanh(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g / ((1 - x) * (1 + x)); }
};

}  // namespace fg::FG_SET::ops

#endif
