// Numbers as text, whatever the locale.
#pragma once

#include <charconv>
#include <clocale>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace fg::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// For what from_chars calls out of range, and for a standard library without it.
[[gnu::cold]] inline std::optional<double> parse_by_strtod(std::string_view cell) {
  if (cell.find_first_not_of("0123456789+-.eE") != cell.npos) return {};
  std::string copy(cell);
  if (const std::size_t point = copy.find('.'); point != copy.npos)
    copy.replace(point, 1, std::localeconv()->decimal_point);
  char* stop = nullptr;
  const double value = std::strtod(copy.c_str(), &stop);
  if (stop != copy.c_str() + copy.size()) return {};
  return value;
}

// The whole cell as a number with a decimal point. "nan" and "inf" are not numbers here. It is
// rounded to T, unless it is out of T's range.
template <class T = double>
std::optional<double> parse_number(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  const std::size_t first = cell.starts_with('-') ? 1 : 0;
  if (cell.size() <= first || (cell[first] != '.' && !is_digit(cell[first]))) return {};
#if defined(__cpp_lib_to_chars)
  T value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (end != cell.data() + cell.size()) return {};
  if (error == std::errc{}) return value;
#endif
  return parse_by_strtod(cell);
}

// Whether the marks could separate thousands: 1,234 or -12.345.678.
inline bool is_grouped(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  if (cell.size() < 5 || cell.size() % 4 == 0 || cell[0] == '0') return false;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if ((cell.size() - i) % 4 == 0 ? cell[i] != mark : !is_digit(cell[i])) return false;
  }
  return true;
}

// Spells a cell as parse_number takes it, or as nothing. The other mark may separate thousands.
inline void respell(std::string& spelling, std::string_view cell, char decimal) {
  constexpr std::string_view minus = "\xE2\x88\x92";
  spelling = cell.starts_with(minus) ? "-" : "";
  cell.remove_prefix(spelling.size() * minus.size());
  const char other = decimal == ',' ? '.' : ',';
  const std::size_t whole =
      is_grouped(cell.substr(0, cell.find(decimal)), other) ? cell.find(decimal) : 0;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if (cell[i] != other) {
      spelling += cell[i] == decimal ? '.' : cell[i];
    } else if (i >= whole) {
      return spelling.clear();
    }
  }
  if (cell.ends_with(',')) spelling.clear();
}

// With either decimal mark.
inline bool reads_as_number(std::string_view cell) {
  std::string spelling;
  for (const char decimal : {'.', ','}) {
    respell(spelling, cell, decimal);
    if (parse_number(spelling)) return true;
  }
  return false;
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
