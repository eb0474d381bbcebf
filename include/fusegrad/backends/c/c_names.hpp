// Which names an exported function may have.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "fusegrad/base/names.hpp"
#include "fusegrad/toolboxes/io/numbers.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

inline bool is_c_letter(char c) {
  return is_identifier_part(c) && static_cast<unsigned char>(c) < 0x80;
}

FG_LAZY bool is_reserved_in_c(const std::string& name) {
  constexpr std::string_view words =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t"
      " char16_t char32_t class co_await co_return co_yield compl concept const const_cast"
      " consteval constexpr constinit continue decltype default delete do double dynamic_cast else"
      " enum explicit export extern false float for friend goto if inline int long mutable"
      " namespace new noexcept not not_eq nullptr operator or or_eq private protected public"
      " register reinterpret_cast requires restrict return short signed sizeof static static_assert"
      " static_cast struct switch template this thread_local throw true try typedef typeid typename"
      " typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq"
      " main std linux unix errno NULL NAN INFINITY HUGE_VAL HUGE_VALF HUGE_VALL float_t double_t"
      " size_t signgam math_errhandling fpclassify isfinite isnormal signbit isgreater isless"
      " isgreaterequal islessequal islessgreater isunordered abs div free exit abort rand random"
      " system select printf puts putchar scanf malloc time clock memcpy memset strlen index ";
  // Each also with the suffixes f and l.
  constexpr std::string_view functions =
      " acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh drem erf erfc exp exp2"
      " exp10 expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb isinf isnan"
      " j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan"
      " nearbyint nextafter nexttoward pow remainder remquo rint round scalb scalbln scalbn"
      " significand sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 yn ";
  const auto among = [](std::string_view list, const std::string& word) {
    return list.find(' ' + word + ' ') != list.npos;
  };
  const bool suffixed = name.ends_with('f') || name.ends_with('l');
  return among(words, name) || among(functions, name) ||
         (suffixed && among(functions, name.substr(0, name.size() - 1))) || name.starts_with('_') ||
         name.starts_with("M_") || name.starts_with("FP_");
}

FG_LAZY void check_c_name(const std::string& name) {
  if (name.empty() || is_digit(name[0]) || !std::all_of(name.begin(), name.end(), is_c_letter)) {
    fail("export_c: the name ", excerpt(name), " is not a C identifier; use letters, digits and ",
         "underscores, and start with a letter");
  }
  if (is_reserved_in_c(name)) {
    fail("export_c: the name ", excerpt(name),
         " is not a free C identifier: C, C++ or <math.h> reserves it");
  }
}

// "fc1.weight" gives fc1_weight, and "0.bias" layer0_bias.
FG_LAZY std::string c_member_for(std::string key) {
  std::replace_if(key.begin(), key.end(), [](char c) { return !is_c_letter(c); }, '_');
  return is_digit(key[0]) || key[0] == '_' ? "layer" + key
         : is_reserved_in_c(key)           ? key + "_"
                                           : key;
}

}  // namespace fg::detail
