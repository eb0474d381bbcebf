// Reads nested calls such as "Where(Less({0}, 0), Neg({0}), {0})", in which {0} is the first
// operand.
#pragma once

#include <limits>
#include <string_view>
#include <vector>

#include "fusegrad/base/error.hpp"
#include "fusegrad/toolboxes/io/numbers.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

template <class... Lazy>
struct Spelling {
  std::string_view name;  // of a call
  std::vector<Spelling> parts;
  int operand = -1;
  double number = 0;  // if it is neither of those

  // `owner` is for the message.
  static Spelling of(std::string_view text, std::string_view owner) {
    std::string_view rest = text;
    Spelling whole;
    if (!whole.read(rest) || !rest.empty())
      fail("export_onnx: the spelling of ", owner,
           " is no call such as \"Add({0}, 1)\": ", excerpt(text));
    return whole;
  }

 private:
  static bool takes(std::string_view& text, char mark) {
    const bool found = text.starts_with(mark);
    if (found) text.remove_prefix(text.size() > 1 && text[1] == ' ' ? 2 : 1);
    return found;
  }

  bool read(std::string_view& text) {
    const std::string_view word = text.substr(0, text.find_first_of("(,)"));
    text.remove_prefix(word.size());
    if (takes(text, '(')) {
      name = word;
      do {
        if (!parts.emplace_back().read(text)) return false;
      } while (takes(text, ','));
      return takes(text, ')') && !name.empty();
    }
    if (word.size() == 3 && word[0] == '{' && word[2] == '}') return (operand = word[1] - '0') >= 0;
    if (word == "inf") return number = std::numeric_limits<double>::infinity(), true;
    if (word == "nan") return number = std::numeric_limits<double>::quiet_NaN(), true;
    return !word.empty() && read_number(word, number).ptr == word.data() + word.size();
  }
};

}  // namespace fg::detail
