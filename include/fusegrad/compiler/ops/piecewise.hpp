// Functions with kinks. A NaN operand gives NaN.
#if defined(FG_OPS_PIECEWISE_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_PIECEWISE_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_PIECEWISE_HPP
#endif

#include "fusegrad/compiler/ops/logic.hpp"

namespace fg::FG_SET::ops {

struct FG_OPERATION(Sign) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}";
  static constexpr const char* onnx_spelling = "Sign({0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    return simd::select(x > V(0), V(1), simd::select(x < V(0), V(-1), x));
  }
};

struct FG_OPERATION(Abs) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "fabs{f}({0})";
  static constexpr const char* c_for_integers = "{0} < 0 ? -{0} : {0}";
  static constexpr const char* onnx_spelling = "Abs({0})";
  FG_FORMULA static constexpr auto value(auto x) { return simd::abs(x); }
  static constexpr auto derivative(auto g, auto /*y*/, auto x) { return g * call<Sign>(x); }
};

// The part of an adjoint that goes to `a` in max(a, b): all, none, or half at a tie.
struct FG_OPERATION(LargerShare) {
  static constexpr Slope slope = Slope::choice;
  static constexpr const char* c_spelling = "{1} < {2} ? 0 : {1} == {2} ? {0} / 2 : {0}";
  static constexpr const char* onnx_spelling =
      "Where(Less({1}, {2}), 0, Where(Equal({1}, {2}), Div({0}, 2), {0}))";
  template <class V>
  FG_FORMULA static constexpr V value(V adjoint, V a, V b) {
    return simd::select(a < b, V(0), simd::select(a == b, adjoint * V(0.5), adjoint));
  }
  template <class Term>
  static constexpr auto derivative(Term g, Term /*y*/, Term /*adjoint*/, Term a, Term b) {
    return std::array<Term, 3>{call<LargerShare>(g, a, b), {}, {}};
  }
};

struct FG_OPERATION(Max) {
  static constexpr Slope slope = Slope::choice;
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} < {1} || isnan({1}) ? {1} : {0}";
  static constexpr const char* c_for_integers = "{0} < {1} ? {1} : {0}";
  static constexpr const char* onnx_spelling = "Max({0}, {1})";
  FG_FORMULA static constexpr auto value(auto a, auto b) {
    return simd::select(b == b, simd::at_least(a, b), b);
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto a, auto b) {
    return std::array{call<LargerShare>(g, a, b), call<LargerShare>(g, b, a)};
  }
};

struct FG_OPERATION(Min) {
  static constexpr Slope slope = Slope::choice;
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{1} < {0} || isnan({1}) ? {1} : {0}";
  static constexpr const char* c_for_integers = "{1} < {0} ? {1} : {0}";
  static constexpr const char* onnx_spelling = "Min({0}, {1})";
  FG_FORMULA static constexpr auto value(auto a, auto b) {
    return simd::select(b == b, simd::at_most(a, b), b);
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto a, auto b) {
    return std::array{call<LargerShare>(g, b, a), call<LargerShare>(g, a, b)};
  }
};

struct FG_OPERATION(Clamp) {
  static constexpr Slope slope = Slope::choice;
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling =
      "isnan({0}) || isnan({1}) || isnan({2}) ? NAN : "
      "{2} < {0} || {2} < {1} ? {2} : {0} < {1} ? {1} : {0}";
  static constexpr const char* c_for_integers =
      "{2} < {0} || {2} < {1} ? {2} : {0} < {1} ? {1} : {0}";
  static constexpr const char* onnx_spelling = "Min(Max({0}, {1}), {2})";
  FG_FORMULA static constexpr auto value(auto x, auto low, auto high) {
    return Min::value(Max::value(x, low), high);
  }
  static constexpr auto derivative(auto g, auto /*y*/, auto x, auto low, auto high) {
    const auto below = call<Less>(x, low);
    const auto above = call<Or>(call<Less>(high, x), call<Less>(high, low));
    return std::array{call<Where>(call<Or>(below, above), 0, g),
                      call<Where>(call<And>(below, call<Not>(above)), g, 0),
                      call<Where>(above, g, 0)};
  }
};

struct FG_OPERATION(ZeroIfInfinite) {
  static constexpr const char* c_spelling = "isinf({0}) ? 0 : {0}";
  static constexpr const char* onnx_spelling = "Where(Equal(Abs({0}), inf), 0, {0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    return simd::select(simd::abs(x) > V(simd::Format<V>::most), V(0), x);
  }
};

}  // namespace fg::FG_SET::ops

#endif
