// What stands at a path that is about to be written, and what a new file must take over from it.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "fusegrad/toolboxes/io/files/read_file.hpp"
#include "fusegrad/toolboxes/io/numbers.hpp"

#if defined(__unix__) || defined(__APPLE__)
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#endif
#if defined(__linux__)
#include <sys/xattr.h>
#endif

namespace fg::detail {

#if defined(__unix__) || defined(__APPLE__)

FG_LAZY class Destination {
 public:
  explicit Destination(const std::string& given) : path_(given) {
    exists_ = ::stat(given.c_str(), &old_) == 0;
    if (!exists_ && errno != ENOENT) fail("cannot write ", given, ": ", std::strerror(errno));
    std::error_code no_link;
    while (!names_descriptor()) {
      const std::filesystem::path link = std::filesystem::read_symlink(path_, no_link);
      if (no_link) break;
      path_ = path_.parent_path() / link;
    }
    if (exists_ && !is_stream() && ::access(given.c_str(), W_OK) != 0)
      fail("cannot write ", given, ": ", std::strerror(errno));
  }

  // After following links.
  const std::filesystem::path& path() const { return path_; }

  // A pipe, a device or an open file such as /dev/stdout, which is added to and never replaced.
  bool is_stream() const { return exists_ && (!S_ISREG(old_.st_mode) || names_descriptor()); }

  // The program's own descriptor is written where it stands, after what was printed to it.
  File open_stream() const {
    struct stat own{};
    const int number = descriptor();
    if (!names_descriptor() || ::fstat(number, &own) != 0 || own.st_dev != old_.st_dev ||
        own.st_ino != old_.st_ino)
      return open_file(path_, "ab");
    std::fflush(nullptr);
    const int copy = ::dup(number);
    File file(copy < 0 ? nullptr : ::fdopen(copy, "wb"));
    if (!file && copy >= 0) ::close(copy);
    return file;
  }

  // Returns whether the temporary file now has the old file's owner and group. Some file systems
  // have no permissions, which is no reason to lose the data.
  bool pass_rights_to(const File& temporary) const {
    if (!exists_) return true;
    const int number = ::fileno(temporary.get());
    struct stat made{};
    const bool has_owner =
        (::fstat(number, &made) == 0 && made.st_uid == old_.st_uid && made.st_gid == old_.st_gid) ||
        ::fchown(number, old_.st_uid, old_.st_gid) == 0;
    ::fchmod(number, has_owner ? old_.st_mode & 0777 : 0600);
#if defined(__linux__)
    constexpr const char* access_list = "system.posix_acl_access";
    char entries[4096];
    const ssize_t size = ::getxattr(path_.c_str(), access_list, entries, sizeof entries);
    if (has_owner && size > 0) ::fsetxattr(number, access_list, entries, size, 0);
#endif
    return has_owner;
  }

 private:
  // The file's name as a number, or -1.
  int descriptor() const {
    const std::string name = path_.filename();
    int number = -1;
    const char* const end = name.data() + name.size();
    return read_integer(name.data(), end, number).ptr == end ? number : -1;
  }

  // Whether the path is an entry of /dev/fd, or of another process's such folder.
  bool names_descriptor() const {
    struct stat folder{}, descriptors{};
    return descriptor() >= 0 && ::stat((path_.parent_path() / ".").c_str(), &folder) == 0 &&
           ::stat("/dev/fd", &descriptors) == 0 && folder.st_dev == descriptors.st_dev;
  }

  std::filesystem::path path_;
  bool exists_ = false;
  struct stat old_{};
};

// A file system that cannot do this says EINVAL.
FG_LAZY bool send_to_disk(const File& file) {
#if defined(F_FULLFSYNC)  // macOS's fsync leaves the data in the drive's cache.
  if (::fcntl(::fileno(file.get()), F_FULLFSYNC) == 0) return true;
#endif
  return ::fsync(::fileno(file.get())) == 0 || errno == EINVAL;
}

#else

FG_LAZY class Destination {
 public:
  explicit Destination(const std::string& given) : path_(native_path(given)) {}
  const std::filesystem::path& path() const { return path_; }
  bool is_stream() const { return false; }
  File open_stream() const { return {}; }
  bool pass_rights_to(const File& /*temporary*/) const { return true; }

 private:
  std::filesystem::path path_;
};

FG_LAZY bool send_to_disk([[maybe_unused]] const File& file) {
#if defined(_WIN32)
  return ::_commit(::_fileno(file.get())) == 0;
#else
  return true;
#endif
}

#endif

}  // namespace fg::detail
