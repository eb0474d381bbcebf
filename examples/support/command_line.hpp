// The examples' command lines.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iterator>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace demo {

inline long long whole_number(const std::string& name, const std::string& text, long long least) {
  long long value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || value < least) {
    throw std::invalid_argument(name + " needs a whole number of at least " +
                                std::to_string(least) + ", but got \"" + text + "\"");
  }
  return value;
}

// Each read removes what it has used, so that `finish` can refuse the rest.
class CommandLine {
 public:
  CommandLine(int argc, char** argv) : words_(argv + 1, argv + argc) {}

  bool flag(const std::string& name) { return std::erase(words_, name) > 0; }

  // `--name VALUE` or `--name=VALUE`.
  std::optional<std::string> take(const std::string& name) {
    const auto word = std::find_if(words_.begin(), words_.end(), [&](const std::string& w) {
      return w == name || w.starts_with(name + "=");
    });
    if (word == words_.end()) return std::nullopt;
    const bool joined = *word != name;
    if (!joined && word + 1 == words_.end()) throw std::invalid_argument(name + " needs a value");
    std::string value = joined ? word->substr(name.size() + 1) : word[1];
    words_.erase(word, word + (joined ? 1 : 2));
    return value;
  }

  std::string text(const std::string& name) {
    const std::optional<std::string> value = take(name);
    if (!value) throw std::invalid_argument(name + " is missing; see --help");
    return *value;
  }

  long long integer(const std::string& name, long long otherwise, long long least) {
    const std::optional<std::string> given = take(name);
    return given ? whole_number(name, *given, least) : otherwise;
  }

  // `--name 0,2,3`
  std::vector<int> integers(const std::string& name) {
    const std::optional<std::string> given = take(name);
    std::vector<int> values;
    for (std::size_t at = 0; given && at <= given->size();) {
      const std::size_t end = std::min(given->find(',', at), given->size());
      const auto [stop, error] =
          std::from_chars(given->data() + at, given->data() + end, values.emplace_back());
      if (error != std::errc{} || stop != given->data() + end)
        throw std::invalid_argument(name + " needs a list such as 0,1,2, but got \"" + *given +
                                    "\"");
      at = end + 1;
    }
    return values;
  }

  long long seed() { return integer("--seed", 0, 0); }

  // Read after all options.
  std::string positional(const std::string& what, const char* otherwise = nullptr) {
    const auto word = std::find_if(words_.begin(), words_.end(),
                                   [](const std::string& w) { return !w.starts_with("--"); });
    if (word == words_.end() && otherwise != nullptr) return otherwise;
    if (word == words_.end()) throw std::invalid_argument(what + " is missing; see --help");
    std::string value = *word;
    words_.erase(word);
    return value;
  }

  void finish() const {
    if (words_.empty()) return;
    throw std::invalid_argument("unknown or repeated argument \"" + words_[0] + "\"; see --help");
  }

 private:
  std::vector<std::string> words_;
};

// Handles --help, and turns a failure into one message and a non-zero exit.
inline int run(int argc, char** argv, const char* usage, void (*example)(CommandLine&)) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // so that progress shows through a pipe
  try {
    CommandLine line(argc, argv);
    if (line.flag("--help") || line.flag("-h")) {
      std::puts(usage);
    } else {
      example(line);
    }
    return EXIT_SUCCESS;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "error: %s\n", failure.what());
    return EXIT_FAILURE;
  }
}

}  // namespace demo
