// What a caller can tell load_table about a text file.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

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
};

}  // namespace fg
