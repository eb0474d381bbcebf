// Finds a text table's encoding, and gives its text as UTF-8.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "fusegrad/toolboxes/io/command.hpp"
#include "fusegrad/toolboxes/io/elements.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

FG_LAZY std::string utf8_of_windows_1252(std::string_view bytes) {
  // 0x80 to 0x9F. All other bytes are their own code points.
  constexpr std::u16string_view differing =
      u"\u20AC\x81\u201A\u0192\u201E\u2026\u2020\u2021\u02C6\u2030\u0160\u2039\u0152\x8D\u017D\x8F"
      u"\x90\u2018\u2019\u201C\u201D\u2022\u2013\u2014\u02DC\u2122\u0161\u203A\u0153\x9D\u017E"
      u"\u0178";
  return utf8_of_units(bytes.size(), [&](std::size_t i) -> std::uint32_t {
    const auto byte = static_cast<unsigned char>(bytes[i]);
    return byte >> 5 == 4 ? differing[byte - 0x80] : byte;
  });
}

// The position of the zero byte in a UTF-16 file's ASCII characters, if it is one.
FG_LAZY std::optional<std::size_t> utf16_high_byte(std::string_view start) {
  if (start.starts_with("\xFF\xFE")) return 1;
  if (start.starts_with("\xFE\xFF")) return 0;
  if (start.size() < 4 || (start[0] == 0) == (start[1] == 0)) return {};
  const std::size_t high = start[0] == 0 ? 0 : 1;
  if (start[2 + high] != 0 || start[3 - high] == 0) return {};
  return high;
}

FG_LAZY void check_is_text(const std::string& path, std::string_view text) {
  check_needs_no_converting(path, text);
  if (text.starts_with("PK\3\4"))
    fail(path, ": it is a zip archive, such as .xlsx; save the table as CSV or .npy");
  const std::size_t zero = text.find('\0');
  if (zero == text.npos) return;
  fail(path, ", line ", 1 + std::count(text.begin(), text.begin() + zero, '\n'),
       ": neither text nor .npy: it holds binary data");
}

FG_LAZY std::string decoded_text(const std::string& path, std::string bytes) {
  if (const auto high = utf16_high_byte(bytes)) {
    if (bytes.size() % 2 != 0) fail(path, ": the UTF-16 text ends within a character");
    bytes = utf8_of_units(bytes.size() / 2, [&](std::size_t i) {
      return static_cast<std::uint32_t>(unsigned_at(&bytes[2 * i], 2, *high == 0));
    });
  }
  check_is_text(path, bytes);
  std::size_t marks = 0;  // Converting a file can add a second.
  while (std::string_view(bytes).substr(marks).starts_with("\xEF\xBB\xBF")) marks += 3;
  bytes.erase(0, marks);
  if (bytes.ends_with('\x1A')) bytes.pop_back();  // DOS's end of file
  return is_utf8(bytes) ? std::move(bytes) : utf8_of_windows_1252(bytes);
}

}  // namespace fg::detail
