// Points to the Python tool, for the formats that only it reads.
#pragma once

#include <string>
#include <string_view>

#include "fusegrad/base/error.hpp"

namespace fg::detail {

// The path is quoted for a POSIX shell.
FG_LAZY [[gnu::cold]] std::string command_for(const char* verb, const std::string& path) {
  std::string quoted = path.starts_with('-') ? "./" : "";
  for (const char& c : path) quoted += c == '\'' ? "'\\''" : std::string_view(&c, 1);
  return message_of("With fusegrad's Python package, run:\n  fusegrad ", verb, " '", quoted, "'");
}

FG_LAZY void check_needs_no_converting(const std::string& path, std::string_view start) {
  const bool is_matlab = start.starts_with("MATLAB 5.0 MAT") || start.starts_with("MATLAB 7.3 MAT");
  if (is_matlab || (start.starts_with("PK\3\4") && path.ends_with(".npz"))) {
    fail(path, is_matlab ? " is a MATLAB file. " : " is a zip archive of arrays. ",
         command_for("convert", path));
  }
}

}  // namespace fg::detail
