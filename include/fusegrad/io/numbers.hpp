// Numbers as text, whatever the locale.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

namespace fg::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// The shortest digits that read back as the same finite number, with a point or an exponent.
template <class T>
void append_number(std::string& text, T value) {
  char digits[32];
  const char* end = std::to_chars(digits, digits + sizeof digits, value).ptr;
  const std::string_view spelling(digits, static_cast<std::size_t>(end - digits));
  text.append(spelling).append(spelling.find_first_of(".e") == spelling.npos ? ".0" : "");
}

}  // namespace fg::detail
