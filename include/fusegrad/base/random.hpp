// Counter-based random numbers.
#pragma once

#include <cstdint>
#include <numbers>
#include <type_traits>

#include "fusegrad/base/config.hpp"
#include "fusegrad/base/error.hpp"
#include "fusegrad/base/libm.hpp"

namespace fg {
namespace detail {

// Threefry-2x32 with 20 rounds (Salmon et al., 2011). It needs no multiplication, so Word may be a
// vector of 32-bit words on any instruction set.
template <class Word, int Count>
FG_ALWAYS_INLINE FG_HOST_DEVICE constexpr void threefry(std::uint64_t key, Word (&low)[Count],
                                                        Word (&high)[Count]) {
  constexpr int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const auto key_low = static_cast<std::uint32_t>(key);
  const auto key_high = static_cast<std::uint32_t>(key >> 32);
  const std::uint32_t schedule[3] = {key_low, key_high, key_low ^ key_high ^ 0x1BD11BDAU};
  FG_UNROLL
  for (std::uint32_t round = 0; round <= 20; ++round) {
    const int by = rotations[round % 8];
    FG_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (round % 4 == 0) {
        low[i] += schedule[round / 4 % 3];
        high[i] += schedule[(round / 4 + 1) % 3] + round / 4;
      }
      if (round == 20) continue;
      low[i] += high[i];
      high[i] = ((high[i] << by) | (high[i] >> (32 - by))) ^ low[i];
    }
  }
}

// Not inlined: its 20 rounds would be compiled anew at every use.
[[gnu::noinline]] FG_HOST_DEVICE constexpr std::uint64_t random_bits(std::uint64_t key,
                                                                     std::uint64_t counter) {
  std::uint32_t low[] = {static_cast<std::uint32_t>(counter)};
  std::uint32_t high[] = {static_cast<std::uint32_t>(counter >> 32)};
  threefry(key, low, high);
  return std::uint64_t{high[0]} << 32 | low[0];
}

// In [0, 1). A float takes the leading bits of the double that the same bits give.
template <class T>
FG_HOST_DEVICE constexpr T unit_interval(std::uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(static_cast<std::int32_t>(bits >> 40)) * 0x1p-24F;
  } else {
    return static_cast<double>(static_cast<std::int64_t>(bits >> 11)) * 0x1p-53;
  }
}

}  // namespace detail

/// A random number generator whose whole state is two integers. It also serves <random>.
struct Rng {
  using result_type = std::uint64_t;

  std::uint64_t seed = 0;
  std::uint64_t counter = 0;

  constexpr Rng() = default;
  template <std::integral Seed>
  constexpr explicit Rng(Seed first_seed) : seed(static_cast<std::uint64_t>(first_seed)) {}

  static constexpr result_type(min)() { return 0; }
  static constexpr result_type(max)() { return ~result_type{0}; }
  constexpr result_type operator()() { return detail::random_bits(seed, counter++); }

  /// Uniform between `low` and `high`.
  constexpr double uniform(double low = 0, double high = 1) {
    return low + (high - low) * detail::unit_interval<double>((*this)());
  }

  double normal(double mean = 0, double deviation = 1) {
    const double radius = detail::libm::sqrt(-2 * detail::libm::log(1 - uniform()));
    return mean + deviation * radius * detail::libm::cos(2 * std::numbers::pi * uniform());
  }

  /// Uniform among 0, ..., count - 1.
  constexpr std::uint64_t below(std::uint64_t count) {
    if (count == 0) detail::fail("Rng::below needs a positive count, but got 0");
    const std::uint64_t biased = (0 - count) % count;
    std::uint64_t bits = (*this)();
    while (bits < biased) bits = (*this)();
    return bits % count;
  }

  friend constexpr bool operator==(const Rng&, const Rng&) = default;

  void list_saved(auto file) {
    file.add("seed", seed);
    file.add("counter", counter);
  }
};

}  // namespace fg
