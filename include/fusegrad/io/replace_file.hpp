// Writes a file so that, whatever happens meanwhile, its path holds the old bytes or the new ones.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>

#include "fusegrad/io/file.hpp"

#if defined(__unix__) || defined(__APPLE__)
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace fg::detail {

// With its last slash.
inline std::string folder_of(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

// What stands at a path before it is written.
struct Destination {
  std::string path;        // after following links
  bool is_stream = false;  // a pipe or a device, which must not be replaced
  int permissions = -1;    // of the old file
};

#if defined(__unix__) || defined(__APPLE__)

inline Destination destination_of(const std::string& path) {
  Destination found{path};
  struct stat old{};
  if (::stat(path.c_str(), &old) == 0) {
    if (::access(path.c_str(), W_OK) != 0) fail("cannot write ", path, ": ", std::strerror(errno));
    if (!S_ISREG(old.st_mode)) return {path, true};
    found.permissions = static_cast<int>(old.st_mode & 0777);
  } else if (errno != ENOENT) {
    fail("cannot write ", path, ": ", std::strerror(errno));
  }
  char link[4096];
  for (ssize_t size = 0; (size = ::readlink(found.path.c_str(), link, sizeof link)) > 0;) {
    found.path = (link[0] == '/' ? "" : folder_of(found.path)).append(link, size);
  }
  return found;
}

inline long process_number() { return ::getpid(); }

// Some file systems have no permissions, which is no reason to lose the data.
inline void try_to_permit(const File& file, int permissions) {
  if (permissions >= 0) ::fchmod(::fileno(file.handle()), static_cast<mode_t>(permissions));
}

// A file system that cannot do this says EINVAL.
inline bool send_to_disk(const File& file) {
  return ::fsync(::fileno(file.handle())) == 0 || errno == EINVAL;
}

#else

inline Destination destination_of(const std::string& path) { return {path}; }
inline long process_number() { return 0; }
inline void try_to_permit(const File& /*file*/, int /*permissions*/) {}
inline bool send_to_disk(const File& /*file*/) { return true; }

#endif

inline bool write_all(const File& file, std::string_view bytes) {
  return std::fwrite(bytes.data(), 1, bytes.size(), file.handle()) == bytes.size() &&
         std::fflush(file.handle()) == 0;
}

// The bytes go to a new file beside the old one, which takes its name once it is on the disk.
inline void replace_file(const std::string& path, std::string_view bytes) {
  const Destination to = destination_of(path);
  File file;
  if (to.is_stream) {
    if (file.open(path, "wb") && write_all(file, bytes) && file.close()) return;
    fail("cannot write ", path, ": ", std::strerror(errno));
  }
  const std::string folder = folder_of(to.path);
  std::string draft;
  for (int attempt = 0; file.handle() == nullptr; ++attempt) {
    draft = message_of(folder, ".fusegrad-", process_number(), "-", attempt, ".tmp");
    if (!file.open(draft, "wbx") && errno != EEXIST)
      fail("cannot create ", path, ": ", std::strerror(errno));
  }
  try_to_permit(file, to.permissions);
  if (!write_all(file, bytes) || !send_to_disk(file) || !file.close() ||
      std::rename(draft.c_str(), to.path.c_str()) != 0) {
    const int cause = errno;
    file.close();
    std::remove(draft.c_str());
    fail("cannot write ", path, ": ", std::strerror(cause), "; it is as it was");
  }
  if (file.open(folder + ".", "r") && !send_to_disk(file)) {
    fail(path, " is written, but may not survive a loss of power: ", std::strerror(errno));
  }
}

}  // namespace fg::detail
