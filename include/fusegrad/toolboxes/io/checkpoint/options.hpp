// What a caller can tell `load` about a file's keys, and what it hears back.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace fg {

/// A part is one or more whole names from the start of a key, such as "encoder" or "blocks.0".
struct LoadOptions {
  /// The part of the file to read. The rest is passed over.
  std::string prefix{};
  /// {the file's part, the object's part}, within `prefix`. The first that fits a key is used.
  std::vector<std::pair<std::string, std::string>> rename{};
  /// If false, keys that only the file or only the object has are reported, and are no error.
  bool strict = true;
};

struct LoadReport {
  std::vector<std::string> missing_keys;     ///< of the object, which keeps those values
  std::vector<std::string> unexpected_keys;  ///< of the file
};

}  // namespace fg
