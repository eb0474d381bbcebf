// Writes a file so that, whatever happens meanwhile, the old bytes or the new ones are on the disk.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>

#include "fusegrad/base/compiled.hpp"
#include "fusegrad/toolboxes/io/files/path.hpp"

#if !defined(FG_COMPILED) || defined(FG_SRC_FILES)
#include "fusegrad/base/host/process.hpp"
#include "fusegrad/toolboxes/io/files/destination.hpp"
#endif

namespace fg::detail {

// The bytes go to a new file beside the old one, which takes its name once it is on the disk.
FG_FUNC void replace_file(const std::string& path, std::string_view bytes);

#if !defined(FG_COMPILED) || defined(FG_SRC_FILES)
FG_LAZY bool write_all(const File& file, std::string_view bytes) {
  return std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
         std::fflush(file.get()) == 0;
}

// Only root can give a temporary file to another user. Anyone else keeps the owner by writing into
// the old file, while the temporary file holds a whole copy.
FG_LAZY void overwrite(const std::string& path, std::string_view bytes,
                       const std::string& temporary) {
  File file = open_file(path, "wb");
  if (!file || !write_all(file, bytes) || !send_to_disk(file) || !close_file(file))
    fail("cannot write ", path, ": ", std::strerror(errno), "; the new data is whole in ",
         temporary);
  std::remove(temporary.c_str());
}

FG_FUNC void replace_file(const std::string& path, std::string_view bytes) {
  const Destination<> to(path);
  if (to.is_stream()) {
    File file = to.open_stream();
    if (file && write_all(file, bytes) && close_file(file)) return;
    fail("cannot write ", path, ": ", std::strerror(errno));
  }
  const std::filesystem::path folder = to.path().parent_path();
  std::string temporary;
  File file;
  for (int attempt = 0; !file; ++attempt) {
    temporary = text_of(folder / message_of(".fusegrad-", process_number(), "-", attempt, ".tmp"));
    file = create_file(temporary);
    if (!file && errno != EEXIST) fail("cannot create ", path, ": ", std::strerror(errno));
  }
  const bool can_replace = to.pass_rights_to(file);
  std::error_code error;
  if (!write_all(file, bytes) || !send_to_disk(file) || !close_file(file)) {
    error.assign(errno, std::generic_category());
  } else if (can_replace) {  // On Windows, std::rename would refuse a name that is taken.
    std::filesystem::rename(native_path(temporary), to.path(), error);
  }
  if (error) {
    const std::string cause = error.message();
    file.reset();
    std::filesystem::remove(native_path(temporary), error);
    fail("cannot write ", path, ": ", cause, "; it is as it was");
  }
  if (!can_replace) return overwrite(path, bytes, temporary);
  file = open_file(text_of(folder / "."), "r");
  if (file && !send_to_disk(file)) {
    fail(path, " is written, but may not survive a loss of power: ", std::strerror(errno));
  }
}
#endif

}  // namespace fg::detail
