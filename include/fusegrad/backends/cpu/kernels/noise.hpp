// Uniform noise, as a function of a key, the sample's number and the element.
#if defined(FG_KERNELS_NOISE_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_NOISE_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_NOISE_HPP
#endif

#include <concepts>
#include <cstdint>

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/base/random.hpp"

namespace fg::FG_SET {

template <>
struct KernelFor<Kind::noise> {
  static constexpr int variants = 2;  // for one sample, and for a tile

  template <std::floating_point T, int Variant>
  FG_INLINE static void run_any(const Tile& tile, const Address* addresses) {
    const ValueSize result = *tile.sizes;
    T* const to = tile.at<T>(addresses[0]);
    const auto key = static_cast<std::uint64_t>(*tile.at<Index>(addresses[1]));
    if constexpr (Variant == 0) {
      for (int i = 0; i < result.width; ++i)
        to[i] = unit_interval<T>(random_bits(key, noise_counter(tile.first, i)));
    } else {
      draw(key, tile, result, to);
      for (int s = tile.live; s < tile.span; ++s) {
        for (int i = 0; i < result.width; ++i)
          to[result.offset(i, s)] = to[result.offset(i, sample_in_lane(s, tile.live))];
      }
    }
  }

 private:
  static constexpr int lanes = simd::lanes_per_register<std::uint32_t>;
  using Words = simd::Raw<std::uint32_t>;

  template <class T>
  static void draw([[maybe_unused]] std::uint64_t key, const Tile& tile, ValueSize result, T* to) {
    constexpr int together = 4;  // Each round waits for the one before, so these take it in turn.
    Words lane_numbers{};
    for (int lane = 0; lane < lanes; ++lane) lane_numbers[lane] = lane;
    for (int element = 0, sample = 0; element < result.width;) {
      Words low[together]{}, high[together]{};
      T* places[together];
      int count = 0;
      for (; count < together && element < result.width; ++count) {
        // A tile starts at a multiple of the lane count, so adding a lane's number never carries.
        const std::uint64_t counter = noise_counter(tile.first + sample, element);
        low[count] = lane_numbers + static_cast<std::uint32_t>(counter);
        high[count] = Words{} + static_cast<std::uint32_t>(counter >> 32);
        places[count] = to + result.offset(element, sample);
        sample += lanes;
        if (sample == tile.span) sample = 0, ++element;
      }
#if !defined(__CUDA_ARCH__)  // as in ops::value
      threefry(key, low, high);
#endif
      for (int i = 0; i < count; ++i) {
        if constexpr (std::is_same_v<T, float>) {
          const Words bits = high[i] >> 8;
          simd::Raw<std::int32_t> leading;  // Signed numbers convert in one instruction.
          __builtin_memcpy(&leading, &bits, sizeof bits);
          simd::store_raw<lanes, lanes>(places[i],
                                        __builtin_convertvector(leading, simd::Raw<T>) * 0x1p-24F);
        } else {
          for (int lane = 0; lane < lanes; ++lane)
            places[i][lane] = unit_interval<T>(std::uint64_t{high[i][lane]} << 32 | low[i][lane]);
        }
      }
    }
  }
};

}  // namespace fg::FG_SET

#endif
