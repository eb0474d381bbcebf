// Comparisons and logic. They give 0 or 1, read anything but 0 as true, and pass no gradient.
#pragma once

#include "fusegrad/ops/operation.hpp"

namespace fg::detail::ops {

struct Less {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} < {1}";
  template <class V>
  FG_VALUE static constexpr V value(V a, V b) {
    return simd::select(a < b, V(1), V(0));
  }
};

struct LessEqual {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} <= {1}";
  template <class V>
  FG_VALUE static constexpr V value(V a, V b) {
    return simd::select(a <= b, V(1), V(0));
  }
};

struct Equal {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} == {1}";
  template <class V>
  FG_VALUE static constexpr V value(V a, V b) {
    return simd::select(a == b, V(1), V(0));
  }
};

struct NotEqual {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} != {1}";
  template <class V>
  FG_VALUE static constexpr V value(V a, V b) {
    return simd::select(a == b, V(0), V(1));
  }
};

struct Not {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} == 0";
  template <class V>
  FG_VALUE static constexpr V value(V x) {
    return Equal::value(x, V(0));
  }
};

struct And {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} != 0 && {1} != 0";
  template <class V>
  FG_VALUE static constexpr V value(V a, V b) {
    return Where::value(a, NotEqual::value(b, V(0)), V(0));
  }
};

struct Or {
  static constexpr bool on_integers = true;
  static constexpr const char* c_spelling = "{0} != 0 || {1} != 0";
  template <class V>
  FG_VALUE static constexpr V value(V a, V b) {
    return Where::value(a, V(1), NotEqual::value(b, V(0)));
  }
};

}  // namespace fg::detail::ops
