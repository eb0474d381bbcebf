// Reads JSON from front to back, and keeps nothing of what it passes over.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "fusegrad/base/error.hpp"
#include "fusegrad/toolboxes/io/numbers.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

FG_LAZY class JsonReader {
 public:
  // `what` starts each message.
  JsonReader(std::string what, std::string_view text) : what_(std::move(what)), text_(text) {
    if (!is_utf8(text)) fail(what_, " is damaged: it is not UTF-8");
  }

  // visit(name) reads or skips each member's value.
  template <class Visit>
  void object(Visit visit) {
    sequence('{', '}', [&] {
      std::string name = string();
      expect(':');
      visit(std::move(name));
    });
  }

  template <class Visit>
  void array(Visit visit) {
    sequence('[', ']', visit);
  }

  std::string string() {
    expect('"');
    std::string value;
    while (!take("\"")) {
      if (at_ == text_.size() || static_cast<unsigned char>(text_[at_]) < ' ')
        refuse("a closing quote");
      if (text_.substr(at_).starts_with("\\u")) {
        std::u16string units;
        while (take("\\u")) units += static_cast<char16_t>(hexadecimal_unit());
        value +=
            utf8_of_units(units.size(), [&](std::size_t i) -> std::uint32_t { return units[i]; });
      } else {
        value += take("\\") ? escaped() : text_[at_++];
      }
    }
    return value;
  }

  std::uint64_t natural() {
    skip_spaces();
    std::uint64_t value = 0;
    const char* first = text_.data() + at_;
    const auto [end, error] = read_integer(first, text_.data() + text_.size(), value);
    if (error != std::errc{}) refuse("a whole number from 0 to 2^64 - 1");
    at_ += static_cast<std::size_t>(end - first);
    return value;
  }

  bool null() { return skip_spaces(), take("null"); }

  void skip_value() {
    if (null() || take("true") || take("false")) return;
    const char first = at_ < text_.size() ? text_[at_] : ' ';
    if (first == '{') return object([&](const std::string& /*name*/) { skip_value(); });
    if (first == '[') return array([&] { skip_value(); });
    if (first == '"') return static_cast<void>(string());
    if (skip_any_of("0123456789+-.eE") == 0) refuse("a value");
  }

  void end() {
    skip_spaces();
    if (at_ != text_.size()) refuse("nothing but spaces");
  }

 private:
  static constexpr int deepest_nesting = 64;

  [[noreturn]] void refuse(const std::string& expected) const {
    fail(what_, " is damaged: ", expected, " should stand at its byte ", at_, ", but there is ",
         excerpt(text_.substr(at_), 20));
  }

  std::size_t skip_any_of(std::string_view characters) {
    const std::size_t start = at_;
    while (at_ < text_.size() && characters.find(text_[at_]) != characters.npos) ++at_;
    return at_ - start;
  }
  void skip_spaces() { skip_any_of(" \t\r\n"); }

  bool take(std::string_view word) {
    const bool found = text_.substr(at_).starts_with(word);
    at_ += found ? word.size() : 0;
    return found;
  }

  bool take_mark(char mark) { return skip_spaces(), take({&mark, 1}); }

  void expect(char mark) {
    if (!take_mark(mark)) refuse({'\'', mark, '\''});
  }

  template <class Item>
  void sequence(char open, char close, Item item) {
    expect(open);
    if (++depth_ > deepest_nesting)
      fail(what_, " nests deeper than the limit of ", deepest_nesting);
    if (!take_mark(close)) {
      do {
        item();
      } while (take_mark(','));
      expect(close);
    }
    --depth_;
  }

  char escaped() {
    const std::size_t kind =
        at_ < text_.size() ? std::string_view("\"\\/bfnrt").find(text_[at_]) : text_.npos;
    if (kind == text_.npos) refuse("an escape");
    ++at_;
    return "\"\\/\b\f\n\r\t"[kind];
  }

  unsigned hexadecimal_unit() {
    const std::string_view digits = text_.substr(at_, 4);
    unsigned unit = 0;
    const char* end = read_integer(digits.data(), digits.data() + digits.size(), unit, 16).ptr;
    if (end - digits.data() != 4) refuse("four hexadecimal digits");
    at_ += 4;
    return unit;
  }

  std::string what_;
  std::string_view text_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace fg::detail
