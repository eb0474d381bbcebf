// Writes a column's name so that it stays text.
#pragma once

#include <string>
#include <string_view>

namespace fg::detail {

// A spreadsheet evaluates a name that starts like a formula, even in quotes. This makes it text.
inline constexpr std::string_view text_mark = "' ";

inline bool needs_text_mark(std::string_view name) {
  while (name.starts_with(text_mark)) name.remove_prefix(text_mark.size());
  const std::size_t first = name.find_first_not_of(" \t\r\n");
  return first != name.npos && std::string_view("=+-@").find(name[first]) != name.npos;
}

inline void append_quoted(std::string& line, std::string_view name) {
  line += '"';
  if (needs_text_mark(name)) line += text_mark;
  for (const char c : name) line.append(c == '"' ? 2 : 1, c);
  line += '"';
}

}  // namespace fg::detail
