// One array or number of an object in memory.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/toolboxes/io/elements.hpp"

namespace fg::detail {

using TensorShape = std::vector<std::uint64_t>;

struct Entry {
  std::string key;
  Encoding encoding;
  char* data = nullptr;
  std::size_t count = 1;
  TensorShape shape{};
  bool column_major = false;
  bool trained = false;
  bool optional = false;   // A file may lack it.
  bool is_staged = false;  // It lies in a copy, which may be written before a load is certain.

  // A std::vector takes its length from the file.
  void* vector = nullptr;
  char* (*resize)(void* vector, std::size_t count) = nullptr;

  // What a load has found for it in the file. The encoding is unknown if there is nothing.
  Encoding stored_as{};
  std::string_view stored{};

  // By its position in a file, which is row-major.
  char* element(std::size_t i) const {
    return data + (column_major ? i % shape[1] * shape[0] + i / shape[1] : i) * encoding.bytes;
  }
};

}  // namespace fg::detail
