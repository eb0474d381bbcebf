// What a caller can tell load_table about a file.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "fusegrad/base/error.hpp"

namespace fg {

/// What is not given is read off the file, and an error says when one of these is needed.
struct TableOptions {
  /// The columns to read, by name and in this order. Others may hold anything. Empty means all.
  std::vector<std::string> columns{};
  /// Whether a line holds names.
  std::optional<bool> header{};
  /// ' ' stands for any run of spaces and tabs.
  std::optional<char> delimiter{};
  /// '.' or ','. The other may then separate thousands.
  std::optional<char> decimal{};
  /// Lines at the top to pass over.
  std::size_t skip_lines = 0;
  /// Lines at the end to pass over, not counting blank ones.
  std::optional<std::size_t> skip_footer{};
  /// Whether to pass over the row below the header.
  bool units = false;
  /// Whether lines that start with #, % or // are comments.
  std::optional<bool> comments{};
  /// The columns to read, by their places from 0 and in this order, in place of `columns`.
  std::vector<std::size_t> positions{};
  /// Whether empty cells, and those such as NaN, NA or null, are read as NaN.
  bool gaps_as_nan = false;
  /// Rows of data to pass over, and then the most to read.
  std::size_t skip_rows = 0;
  std::optional<std::size_t> max_rows{};
};

namespace detail {

FG_LAZY void check_position(const std::string& path, std::size_t position, std::size_t columns) {
  if (position < columns) return;
  fail(path, ": .positions has ", position, ", but the table's columns are 0 to ", columns - 1);
}

FG_LAZY void check_rows_are_left(const std::string& path, std::size_t skipped, std::size_t rows) {
  if (skipped >= rows)
    fail(path, ": .skip_rows is ", skipped, ", but the table has ", rows, " rows");
}

}  // namespace detail
}  // namespace fg
