// Rounding, which passes no gradient, and remainders.
#if defined(FG_OPS_ROUNDING_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_ROUNDING_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_ROUNDING_HPP
#endif

#include <concepts>

#include "fusegrad/compiler/ops/arithmetic.hpp"
#include "fusegrad/compiler/ops/math/rounding.hpp"

namespace fg::FG_SET::ops {

struct FG_OPERATION(Round) {
  static constexpr const char* c_spelling = "nearbyint{f}({0})";
  static constexpr const char* onnx_spelling = "Round({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::round(x); }
};

struct FG_OPERATION(Floor) {
  static constexpr const char* c_spelling = "floor{f}({0})";
  static constexpr const char* onnx_spelling = "Floor({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::floor(x); }
};

struct FG_OPERATION(Ceil) {
  static constexpr const char* c_spelling = "ceil{f}({0})";
  static constexpr const char* onnx_spelling = "Ceil({0})";
  FG_FORMULA static constexpr auto value(auto x) { return -simd::floor(-x); }
};

struct FG_OPERATION(Trunc) {
  static constexpr const char* c_spelling = "trunc{f}({0})";
  static constexpr const char* onnx_spelling = "Where(Less({0}, 0), Ceil({0}), Floor({0}))";
  FG_FORMULA static constexpr auto value(auto x) { return simd::trunc(x); }
};

// What rounding took from `sum`, which is a + b, as in Kahan's summation.
struct FG_OPERATION(LostInSum) {
  static constexpr const char* c_spelling = "{1} - ({2} - {0})";
  static constexpr const char* onnx_spelling = "Sub({1}, Sub({2}, {0}))";
  FG_FORMULA static constexpr auto value(auto a, auto b, auto sum) {
    return b - simd::rounded_here(simd::rounded_here(sum) - a);
  }
};

// Has the dividend's sign.
struct FG_OPERATION(Fmod) : NeedsDivisor {
  static constexpr bool on_integers = true;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling = "fmod{f}({0}, {1})";
  static constexpr const char* c_for_integers = "{1} == 0 ? 0 : {0} % {1}";
  static constexpr const char* onnx_spelling = "Mod({0}, {1})";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    if constexpr (std::integral<V>) {
      return a - Divide::value(a, b) * b;
    } else {
      return simd::fmod(a, b);
    }
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto a, auto b) {
    return std::array{g, -(g * call<Trunc>(a / b))};
  }
};

// The quotient that goes with Remainder. floor(a / b) would be one too high where a / b rounds up.
struct FG_OPERATION(FloorQuotient) {
  static constexpr bool costly = true;
  static constexpr const char* c_spelling =
      "nearbyint{f}(({0} - ({1} == 0 ? 0 : fmod{f}({0}, {1}))) / {1}) - "
      "(fmod{f}({0}, {1}) != 0 && ({0} < 0) != ({1} < 0))";
  static constexpr const char* onnx_spelling =
      "Sub(Round(Div(Sub({0}, Mod({0}, {1})), {1})), And(Mod({0}, {1}), Not(Equal(Less({0}, 0), "
      "Less({1}, 0)))))";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    const V rest = simd::select(b == V(0), V(0), simd::fmod(a, b));
    return simd::round((a - rest) / b) - simd::signs_differ(rest, b);
  }
};

// Has the divisor's sign.
struct FG_OPERATION(Remainder) : NeedsDivisor {
  static constexpr bool on_integers = true;
  static constexpr bool costly = true;
  static constexpr const char* c_spelling =
      "fmod{f}({0}, {1}) + (fmod{f}({0}, {1}) != 0 && ({0} < 0) != ({1} < 0) ? {1} : 0)";
  static constexpr const char* c_for_integers = "{1} == 0 ? 0 : ({0} % {1} + {1}) % {1}";
  static constexpr const char* onnx_spelling =
      "Add(Mod({0}, {1}), Where(And(Mod({0}, {1}), Not(Equal(Less({0}, 0), Less({1}, 0)))), {1}, "
      "0))";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    const V rest = Fmod::value(a, b);
    return simd::select(simd::signs_differ(rest, b) == V(0), rest, rest + b);
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto a, auto b) {
    return std::array{g, -(g * call<FloorQuotient>(a, b))};
  }
};

}  // namespace fg::FG_SET::ops

#endif
