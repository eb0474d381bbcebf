// Lays out rows of text in columns.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "fusegrad/base/compiled.hpp"

namespace fg::detail {

// The first column is aligned to the left, and the rest to the right.
FG_FUNC std::string as_table(const std::vector<std::vector<std::string>>& rows);

#if !defined(FG_COMPILED) || defined(FG_SRC_INSPECT)
FG_FUNC std::string as_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = (std::max)(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    text += row[0] + std::string(widths[0] - row[0].size(), ' ');
    for (std::size_t i = 1; i < row.size(); ++i)
      text += std::string(2 + widths[i] - row[i].size(), ' ') + row[i];
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}
#endif

}  // namespace fg::detail
