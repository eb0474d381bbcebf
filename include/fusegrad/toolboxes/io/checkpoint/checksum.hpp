// Cyclic redundancy checks of 32 bits.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace fg::detail {

// That of zlib and Ethernet, and Castagnoli's.
inline constexpr std::uint32_t crc32_polynomial = 0xEDB88320U, crc32c_polynomial = 0x82F63B78U;

// Continues from the checksum of what came before.
template <std::uint32_t Polynomial = crc32_polynomial>
std::uint32_t crc32_of(std::string_view bytes, std::uint32_t before = 0) {
  // tables[k][b] is the remainder of the byte b followed by k zeros, so four bytes go at once.
  static const auto tables = [] {
    std::array<std::array<std::uint32_t, 256>, 4> all{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t rest = byte;
      for (auto& table : all) {
        for (int bit = 0; bit < 8; ++bit) rest = rest >> 1 ^ ((rest & 1) != 0 ? Polynomial : 0);
        table[byte] = rest;
      }
    }
    return all;
  }();
  std::uint32_t crc = ~before;
  const auto entry = [&](int table, int i) {
    return tables[table][(crc >> 8 * i ^ static_cast<unsigned char>(bytes[i])) & 0xFF];
  };
  for (; bytes.size() >= 4; bytes.remove_prefix(4))
    crc = entry(3, 0) ^ entry(2, 1) ^ entry(1, 2) ^ entry(0, 3);
  for (; !bytes.empty(); bytes.remove_prefix(1)) crc = entry(0, 0) ^ crc >> 8;
  return ~crc;
}

}  // namespace fg::detail
