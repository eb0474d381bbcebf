// A product as the head of a fused kernel; see heads.hpp.
#if defined(FG_KERNELS_PRODUCT_HEAD_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_PRODUCT_HEAD_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_PRODUCT_HEAD_HPP
#endif

#include <concepts>
#include <cstddef>

#include "fusegrad/backends/cpu/kernels/matvec.hpp"
#include "fusegrad/backends/cpu/kernels/products.hpp"

namespace fg::FG_SET {

// Layers of one shape share this, whatever follows them.
template <int Rows, int Columns, int Depth, GemmStrides Strides, int Samples, class T>
[[gnu::noinline]] void fill_with_blocks(T* strip, const T* left, const T* right,
                                        std::ptrdiff_t rows) {
  constexpr int lanes = simd::lane_count<T>;
  FG_NO_UNROLL
  for (std::ptrdiff_t sample = 0; sample < Samples; sample += Columns * lanes) {
    for (std::ptrdiff_t row = 0; row < rows; row += Rows) {
      simd::Lanes<T> sums[Rows * Columns];
      gemm_block<Rows, Columns, Depth, Strides>(left + row * Strides.left_row, right + sample,
                                                sums);
      FG_UNROLL
      for (int i = 0; i < Rows * Columns; ++i)
        simd::store(strip + (row + i / Columns) * Samples + sample + i % Columns * lanes, sums[i]);
    }
  }
}

// In a full tile, a block of sums stays in registers through the epilogue. Otherwise a shared
// kernel fills a strip of rows, over which one copy of the epilogue loops.
template <class S, class Left, class Right, bool Costly>
struct ProductHead {
  using T = typename S::Element;
  using V = simd::Lanes<T>;
  static constexpr int columns = S::columns, rows = S::width / columns;
  static constexpr int depth = Right::width / columns;
  static constexpr int left_pitch = Left::size.pitch(), right_pitch = Right::size.pitch();
  static constexpr GemmStrides strides{(S::inputs_first ? 1 : depth) * left_pitch,
                                       (S::inputs_first ? rows : 1) * left_pitch,
                                       right_pitch* columns};
  static constexpr int registers = S::samples / simd::lane_count<T>;

  // A few rows need more registers each to hide the latency.
  static constexpr int block_columns =
      registers >= 4 && (vector_registers == 32 || rows <= 2) ? 4 : 2;

  static constexpr int choose_block_rows() {
    if (Left::samples != 0) return 0;
    const int most = most_accumulators / block_columns;
    if (rows <= most) return rows;
    // A divisor leaves no rows over, if its block still hides the latency. Large matrices come from
    // beyond L1, and a block that barely hides it would wait for them.
    const int least = rows >= 48 && least_accumulators < 10 ? 10 : least_accumulators;
    for (int size = most; size * block_columns >= least; --size) {
      if (rows % size == 0) return size;
    }
    return most;
  }
  // A costly epilogue has too many constants to share 16 registers with a block of sums.
  static constexpr int high = choose_block_rows();
  static constexpr int block_rows = Costly && vector_registers == 16 && rows > 2 ? 0 : high;

  // Nor should it wait for a chain of multiply-adds. Two rows would fill no block of a shared
  // kernel.
  static constexpr bool is_shallow = depth <= CpuTuning::most_unrolled_depth && !Costly;
  static constexpr bool is_direct = is_shallow || (rows <= 2 && high > 0);
  static constexpr int strip_rows =
      is_direct
          ? 0
          : min_of(rows, round_up(CpuTuning::strip_elements / S::samples, high > 0 ? high : 1));

  FG_INLINE static void fill(T* strip, const T* left, const T* right, int first, int end,
                             int column, int span) {
    left += first * strides.left_row, right += column * right_pitch;
    int count = end - first;
    if constexpr (high > block_rows) {
      if (span == S::samples) {
        const int whole = count / high * high;
        fill_with_blocks<high, block_columns, depth, strides, S::samples>(strip, left, right,
                                                                          whole);
        if (whole == count) return;
        strip += whole * S::samples, left += whole * strides.left_row, count -= whole;
      }
    }
    Gemm<T> product{left,
                    strides.left_row,
                    strides.left_depth,
                    right,
                    strides.right_depth,
                    strip,
                    S::samples,
                    count,
                    depth,
                    span};
    if constexpr (Left::samples == 0) {
      SharedKernels::shared<GemmKernel<T>>(product);
    } else {
      multiply_each(product, Right::samples == 0 ? 0 : 1);
    }
  }

  FG_INLINE static V get(const T* left, const T* right, std::ptrdiff_t row, int column,
                         std::ptrdiff_t sample) {
    left += row * strides.left_row, right += column * right_pitch;
    V sum(0);
    FG_UNROLL_FOUR
    for (int k = 0; k < depth; ++k, left += strides.left_depth, right += strides.right_depth) {
      sum = simd::fma(Left::samples == 0 ? V(*left) : simd::load(left + sample),
                      Right::samples == 0 ? V(*right) : simd::load(right + sample), sum);
    }
    return sum;
  }
};

template <>
struct KernelFor<Kind::product> {
  template <class S, class Code, bool Costly>
  using Head = ProductHead<S, OperandOf<0, Code>, OperandOf<1, Code>, Costly>;

  template <class S, class Code, int Unrolled, class T, class Finish>
  FG_INLINE static void shared(T* const* memory, Finish finish) {
    constexpr int depth = OperandOf<1, Code>::width / S::columns;
    multiply<depth, S::width / S::columns, S::columns, S::inputs_first>(memory[1], memory[2],
                                                                        finish);
  }

  static constexpr int variants =
      3;  // the operands that differ by sample: none, the right, the left

  template <std::floating_point T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    const Sizes& sizes = *tile.sizes;
    T* const result = tile.at<T>(addresses[0]);
    const T *const left = tile.at<T>(addresses[1]), *const right = tile.at<T>(addresses[2]);
    const int columns = sizes.columns, rows = sizes.width / columns;
    const int depth = sizes.operands[1].width / columns;
    const bool inputs_first = sizes.option == input_major;
    if constexpr (Variant == 0) {
      multiply_one(result, left, right, rows, depth, columns, inputs_first);
    } else {
      const std::ptrdiff_t left_pitch = sizes.operands[0].pitch(),
                           right_pitch = sizes.operands[1].pitch();
      for (int column = 0; column < columns; ++column) {
        Gemm<T> product{left,
                        (inputs_first ? 1 : depth) * left_pitch,
                        (inputs_first ? rows : 1) * left_pitch,
                        right + column * right_pitch,
                        columns * right_pitch,
                        result + sizes.offset(column, 0),
                        sizes.offset(columns, 0),
                        rows,
                        depth,
                        tile.span};
        if constexpr (Variant == 1) {
          gemm(product);
        } else {
          multiply_each(product, sizes.operands[1].samples == 0 ? 0 : 1);
        }
      }
    }
  }
};

}  // namespace fg::FG_SET

#endif
