// Numbers as text, whatever the locale.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

// libc++ reads no real numbers before its version 20, nor on older versions of macOS.
#if defined(_LIBCPP_VERSION) && (_LIBCPP_VERSION < 200000 || defined(__APPLE__))
#define FG_READS_WITH_STRTOD
#include <locale.h>
#include <stdlib.h>
#if defined(__APPLE__)
#include <xlocale.h>
#endif

#include <cerrno>
#endif

namespace fg::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// std::from_chars. nvcc's pass for the device never runs it, and would take 80 MB to compile it.
template <class T>
std::from_chars_result read_integer(const char* first, const char* end, T& value, int base = 10) {
#if defined(__CUDA_ARCH__)
  return {};
#else
  return std::from_chars(first, end, value, base);
#endif
}

// As std::from_chars, for a text that starts with a digit, a point or a minus.
template <class T>
std::from_chars_result read_number(std::string_view text, T& value) {
#if !defined(FG_READS_WITH_STRTOD)
  return std::from_chars(text.data(), text.data() + text.size(), value);
#else
  static const locale_t plain = ::newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string digits(text.substr(0, text.find_first_not_of("0123456789+-.eE")));
  char* end = nullptr;
  errno = 0;
  const auto read = static_cast<T>(sizeof(T) == 4 ? ::strtof_l(digits.c_str(), &end, plain)
                                                  : ::strtod_l(digits.c_str(), &end, plain));
  if (end == digits.c_str()) return {text.data(), std::errc::invalid_argument};
  const char* const after = text.data() + (end - digits.c_str());
  const bool is_subnormal = read != 0 && read > -1 && read < 1;
  if (errno == ERANGE && !is_subnormal) return {after, std::errc::result_out_of_range};
  value = read;
  return {after, {}};
#endif
}

// The shortest digits that read back as the same finite number, with a point or an exponent.
template <class T>
void append_number(std::string& text, T value) {
  char digits[32];
  const char* end = std::to_chars(digits, digits + sizeof digits, value).ptr;
  const std::string_view spelling(digits, static_cast<std::size_t>(end - digits));
  text.append(spelling).append(spelling.find_first_of(".e") == spelling.npos ? ".0" : "");
}

}  // namespace fg::detail
