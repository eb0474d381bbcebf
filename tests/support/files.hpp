// Files that a test writes and reads.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace test {

inline std::string reference_file(const std::string& name) { return TEST_REFERENCE_DIR "/" + name; }

inline std::string bytes_of(const std::string& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

// A new folder, which is removed with all that it holds.
class Folder {
 public:
  Folder() : path_((std::filesystem::temp_directory_path() / "fusegrad-XXXXXX").string()) {
    if (mkdtemp(path_.data()) == nullptr) std::abort();
  }
  ~Folder() { std::filesystem::remove_all(path_); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  std::string write(const std::string& name, const std::string& bytes) const {
    std::filesystem::remove(*this /
                            name);  // Overwriting makes some file systems wait for the disk.
    std::ofstream(*this / name, std::ios::binary) << bytes;
    return *this / name;
  }

  auto count() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

 private:
  std::string path_;
};

// Its status is 0 if work() is true.
pid_t start_process(auto work) {
  const pid_t child = fork();
  if (child != 0) return child;
  try {
    std::_Exit(work() ? 0 : 1);
  } catch (...) {
    std::_Exit(2);
  }
}

inline int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace test
