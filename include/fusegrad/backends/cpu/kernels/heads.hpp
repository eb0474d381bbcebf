// The start of a fused kernel: a product, a reduction or nothing. Its operands are memory[1] and
// memory[2], and it hands its result on a register at a time:
//
//   for a tile, Head<Shape, operands...> says how; see fused.hpp;
//   `shared` calls finish(first element, Int<lanes used>, register);
//   `run_any` is a whole kernel, which leaves the result in memory for the interpreter.
#if defined(FG_KERNELS_HEADS_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_HEADS_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_HEADS_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/backends/cpu/kernels/reduce.hpp"

namespace fg::FG_SET {

template <class S>
struct HeadWithoutStrip {
  static constexpr int rows = S::width, columns = 1;
  static constexpr int block_rows = 0, strip_rows = 0;
};

template <>
struct KernelFor<Kind::map> {
  template <class S, class Code, bool Costly>
  using Head = HeadWithoutStrip<S>;
};

template <Kind Reduction>
struct Reducing {
  template <class S, int Count>
  struct OverTile : HeadWithoutStrip<S> {
    template <class T>
    FG_INLINE static auto get(const T* matrix, const T* /*unused*/, std::ptrdiff_t row,
                              int /*column*/, std::ptrdiff_t sample) {
      const T* const column = matrix + row * S::samples + sample;
      simd::LanesOf<T> total = simd::load(column);
      for (int k = S::width; k < Count; k += S::width)
        total = ops::value<Combine<Reduction>>(total, simd::load(column + k * S::samples));
      return total;
    }
  };

  template <class S, class Code, bool Costly>
  using Head = OverTile<S, OperandOf<0, Code>::width>;

  template <class S, class Code, int Unrolled, class T, class Finish>
  FG_INLINE static void shared(T* const* memory, Finish finish) {
    using V = simd::LanesOf<T>;
    constexpr int count = OperandOf<0, Code>::width;
    if constexpr (S::width == 1) {
      finish(0, simd::Int<1>{}, V(reduce_elements<Reduction, count>(memory[1])));
    } else {
      simd::for_each_register<S::width, T, Unrolled>([&](int element, auto used) FG_INLINE_LAMBDA {
        V head = simd::load_first<used()>(memory[1] + element);
        for (int k = S::width; k < count; k += S::width)
          head = ops::value<Combine<Reduction>>(head,
                                                simd::load_first<used()>(memory[1] + k + element));
        finish(element, used, head);
      });
    }
  }

  static constexpr int variants = 1;

  template <class T, int Variant>
  static void run_any(const Tile& tile, const Address* addresses) {
    const Sizes& sizes = *tile.sizes;
    T* const to = tile.at<T>(addresses[0]);
    const T* const from = tile.at<T>(addresses[1]);
    const std::ptrdiff_t row = sizes.offset(sizes.width, 0),
                         end = sizes.offset(sizes.operands[0].width, 0);
    const int length = sizes.samples == 0 ? sizes.width : tile.span;
    for (std::ptrdiff_t first = 0; first < row; first += sizes.samples == 0 ? row : sizes.samples) {
      simd::for_each_piece<T>(length, [&](std::ptrdiff_t at, auto used) FG_INLINE_LAMBDA {
        simd::LanesOf<T> total = simd::load_first<used()>(from + first + at);
        for (std::ptrdiff_t k = row; k < end; k += row)
          total = ops::value<Combine<Reduction>>(total,
                                                 simd::load_first<used()>(from + k + first + at));
        simd::store_first<used()>(to + first + at, total);
      });
    }
  }
};

template <>
struct KernelFor<Kind::sum> : Reducing<Kind::sum> {};

template <>
struct KernelFor<Kind::maximum> : Reducing<Kind::maximum> {};

}  // namespace fg::FG_SET

#endif
