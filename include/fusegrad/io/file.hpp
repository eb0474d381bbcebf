// Paths, and reading a whole file.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fusegrad/core/error.hpp"
#include "fusegrad/core/limits.hpp"
#include "fusegrad/io/unicode.hpp"

namespace fg::detail {

// Takes what std::filesystem::path takes, without the time that including it costs every user.
template <class Path>
std::string path_text(const Path& path) {
  if constexpr (requires { path.string(); }) {
    return path.string();
  } else if constexpr (requires { path.path().string(); }) {
    return path.path().string();
  } else {
    return to_utf8(std::basic_string_view<std::remove_cvref_t<decltype(path[0])>>(path));
  }
}

class File {
 public:
  File() = default;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(); }

  // These set errno if they fail.
  bool open(const std::string& path, const char* mode) {
    return (handle_ = std::fopen(path.c_str(), mode)) != nullptr;
  }
  bool adopt(std::FILE* opened) { return (handle_ = opened) != nullptr; }
  bool close() { return handle_ == nullptr || std::fclose(std::exchange(handle_, nullptr)) == 0; }

  std::FILE* handle() const { return handle_; }

 private:
  std::FILE* handle_ = nullptr;
};

// check_start(first bytes) can refuse a large file of the wrong kind before the rest is read.
template <class Check>
std::string read_file(const std::string& path, Check check_start) {
  File file;
  if (!file.open(path, "rb")) fail("cannot open ", path, ": ", std::strerror(errno));
  constexpr std::size_t block = 1 << 16;
  std::string bytes;
  const auto read_block = [&] {
    const std::size_t before = bytes.size();
    within_memory(path.c_str(), [&] { bytes.resize(before + block); });
    const std::size_t got = std::fread(bytes.data() + before, 1, block, file.handle());
    if (std::ferror(file.handle()) != 0) fail("cannot read ", path, ": ", std::strerror(errno));
    bytes.resize(before + got);
    return got == block;
  };
  bool more = read_block();
  check_start(std::string_view(bytes));
  if (more && std::fseek(file.handle(), 0, SEEK_END) == 0) {  // A pipe has no size.
    const long size = std::ftell(file.handle());
    if (std::fseek(file.handle(), block, SEEK_SET) != 0)
      fail("cannot read ", path, ": ", std::strerror(errno));
    if (size > 0)
      within_memory(path.c_str(), [&] { bytes.reserve(static_cast<std::size_t>(size) + block); });
  }
  while (more) more = read_block();
  return bytes;
}

template <class Path>
std::string read_file(const Path& path) {
  return read_file(path_text(path), [](std::string_view /*start*/) {});
}

}  // namespace fg::detail
