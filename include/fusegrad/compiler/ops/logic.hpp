// Comparisons and logic. They give 0 or 1, read anything but 0 as true, and pass no gradient.
#if defined(FG_OPS_LOGIC_HPP) == defined(FG_FORMULAS_TOGGLE)
#undef FG_OPS_LOGIC_HPP
#if !defined(FG_FORMULAS_TOGGLE)
#define FG_OPS_LOGIC_HPP
#endif

#include "fusegrad/compiler/ops/operation.hpp"

namespace fg::FG_SET::ops {

struct FG_OPERATION(Less) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} < {1}";
  static constexpr const char* onnx_spelling = "Less({0}, {1})";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    return simd::select(a < b, V(1), V(0));
  }
};

struct FG_OPERATION(LessEqual) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} <= {1}";
  static constexpr const char* onnx_spelling = "LessOrEqual({0}, {1})";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    return simd::select(a <= b, V(1), V(0));
  }
};

struct FG_OPERATION(Equal) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} == {1}";
  static constexpr const char* onnx_spelling = "Equal({0}, {1})";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    return simd::select(a == b, V(1), V(0));
  }
};

struct FG_OPERATION(NotEqual) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} != {1}";
  static constexpr const char* onnx_spelling = "Not(Equal({0}, {1}))";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    return simd::select(a == b, V(0), V(1));
  }
};

struct FG_OPERATION(Not) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} == 0";
  static constexpr const char* onnx_spelling = "Not({0})";
  template <class V>
  FG_FORMULA static constexpr V value(V x) {
    return Equal::value(x, V(0));
  }
};

struct FG_OPERATION(And) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} != 0 && {1} != 0";
  static constexpr const char* onnx_spelling = "And({0}, {1})";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    return Where::value(a, NotEqual::value(b, V(0)), V(0));
  }
};

struct FG_OPERATION(Or) {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} != 0 || {1} != 0";
  static constexpr const char* onnx_spelling = "Or({0}, {1})";
  template <class V>
  FG_FORMULA static constexpr V value(V a, V b) {
    return Where::value(a, V(1), NotEqual::value(b, V(0)));
  }
};

}  // namespace fg::FG_SET::ops

#endif
