// Uniform noise, as a function of a key, the sample's number and the element.
#pragma once

#include <cstdint>

#include "fusegrad/core/random.hpp"
#include "fusegrad/cpu/kernels/kernel.hpp"

namespace fg::detail::inline FG_ISA {

// The counter has the element in its top 24 bits and the sample in the other 40.
FG_HOST_DEVICE constexpr std::uint64_t noise_counter(std::uint64_t sample, int element) {
  return static_cast<std::uint64_t>(element) << 40 | sample;
}

template <>
struct KernelFor<Kind::noise> {
  template <class S, class Key>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    T* to = tile.at<T>(addresses[0]);
    [[maybe_unused]] const auto key = static_cast<std::uint64_t>(*tile.at<Index>(addresses[1]));
    if constexpr (S::samples == 0) {
      for (int i = 0; i < S::width; ++i)
        to[i] = unit_interval<T>(random_bits(key, noise_counter(tile.first, i)));
    } else {
      using Words = simd::Raw<std::uint32_t>;
      constexpr int lanes = simd::lanes_per_register<std::uint32_t>;
      Words lane_numbers{};
      for (int lane = 0; lane < lanes; ++lane) lane_numbers[lane] = lane;
      for (int at = 0; at < S::width * S::samples; at += lanes) {
        // A tile starts at a multiple of the lane count, so adding a lane's number never carries.
        const std::uint64_t counter = noise_counter(tile.first + at % S::samples, at / S::samples);
        Words low = lane_numbers + static_cast<std::uint32_t>(counter);
        Words high = Words{} + static_cast<std::uint32_t>(counter >> 32);
#if !defined(__CUDA_ARCH__)  // as in ops::value
        threefry(key, low, high);
#endif
        if constexpr (std::is_same_v<T, float>) {
          const auto leading = reinterpret_cast<simd::Raw<std::int32_t>>(high >> 8);
          simd::store_raw<lanes, lanes>(to + at,
                                        __builtin_convertvector(leading, simd::Raw<T>) * 0x1p-24F);
        } else {
          for (int lane = 0; lane < lanes; ++lane) {
            to[at + lane] = unit_interval<T>(std::uint64_t{high[lane]} << 32 | low[lane]);
          }
        }
      }
    }
  }
};

}  // namespace fg::detail::inline FG_ISA
