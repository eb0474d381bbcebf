// The mean over a tile's samples of a value, or of the outer product of two.
#if defined(FG_KERNELS_TILE_MEAN_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_TILE_MEAN_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_TILE_MEAN_HPP
#endif

#include "fusegrad/backends/cpu/kernels/indexed.hpp"
#include "fusegrad/backends/cpu/kernels/outer.hpp"

namespace fg::FG_SET {

template <>
struct KernelFor<Kind::tile_mean> {
  static constexpr int variants = 1;

  template <std::floating_point T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    constexpr int lanes = simd::lane_count<T>;
    const ValueSize left = tile.sizes->operands[0], right = tile.sizes->operands[1];
    const T share = 1 / static_cast<T>(tile.live);
    T* const mean = tile.at<T>(addresses[0]);
    __builtin_memset(mean, 0, sizeof(T) * tile.sizes->width);
    if (right.width == 0) {
      add_over_samples(mean, tile.at<T>(addresses[1]), left, tile.live);
      for (int i = 0; i < left.width; ++i) mean[i] *= share;
      return;
    }
    outer_by_transposing<T>({tile.at<T>(addresses[1]), left.width},
                            {tile.at<T>(addresses[2]), right.width}, left.pitch(), mean, tile.live);
    // Its rows were padded to whole registers, and each moves up to the one before.
    const T* from = mean;
    for (std::ptrdiff_t row = 0; row < left.width; ++row) {
      for (int at = 0; at < right.width; at += lanes, from += lanes)
        simd::store(mean + row * right.width + at, simd::load(from) * simd::Lanes<T>(share));
    }
  }
};

}  // namespace fg::FG_SET

#endif
