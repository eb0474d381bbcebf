// Writes a file so that, whatever happens meanwhile, the old bytes or the new ones are on the disk.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>

#include "fusegrad/io/destination.hpp"

namespace fg::detail {

inline bool write_all(const File& file, std::string_view bytes) {
  return std::fwrite(bytes.data(), 1, bytes.size(), file.handle()) == bytes.size() &&
         std::fflush(file.handle()) == 0;
}

// Only root can give a draft to another user. Anyone else keeps the owner by writing into the old
// file, while the draft holds a whole copy.
inline void overwrite(const std::string& path, std::string_view bytes, const std::string& draft) {
  File file;
  if (!file.open(path, "wb") || !write_all(file, bytes) || !send_to_disk(file) || !file.close())
    fail("cannot write ", path, ": ", std::strerror(errno), "; the new data is whole in ", draft);
  std::remove(draft.c_str());
}

// The bytes go to a new file beside the old one, which takes its name once it is on the disk.
inline void replace_file(const std::string& path, std::string_view bytes) {
  const Destination to(path);
  File file;
  if (to.is_stream()) {
    if (to.open_stream(file) && write_all(file, bytes) && file.close()) return;
    fail("cannot write ", path, ": ", std::strerror(errno));
  }
  const std::string folder = folder_of(to.path());
  std::string draft;
  for (int attempt = 0; file.handle() == nullptr; ++attempt) {
    draft = message_of(folder, ".fusegrad-", process_number(), "-", attempt, ".tmp");
    if (!file.open(draft, "wbx") && errno != EEXIST)
      fail("cannot create ", path, ": ", std::strerror(errno));
  }
  const bool can_replace = to.pass_rights_to(file);
  if (!write_all(file, bytes) || !send_to_disk(file) || !file.close() ||
      (can_replace && std::rename(draft.c_str(), to.path().c_str()) != 0)) {
    const int cause = errno;
    file.close();
    std::remove(draft.c_str());
    fail("cannot write ", path, ": ", std::strerror(cause), "; it is as it was");
  }
  if (!can_replace) return overwrite(path, bytes, draft);
  if (file.open(folder + ".", "r") && !send_to_disk(file)) {
    fail(path, " is written, but may not survive a loss of power: ", std::strerror(errno));
  }
}

}  // namespace fg::detail
