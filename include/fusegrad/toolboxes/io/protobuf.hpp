// Writes messages in Protocol Buffers' wire format.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace fg::detail {

template <class Unsigned>
void append_little_endian(std::string& bytes, Unsigned number) {
  for (std::size_t i = 0; i < sizeof number; ++i)
    bytes += static_cast<char>(number >> 8 * i & 0xFF);
}

// Each call adds a field of that number.
class ProtoMessage {
 public:
  const std::string& bytes() const { return bytes_; }

  ProtoMessage& add(int field, std::int64_t number) {
    start(field, Wire::varint), append_varint(static_cast<std::uint64_t>(number));
    return *this;
  }
  ProtoMessage& add(int field, float number) {
    start(field, Wire::fixed32), append_little_endian(bytes_, std::bit_cast<std::uint32_t>(number));
    return *this;
  }
  ProtoMessage& add(int field, double number) {
    start(field, Wire::fixed64), append_little_endian(bytes_, std::bit_cast<std::uint64_t>(number));
    return *this;
  }
  ProtoMessage& add(int field, std::string_view text) {
    start(field, Wire::delimited), append_varint(text.size()), bytes_ += text;
    return *this;
  }
  ProtoMessage& add(int field, const ProtoMessage& inner) { return add(field, inner.bytes_); }

 private:
  enum class Wire : unsigned char { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

  void start(int field, Wire wire) { append_varint(8U * field + static_cast<unsigned>(wire)); }

  void append_varint(std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number % 0x80 + 0x80);
    bytes_ += static_cast<char>(number);
  }

  std::string bytes_;
};

}  // namespace fg::detail
