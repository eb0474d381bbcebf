// The arithmetic operators.
#if defined(FG_OPS_ARITHMETIC_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_ARITHMETIC_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_ARITHMETIC_HPP
#endif

#include <concepts>

#include "fusegrad/compiler/ops/kernel_error.hpp"
#include "fusegrad/compiler/ops/operation.hpp"

namespace fg::FG_SET::ops {

struct FG_OPERATION(Add) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} + {1}";
  static constexpr const char* onnx_spelling = "Add({0}, {1})";
  FG_FORMULA static constexpr auto value(auto a, auto b) { return a + b; }
  static constexpr auto derivative(auto g, auto /*y*/, auto /*a*/, auto /*b*/) {
    return std::array{g, g};
  }
};

struct FG_OPERATION(Subtract) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} - {1}";
  static constexpr const char* onnx_spelling = "Sub({0}, {1})";
  FG_FORMULA static constexpr auto value(auto a, auto b) { return a - b; }
  static constexpr auto derivative(auto g, auto /*y*/, auto /*a*/, auto /*b*/) {
    return std::array{g, -g};
  }
};

struct FG_OPERATION(Negate) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "-{0}";
  static constexpr const char* onnx_spelling = "Neg({0})";
  FG_FORMULA static constexpr auto value(auto x) { return -x; }
  static constexpr auto derivative(auto g, auto /*y*/, auto /*x*/) { return -g; }
};

struct FG_OPERATION(Multiply) {
  static constexpr Slope slope = Slope::operand;
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} * {1}";
  static constexpr const char* onnx_spelling = "Mul({0}, {1})";
  FG_FORMULA static constexpr auto value(auto a, auto b) { return a * b; }
  static constexpr auto derivative(auto g, auto /*y*/, auto a, auto b) {
    return std::array{g * b, g * a};
  }
};

// A tangent times a slope. A tangent of 0 stays 0, even where the slope is infinite.
struct FG_OPERATION(ScaleTangent) {
  static constexpr Slope slope = Slope::pole;
  static constexpr const char* c_spelling = "{0} == 0 ? 0 : {0} * {1}";
  static constexpr const char* onnx_spelling = "Where({0}, Mul({0}, {1}), 0)";
  FG_FORMULA static constexpr auto value(auto tangent, auto factor) {
    return tangent * simd::zero_unless(tangent, factor);
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto tangent, auto factor) {
    return std::array{call<ScaleTangent>(g, factor), call<ScaleTangent>(tangent, g)};
  }
};

struct NeedsDivisor {
  static constexpr KernelError error = KernelError::division;
  template <std::integral V>
  FG_FORMULA static constexpr bool refuses(V /*a*/, V b) {
    return b == 0;
  }
};

// Integers divide as they do in C++, except that a zero divisor is an error and not a crash.
struct FG_OPERATION(Divide) : NeedsDivisor {
  static constexpr Slope slope = Slope::pole;
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} / {1}";
  static constexpr const char* c_for_integers = "{1} == 0 ? 0 : {0} / {1}";
  static constexpr const char* onnx_spelling = "Div({0}, {1})";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    if constexpr (std::integral<V>) {
      if (refuses(a, b)) refuse(error, a);
    }
    return a / b;
  }
  static constexpr auto derivative(auto g, auto y, auto /*a*/, auto b) {
    return std::array{g / b, -(g / b * y)};
  }
};

struct FG_OPERATION(Square) {
  static constexpr Slope slope = Slope::operand;
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} * {0}";
  static constexpr const char* onnx_spelling = "Mul({0}, {0})";
  FG_FORMULA static constexpr auto value(auto x) { return x * x; }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * 2 * x; }
};

}  // namespace fg::FG_SET::ops

#endif
