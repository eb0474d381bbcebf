// Numbers as binary files hold them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>

namespace fg::detail {

inline std::uint64_t unsigned_at(const char* bytes, std::size_t count, bool big_endian = false) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < count; ++i) {
    value = value << 8 | static_cast<unsigned char>(bytes[big_endian ? i : count - 1 - i]);
  }
  return value;
}

inline void append_little_endian(std::string& bytes, std::uint64_t value, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) bytes += static_cast<char>(value >> (8 * i));
}

inline constexpr bool host_is_big_endian = std::endian::native == std::endian::big;

// By its bits, which -ffast-math cannot assume away.
inline bool is_finite_bits(double value) {
  return (std::bit_cast<std::uint64_t>(value) >> 52 & 0x7FF) != 0x7FF;
}

inline bool overflows_float(double value) {
  constexpr double least = 0x1.ffffffp127;  // which rounds up
  return is_finite_bits(value) && (value >= least || value <= -least);
}

struct Encoding {
  enum Kind : unsigned char { unknown, boolean, natural, integer, real, brain_float };

  Kind kind = unknown;
  std::size_t bytes = 0;
  bool big_endian = false;

  template <class T>
  static constexpr Encoding of() {
    if constexpr (std::is_enum_v<T>) {
      return of<std::underlying_type_t<T>>();
    } else {
      return {std::is_same_v<T, bool>       ? boolean
              : std::is_floating_point_v<T> ? real
              : std::is_signed_v<T>         ? integer
                                            : natural,
              sizeof(T), host_is_big_endian};
    }
  }

  friend bool operator==(const Encoding&, const Encoding&) = default;
  bool is_real() const { return kind >= real; }

  // An integer's sign is extended.
  std::uint64_t bits_at(const char* at) const {
    const std::uint64_t bits = unsigned_at(at, bytes, big_endian);
    if (kind != integer) return bits;
    const std::size_t unused = 64 - 8 * bytes;
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(bits << unused) >> unused);
  }

  void store_bits(char* at, std::uint64_t bits) const {
    for (std::size_t i = 0; i < bytes; ++i)
      at[big_endian ? bytes - 1 - i : i] = static_cast<char>(bits >> (8 * i));
  }

  double value_at(const char* at) const {
    if (bytes > sizeof(double)) return long_double_at(at);
    const std::uint64_t bits = bits_at(at);
    if (kind == integer) return static_cast<double>(static_cast<std::int64_t>(bits));
    if (!is_real()) return static_cast<double>(bits);
    if (bytes == 8) return std::bit_cast<double>(bits);
    if (bytes == 2 && kind == real) return from_half(bits);
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits << (32 - 8 * bytes)));
  }

 private:
  double long_double_at(const char* at) const {
    char native[sizeof(long double)];
    for (std::size_t i = 0; i < sizeof native; ++i)
      native[i] = at[big_endian == host_is_big_endian ? i : sizeof native - 1 - i];
    long double value = 0;
    std::memcpy(&value, native, sizeof value);
    return static_cast<double>(value);
  }

  static double from_half(std::uint64_t bits) {
    const auto exponent = static_cast<int>(bits >> 10 & 31);
    const auto fraction = static_cast<double>(bits & 1023);
    const double special = std::bit_cast<double>(std::uint64_t{0x7FF} << 52 | (bits & 1023) << 42);
    const double magnitude = exponent == 31  ? special
                             : exponent == 0 ? fraction * 0x1p-24
                                             : (1024 + fraction) * 0x1p-25 * (1 << exponent);
    return bits >> 15 != 0 ? -magnitude : magnitude;
  }
};

}  // namespace fg::detail
