// Converts an entry from and to a file's tensor.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "fusegrad/toolboxes/io/checkpoint/tensors.hpp"
#include "fusegrad/toolboxes/io/unicode.hpp"

namespace fg::detail {

FG_LAZY std::string file_bytes(const Entry& entry) {
  const Encoding encoding = entry.encoding;
  if (!entry.column_major && !encoding.big_endian)
    return {entry.data, entry.count * encoding.bytes};
  std::string bytes;
  for (std::size_t i = 0; i < entry.count; ++i)
    append_little_endian(bytes, encoding.bits_at(entry.element(i)), encoding.bytes);
  return bytes;
}

// PyTorch's scalars and vectors of one element stand for each other.
FG_LAZY bool takes_shape(const Entry& entry, const TensorShape& stored) {
  if (entry.vector != nullptr) return stored.size() == 1;
  return stored == entry.shape || (entry.count == 1 && entry.shape.size() <= 1 &&
                                   (stored.empty() || stored == TensorShape{1}));
}

inline bool can_hold(Encoding to, Encoding from, const char* at) {
  if (to.is_real()) return !overflows_float(from.value_at(at));
  const std::uint64_t bits = from.bits_at(at);
  const bool negative = from.kind == Encoding::integer && bits >> 63 != 0;
  const bool is_signed = to.kind == Encoding::integer;
  const std::size_t digits = to.kind == Encoding::boolean ? 1 : 8 * to.bytes - (is_signed ? 1 : 0);
  const auto needed = static_cast<std::size_t>(std::bit_width(negative ? ~bits : bits));
  return (is_signed || !negative) && needed <= digits;
}

// Why the tensor cannot be read into the entry, or nothing.
FG_LAZY std::string objection_to(const StoredTensor& tensor, const Entry& entry) {
  const Encoding from = encoding_of(tensor.dtype), to = entry.encoding;
  const TensorShape& shape = entry.shape;
  if (!takes_shape(entry, tensor.shape)) {
    const bool transposed = shape.size() == 2 && tensor.shape == TensorShape{shape[1], shape[0]};
    return message_of("is ", shape_text(tensor.shape), " in the file, but ",
                      entry.vector != nullptr ? "a list" : shape_text(shape), " here",
                      transposed ? " (transposed)" : "");
  }
  if (from.kind == Encoding::unknown || (from.is_real() ? !to.is_real() : entry.trained)) {
    return message_of("has dtype ", excerpt(tensor.dtype, 16), ", which cannot be read as ",
                      dtype_of(to));
  }
  if (to.is_real() && from.bytes <= to.bytes) return {};
  for (std::size_t at = 0; at < tensor.bytes.size(); at += from.bytes) {
    if (can_hold(to, from, &tensor.bytes[at])) continue;
    return message_of("holds ", from.value_at(&tensor.bytes[at]), ", which is out of range for ",
                      dtype_of(to));
  }
  return {};
}

// Equal types go by their bits, which no floating-point mode can change.
inline std::uint64_t converted(Encoding to, Encoding from, const char* at) {
  if (!to.is_real() || (from.kind == to.kind && from.bytes == to.bytes)) return from.bits_at(at);
  const double value = from.value_at(at);
  return to.bytes == 8 ? std::bit_cast<std::uint64_t>(value)
                       : std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

// Only a tensor to which there is no objection.
inline void read_stored(Entry& entry) {
  const Encoding from = entry.stored_as, to = entry.encoding;
  const std::string_view bytes = entry.stored;
  if (entry.vector != nullptr)
    entry.data = entry.resize(entry.vector, entry.count = bytes.size() / from.bytes);
  if (from == to && !entry.column_major) {
    bytes.copy(entry.data, bytes.size());
    return;
  }
  for (std::size_t i = 0; i < entry.count; ++i)
    to.store_bits(entry.element(i), converted(to, from, &bytes[i * from.bytes]));
}

}  // namespace fg::detail
