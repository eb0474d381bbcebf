// Tells numbers from names.
#pragma once

#include <string>
#include <string_view>

#include "fusegrad/toolboxes/io/table/cells.hpp"
#include "fusegrad/toolboxes/io/table/records.hpp"

namespace fg::detail {

// With either decimal mark.
inline bool reads_as_number(std::string_view cell) {
  std::string spelling;
  for (const char decimal : {'.', ','}) {
    respell(spelling, cell, decimal);
    if (parse_number<double>(spelling).is_number) return true;
  }
  return false;
}

// False for a number, and for what may be a missing or damaged one, such as a date.
inline bool is_word(std::string_view cell) {
  if (cell.find_first_not_of("0123456789+-.,:;/?| \t") == cell.npos || reads_as_number(cell))
    return false;
  if (cell[0] == '#' && comment_mark(cell) == 0) return false;
  const std::string lower = lower_case(cell.substr(cell[0] == '-' || cell[0] == '+' ? 1 : 0, 16));
  return lower != "inf" && lower != "infinity" && !is_gap(cell);
}

}  // namespace fg::detail
