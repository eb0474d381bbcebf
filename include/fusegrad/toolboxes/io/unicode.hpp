// Text in other encodings as UTF-8, names without their case, and excerpts for messages.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "fusegrad/base/error.hpp"

namespace fg::detail {

inline void append_utf8(std::string& text, std::uint32_t point) {
  const int extra = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>((extra == 0 ? 0 : 0xFF80U >> extra) | point >> (6 * extra));
  for (int left = extra; left-- > 0;)
    text += static_cast<char>(0x80 | (point >> (6 * left) & 0x3F));
}

// unit(i) is a unit of UTF-16 or UTF-32. Half a surrogate pair becomes the replacement character.
template <class Unit>
std::string utf8_of_units(std::size_t count, Unit unit) {
  std::string text;
  text.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    std::uint32_t point = unit(i);
    if (point >> 10 == 0x36 && i + 1 < count && unit(i + 1) >> 10 == 0x37) {
      point = 0x10000 + ((point & 0x3FF) << 10) + (unit(++i) & 0x3FF);
    }
    append_utf8(text, point >> 11 == 0x1B ? 0xFFFD : point);
  }
  return text;
}

inline constexpr std::uint32_t no_character = ~std::uint32_t{0};

// Takes the first character off UTF-8 text, or one byte if it starts with none.
inline std::uint32_t take_character(std::string_view& text) {
  const auto byte = [&](int i) -> std::uint32_t { return static_cast<unsigned char>(text[i]); };
  const int length = std::countl_one(static_cast<unsigned char>(text[0]));
  std::uint32_t point = byte(0) & 0x7FU >> length;
  bool valid = length != 1 && length <= 4 && static_cast<std::size_t>(length) <= text.size();
  for (int i = 1; valid && i < length; ++i) {
    valid = byte(i) >> 6 == 2;
    point = point << 6 | (byte(i) & 0x3F);
  }
  constexpr std::uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  valid = valid && point >= least[length] && point <= 0x10FFFF && point >> 11 != 0x1B;
  text.remove_prefix(valid && length > 0 ? length : 1);
  return valid ? point : no_character;
}

inline bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    std::uint64_t eight = 0x80;
    if (text.size() >= sizeof eight) std::memcpy(&eight, text.data(), sizeof eight);
    if ((eight & 0x8080808080808080U) == 0) {
      text.remove_prefix(sizeof eight);
    } else if (take_character(text) == no_character) {
      return false;
    }
  }
  return true;
}

// For the Western European, Greek and Russian alphabets.
FG_LAZY std::string lower_case(std::string_view text) {
  std::string lower;
  while (!text.empty()) {
    const std::uint32_t c = take_character(text);
    const bool capital = (c >= 'A' && c <= 'Z') || (c >= 0xC0 && c <= 0xDE && c != 0xD7) ||
                         (c >= 0x391 && c <= 0x3A9) || (c >= 0x410 && c <= 0x42F);
    append_utf8(lower, c == no_character ? 0xFFFD : capital ? c + 0x20 : c);
  }
  return lower;
}

// A file's own text in a message: quoted, short, and without control characters.
FG_LAZY std::string excerpt(std::string_view text, std::size_t most = 60) {
  std::string shown = "\"";
  while (!text.empty() && shown.size() <= most) {
    const std::uint32_t c = take_character(text);
    append_utf8(shown, c == '\t' ? ' ' : c < ' ' || c == no_character ? '?' : c);
  }
  return shown + (text.empty() ? "\"" : "...\"");
}

// Items of a message, of which only the first are spelled out.
template <class Items, class Spell>
std::string listed(const Items& items, Spell spell, const char* separator = ", ") {
  constexpr std::size_t most = 50;
  std::string text;
  for (std::size_t i = 0; i < items.size() && i < most; ++i)
    text.append(i == 0 ? "" : separator).append(spell(items[i]));
  return items.size() > most ? message_of(text, " and ", items.size() - most, " more") : text;
}

}  // namespace fg::detail
