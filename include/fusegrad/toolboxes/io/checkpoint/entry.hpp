// One array or number of an object in memory, and its conversion from and to a file's tensor.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>

#include "fusegrad/toolboxes/io/checkpoint/tensors.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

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

  // By its position in a file, which is row-major.
  char* element(std::size_t i) const {
    return data + (column_major ? i % shape[1] * shape[0] + i / shape[1] : i) * encoding.bytes;
  }

  std::string file_bytes() const {
    if (!column_major && !encoding.big_endian) return {data, count * encoding.bytes};
    std::string bytes;
    for (std::size_t i = 0; i < count; ++i)
      append_little_endian(bytes, encoding.bits_at(element(i)), encoding.bytes);
    return bytes;
  }

  // Why the tensor cannot be read into this, or nothing.
  std::string objection_to(const StoredTensor& tensor) const {
    const Encoding from = encoding_of(tensor.dtype);
    if (!takes_shape(tensor.shape)) {
      const bool transposed = shape.size() == 2 && tensor.shape == TensorShape{shape[1], shape[0]};
      return message_of("is ", shape_text(tensor.shape), " in the file, but ",
                        vector != nullptr ? "a list" : shape_text(shape), " here",
                        transposed ? " (transposed)" : "");
    }
    if (from.kind == Encoding::unknown || (from.is_real() ? !encoding.is_real() : trained)) {
      return message_of("has dtype ", excerpt(tensor.dtype, 16), ", which cannot be read as ",
                        dtype_of(encoding));
    }
    if (encoding.is_real() && from.bytes <= encoding.bytes) return {};
    for (std::size_t at = 0; at < tensor.bytes.size(); at += from.bytes) {
      if (can_hold(from, &tensor.bytes[at])) continue;
      return message_of("holds ", from.value_at(&tensor.bytes[at]), ", which is out of range for ",
                        dtype_of(encoding));
    }
    return {};
  }

  // Only a tensor to which there is no objection.
  void read(const StoredTensor& tensor) {
    const Encoding from = encoding_of(tensor.dtype);
    if (vector != nullptr) data = resize(vector, count = tensor.bytes.size() / from.bytes);
    if (from == encoding && !column_major) {
      std::copy(tensor.bytes.begin(), tensor.bytes.end(), data);
      return;
    }
    for (std::size_t i = 0; i < count; ++i)
      encoding.store_bits(element(i), converted(from, &tensor.bytes[i * from.bytes]));
  }

 private:
  // PyTorch's scalars and vectors of one element stand for each other.
  bool takes_shape(const TensorShape& stored) const {
    if (vector != nullptr) return stored.size() == 1;
    return stored == shape ||
           (count == 1 && shape.size() <= 1 && (stored.empty() || stored == TensorShape{1}));
  }

  bool can_hold(Encoding from, const char* at) const {
    if (encoding.is_real()) return !overflows_float(from.value_at(at));
    const std::uint64_t bits = from.bits_at(at);
    const bool negative = from.kind == Encoding::integer && bits >> 63 != 0;
    const bool is_signed = encoding.kind == Encoding::integer;
    const std::size_t digits =
        encoding.kind == Encoding::boolean ? 1 : 8 * encoding.bytes - (is_signed ? 1 : 0);
    const auto needed = static_cast<std::size_t>(std::bit_width(negative ? ~bits : bits));
    return (is_signed || !negative) && needed <= digits;
  }

  // Equal types go by their bits, which no floating-point mode can change.
  std::uint64_t converted(Encoding from, const char* at) const {
    if (!encoding.is_real() || (from.kind == encoding.kind && from.bytes == encoding.bytes))
      return from.bits_at(at);
    const double value = from.value_at(at);
    return encoding.bytes == 8 ? std::bit_cast<std::uint64_t>(value)
                               : std::bit_cast<std::uint32_t>(static_cast<float>(value));
  }
};

}  // namespace fg::detail
