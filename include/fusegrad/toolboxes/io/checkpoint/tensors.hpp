// A tensor in a safetensors file, and what fusegrad adds to that format.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/base/error.hpp"
#include "fusegrad/toolboxes/io/checkpoint/checksum.hpp"
#include "fusegrad/toolboxes/io/checkpoint/entry.hpp"

namespace fg::detail {

inline constexpr int checkpoint_version = 1;
inline constexpr std::string_view version_key = "fusegrad.version";
inline constexpr std::string_view checksum_key = "fusegrad.crc32";
inline constexpr std::uint64_t largest_tensor_header = 100'000'000;

struct Dtype {
  std::string_view name;
  Encoding encoding;
};

inline constexpr Dtype dtypes[] = {
    {"F32", {Encoding::real, 4}},    {"F64", {Encoding::real, 8}},
    {"F16", {Encoding::real, 2}},    {"BF16", {Encoding::brain_float, 2}},
    {"I8", {Encoding::integer, 1}},  {"I16", {Encoding::integer, 2}},
    {"I32", {Encoding::integer, 4}}, {"I64", {Encoding::integer, 8}},
    {"U8", {Encoding::natural, 1}},  {"U16", {Encoding::natural, 2}},
    {"U32", {Encoding::natural, 4}}, {"U64", {Encoding::natural, 8}},
    {"BOOL", {Encoding::boolean, 1}}};

inline Encoding encoding_of(std::string_view dtype) {
  for (const Dtype& known : dtypes) {
    if (known.name == dtype) return known.encoding;
  }
  return {};
}

inline std::string_view dtype_of(Encoding encoding) {
  for (const Dtype& known : dtypes) {
    if (known.encoding.kind == encoding.kind && known.encoding.bytes == encoding.bytes)
      return known.name;
  }
  return {};
}

// "[3, 4]"
FG_LAZY std::string shape_text(const TensorShape& shape) {
  std::string text = "[";
  for (const std::uint64_t length : shape) text += message_of(text.size() > 1 ? ", " : "", length);
  return text + "]";
}

struct StoredTensor {
  std::string key;
  std::string dtype;
  TensorShape shape;
  std::string_view bytes;  // little-endian and row-major
};

// By qsort, as std::sort is slow to compile.
FG_LAZY void sort_by_key(std::vector<StoredTensor>& tensors) {
  if (tensors.empty()) return;
  std::vector<StoredTensor*> order(tensors.size());
  for (std::size_t i = 0; i < order.size(); ++i) order[i] = &tensors[i];
  std::qsort(static_cast<void*>(order.data()), order.size(), sizeof(StoredTensor*),
             [](const void* a, const void* b) {
               const auto key = [](const void* at) -> auto& {
                 return (*static_cast<StoredTensor* const*>(at))->key;
               };
               return key(a).compare(key(b));
             });
  std::vector<StoredTensor> sorted(tensors.size());
  for (std::size_t i = 0; i < order.size(); ++i) sorted[i] = std::move(*order[i]);
  tensors.swap(sorted);
}

// Of tensors in the order of their keys. It does not depend on how a file arranges them, so it
// holds when another program writes them again with the metadata.
FG_LAZY std::string checksum_of(const std::vector<StoredTensor>& tensors) {
  std::uint32_t crc = 0;
  for (const StoredTensor& tensor : tensors) {
    crc = crc32_of(message_of(tensor.key, " ", tensor.dtype, " ", shape_text(tensor.shape)), crc);
    crc = crc32_of(tensor.bytes, crc);
  }
  char digits[9] = {};
  std::snprintf(digits, sizeof digits, "%08lx", static_cast<unsigned long>(crc));
  return digits;
}

}  // namespace fg::detail
