// The other products whose sizes come at run time: of two values of each sample, and of one sample.
#if defined(FG_KERNELS_PRODUCTS_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_PRODUCTS_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_PRODUCTS_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/shared_gemm.hpp"
#include "fusegrad/backends/cpu/lanes/transpose.hpp"

namespace fg::FG_SET {

// Each sample has its own left matrix. The right one's stride is 0 if they share that.
template <class T>
[[gnu::noinline]] void multiply_each(const Gemm<T>& product, int right_lane) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  for (int row = 0; row < product.rows; ++row) {
    // Every tile has pairs of registers, so the second may lie beyond the span.
    for (int lane = 0; lane < product.lanes; lane += 2 * lanes) {
      const T* left = product.left + row * product.left_row + lane;
      const T* right = product.right + lane * right_lane;
      V first(0), second(0);
      for (int k = 0; k < product.depth; ++k) {
        const bool shared = right_lane == 0;
        first = simd::fma(simd::load(left), shared ? V(*right) : simd::load(right), first);
        second = simd::fma(simd::load(left + lanes), shared ? V(*right) : simd::load(right + lanes),
                           second);
        left += product.left_depth, right += product.right_depth;
      }
      simd::store(product.sums + row * product.sums_row + lane, first);
      simd::store(product.sums + row * product.sums_row + lane + lanes, second);
    }
  }
}

// sums(i, j) += scale * left[i * left_step] * right[j], for one sample.
template <class T>
[[gnu::noinline]] void add_outer(T* sums, int rows, int columns, T scale, const T* left,
                                 std::ptrdiff_t left_step, const T* right) {
  for (int row = 0; row < rows; ++row, sums += columns) {
    const simd::Lanes<T> factor(scale * left[row * left_step]);
    simd::for_each_piece<T>(columns, [&](std::ptrdiff_t at, auto used) FG_INLINE_LAMBDA {
      simd::store_first<used()>(sums + at, simd::fma(factor, simd::load_first<used()>(right + at),
                                                     simd::load_first<used()>(sums + at)));
    });
  }
}

// The result is [rows][columns], and all three are values of one sample.
template <class T>
void multiply_one(T* result, const T* left, const T* right, int rows, int depth, int columns,
                  bool inputs_first) {
  if (columns == 1 && (!inputs_first || rows == 1) && depth > 1) {
    for (int row = 0; row < rows; ++row, left += depth) {
      simd::Lanes<T> sum(0);
      simd::for_each_piece<T>(depth, [&](std::ptrdiff_t at, auto used) FG_INLINE_LAMBDA {
        sum = simd::fma(simd::load_first<used()>(left + at), simd::load_first<used()>(right + at),
                        sum);
      });
      result[row] = simd::sum_lanes(sum);
    }
    return;
  }
  __builtin_memset(result, 0, sizeof(T) * rows * columns);
  for (int k = 0; k < depth; ++k, left += inputs_first ? rows : 1, right += columns) {
    if (columns == 1) {
      add_outer<T>(result, 1, rows, 1, right, 0, left);
    } else {
      add_outer<T>(result, rows, columns, 1, left, inputs_first ? 1 : depth, right);
    }
  }
}

}  // namespace fg::FG_SET

#endif
