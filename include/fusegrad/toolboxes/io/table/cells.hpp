// Reads a cell as a number, whatever the locale.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "fusegrad/toolboxes/io/numbers.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

// Whether a number that is out of range is too large, and not too small.
FG_LAZY [[gnu::cold]] bool is_huge(std::string_view number) {
  const std::size_t mark = (std::min)(number.find_first_of("eE"), number.size());
  std::string_view power = number.substr((std::min)(mark + 1, number.size()));
  if (power.starts_with('+')) power.remove_prefix(1);
  std::int32_t exponent = 0;
  if (read_integer(power.data(), power.data() + power.size(), exponent).ec ==
      std::errc::result_out_of_range)
    return !power.starts_with('-');
  const auto point = static_cast<std::int64_t>((std::min)(number.find('.'), mark));
  return point - static_cast<std::int64_t>(number.find_first_of("123456789")) + exponent > 0;
}

template <class T>
struct Parsed {
  T value = 0;
  bool is_number = false;
  bool is_too_large = false;
};

// The whole cell as a number with a decimal point, rounded to T. "nan" and "inf" are not numbers
// here.
template <class T>
Parsed<T> parse_number(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  const std::size_t first = cell.starts_with('-') ? 1 : 0;
  if (cell.size() <= first || (cell[first] != '.' && !is_digit(cell[first]))) return {};
  T value = first == 0 ? T{0} : -T{0};  // It stays so if it is out of range.
  const auto [end, error] = read_number(cell, value);
  if (end != cell.data() + cell.size()) return {};
  return {value, true, error != std::errc{} && is_huge(cell)};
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
FG_LAZY void respell(std::string& spelling, std::string_view cell, char decimal) {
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

// How programs write a value that is missing.
FG_LAZY bool is_gap(std::string_view cell) {
  const std::string lower =
      lower_case(cell.substr(cell.starts_with('-') || cell.starts_with('+') ? 1 : 0, 16));
  for (const char* missing : {"nan", "n/a", "#n/a", "null", "none"}) {
    if (lower == missing) return true;
  }
  return cell.empty() || cell == "NA";  // but "Na" is sodium
}

}  // namespace fg::detail
