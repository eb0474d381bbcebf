// Opens files, and reads a whole one.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "fusegrad/base/error.hpp"
#include "fusegrad/base/limits.hpp"
#include "fusegrad/toolboxes/io/files/path.hpp"

#if defined(_WIN32)
#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>
#endif

namespace fg::detail {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

using File = std::unique_ptr<std::FILE, CloseFile>;

// This and the next two set errno if they fail.
FG_LAZY File open_file(const std::string& path, const char* mode) {
#if defined(_WIN32)
  const std::wstring wide_mode(mode, mode + std::strlen(mode));
  return File(::_wfopen(native_path(path).c_str(), wide_mode.c_str()));
#else
  return File(std::fopen(path.c_str(), mode));
#endif
}

// Only if there is none of that name.
FG_LAZY File create_file(const std::string& path) {
#if defined(_WIN32)  // Its older C library ignores the mode "x".
  const int number = ::_wopen(native_path(path).c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY,
                              _S_IREAD | _S_IWRITE);
  return File(number < 0 ? nullptr : ::_fdopen(number, "wb"));
#else
  return open_file(path, "wbx");
#endif
}

FG_LAZY bool close_file(File& file) { return std::fclose(file.release()) == 0; }

// check_start(first bytes) can refuse a large file of the wrong kind before the rest is read.
template <class Check>
std::string read_file(const std::string& path, Check check_start) {
  const File file = open_file(path, "rb");
  if (!file) fail("cannot open ", path, ": ", std::strerror(errno));
  constexpr std::size_t block = 1 << 16;
  std::string bytes;
  const auto read_block = [&] {
    const std::size_t before = bytes.size();
    within_memory(path.c_str(), [&] { bytes.resize(before + block); });
    const std::size_t got = std::fread(bytes.data() + before, 1, block, file.get());
    if (std::ferror(file.get()) != 0) fail("cannot read ", path, ": ", std::strerror(errno));
    bytes.resize(before + got);
    return got == block;
  };
  bool more = read_block();
  check_start(std::string_view(bytes));
  std::error_code unknown;  // A pipe has no size.
  if (const auto size = std::filesystem::file_size(native_path(path), unknown); more && !unknown)
    within_memory(path.c_str(), [&] { bytes.reserve(static_cast<std::size_t>(size) + block); });
  while (more) more = read_block();
  return bytes;
}

}  // namespace fg::detail
