// Uniform noise, as a function of a key, the sample's number and the element.
#if defined(FG_KERNELS_NOISE_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_NOISE_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_NOISE_HPP
#endif

#include <cstdint>

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/base/random.hpp"

namespace fg::FG_SET {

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
      constexpr int count = S::width * S::samples / lanes;
      constexpr int together = count % 4 == 0 ? 4 : count % 2 == 0 ? 2 : 1;
      for (int at = 0; at < count * lanes; at += together * lanes)
        draw<S, together>(key, tile.first, at, to);
      for (int s = tile.live; s < span_of(tile.live); ++s) {
        for (T* row = to; row < to + S::width * S::samples; row += S::samples)
          row[s] = row[sample_in_lane(s, tile.live)];
      }
    }
  }

 private:
  static constexpr int lanes = simd::lanes_per_register<std::uint32_t>;
  using Words = simd::Raw<std::uint32_t>;

  // Each round waits for the one before, so several registers take it in turn.
  template <class S, int Together, class T>
  FG_INLINE static void draw([[maybe_unused]] std::uint64_t key, std::size_t first, int start,
                             T* to) {
    Words lane_numbers{}, low[Together], high[Together];
    for (int lane = 0; lane < lanes; ++lane) lane_numbers[lane] = lane;
    FG_UNROLL
    for (int i = 0; i < Together; ++i) {
      // A tile starts at a multiple of the lane count, so adding a lane's number never carries.
      const int at = start + i * lanes;
      const std::uint64_t counter = noise_counter(first + at % S::samples, at / S::samples);
      low[i] = lane_numbers + static_cast<std::uint32_t>(counter);
      high[i] = Words{} + static_cast<std::uint32_t>(counter >> 32);
    }
#if !defined(__CUDA_ARCH__)  // as in ops::value
    threefry(key, low, high);
#endif
    FG_UNROLL
    for (int i = 0; i < Together; ++i) {
      T* const out = to + start + i * lanes;
      if constexpr (std::is_same_v<T, float>) {
        const Words bits = high[i] >> 8;
        simd::Raw<std::int32_t> leading;  // Signed numbers convert in one instruction.
        __builtin_memcpy(&leading, &bits, sizeof bits);
        simd::store_raw<lanes, lanes>(out,
                                      __builtin_convertvector(leading, simd::Raw<T>) * 0x1p-24F);
      } else {
        for (int lane = 0; lane < lanes; ++lane)
          out[lane] = unit_interval<T>(std::uint64_t{high[i][lane]} << 32 | low[i][lane]);
      }
    }
  }
};

}  // namespace fg::FG_SET

#endif
