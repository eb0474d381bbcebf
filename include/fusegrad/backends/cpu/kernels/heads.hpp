// The start of a fused kernel: a product, a reduction or nothing. Its operands are memory[1] and
// memory[2], and it hands its result on a register at a time:
//
//   per_sample calls finish(element, first sample, register, run);
//   shared calls finish(first element, Int<lanes used>, register).
#if defined(FG_KERNELS_HEADS_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_HEADS_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_HEADS_HPP
#endif

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/backends/cpu/kernels/matvec.hpp"
#include "fusegrad/backends/cpu/kernels/reduce.hpp"

namespace fg::FG_SET {

// A costly epilogue has too many constants to share 16 registers with a block of sums. So a strip
// of sums waits in the cache, and one copy of the epilogue loops over it.
template <int Rows, int Samples, GemmStrides Strides, class T, class Finish>
FG_INLINE void gemm_then_finish(const T* left, const T* right, int depth, Finish finish) {
  constexpr int lanes = simd::lane_count<T>;
  for_each_block<Rows, CpuTuning::strip_elements / Samples>(
      [&](int first, auto rows) FG_INLINE_LAMBDA {
        constexpr int count = decltype(rows)::value;
        alignas(cache_line) T strip[count * Samples];
        gemm<count, Samples / lanes, Strides>(
            left + first * Strides.left_row, right, depth,
            [&](int row, int sample, auto sum, Run /*run*/)
                FG_INLINE_LAMBDA { simd::store(strip + row * Samples + sample, sum); });
        FG_NO_UNROLL
        for (int row = 0; row < count; ++row) {
          FG_UNROLL
          for (int sample = 0; sample < Samples; sample += lanes) {
            finish(first + row, sample, simd::load(strip + row * Samples + sample), {});
          }
        }
      });
}

template <int Rows, GemmStrides Strides, class T>
[[gnu::noinline]] void multiply_one_column(const T* left, const T* right, int depth, T* sums) {
  gemm_block<Rows, 1, Strides>(left, right, depth,
                               [&](int row, int /*lane*/, auto sum, Run /*run*/) FG_INLINE_LAMBDA {
                                 simd::store(sums + row * simd::lane_count<T>, sum);
                               });
}

// A short tile goes a register of samples at a time. To compile quickly it has one size of block,
// of which the last overlaps the one before, and one copy of the epilogue.
template <int Rows, GemmStrides Strides, class T, class Finish>
FG_INLINE void gemm_short(const T* left, const T* right, int depth, int live, Finish finish) {
  constexpr int lanes = simd::lane_count<T>;
  constexpr Blocks blocks(Rows, vector_registers == 32 ? 16 : 12);
  constexpr int size = blocks.size + (blocks.larger > 0 ? 1 : 0);
  for (int done = 0; done < Rows; done += size) {
    const int first = done < Rows - size ? done : Rows - size;
    for (int sample = 0; sample < span_of(live); sample += lanes) {
      alignas(cache_line) T sums[size * lanes];
      multiply_one_column<size, Strides>(left + first * Strides.left_row, right + sample, depth,
                                         sums);
      FG_NO_UNROLL
      for (int row = done - first; row < size; ++row) {
        finish(first + row, sample, simd::load(sums + row * lanes), {});
      }
    }
  }
}

// A matrix that the samples share, such as a layer's weight, times one of each sample.
template <class S, int Depth, bool Costly, class T, class Finish>
FG_INLINE void multiply_by_shared(const T* left, const T* right, int live, Finish finish) {
  constexpr int rows = S::width / S::columns;
  constexpr int pitch = S::columns * S::samples;
  constexpr GemmStrides strides =
      S::inputs_first ? GemmStrides{1, rows, pitch} : GemmStrides{Depth, 1, pitch};
  FG_NO_UNROLL
  for (int column = 0; column < S::columns; ++column, right += S::samples) {
    const auto place = [&](int row, int sample, simd::Lanes<T> sum, Run run) FG_INLINE_LAMBDA {
      finish(row * S::columns + column, sample, sum, run);
    };
    if (live < S::samples) [[unlikely]] {
      gemm_short<rows, strides>(left, right, Depth, live, place);
    } else if constexpr (vector_registers == 16 && Costly) {
      gemm_then_finish<rows, S::samples, strides>(left, right, Depth, place);
    } else {
      gemm<rows, S::samples / simd::lane_count<T>, strides>(left, right, Depth, place);
    }
  }
}

// Each sample has its own left matrix.
template <class S, class Left, class Right, class T, class Finish>
FG_INLINE void multiply_each(const T* left, const T* right, int span, Finish finish) {
  using V = simd::Lanes<T>;
  constexpr int lanes = simd::lane_count<T>;
  constexpr int registers = S::samples / lanes;
  constexpr int rows = S::width / S::columns;
  constexpr int depth = Left::width / rows;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < S::columns; ++column) {
      V sums[registers];
      FG_UNROLL
      for (int v = 0; v < registers; ++v) sums[v] = V(0);
      for (int k = 0; k < depth; ++k) {
        const T* a = left + Left::offset(S::inputs_first ? k * rows + row : row * depth + k, 0);
        const T* b = right + Right::offset(k * S::columns + column, 0);
        FG_UNROLL
        for (int v = 0; v < registers; ++v) {
          const V factor = Right::samples == 0 ? V(*b) : simd::load(b + v * lanes);
          sums[v] = simd::fma(simd::load(a + v * lanes), factor, sums[v]);
        }
      }
      FG_UNROLL
      for (int v = 0; v < registers; ++v) {
        if (v * lanes < span) finish(row * S::columns + column, v * lanes, sums[v], {});
      }
    }
  }
}

template <>
struct KernelFor<Kind::product> {
  template <class S, class Code, bool Costly, class T, class Finish>
  FG_INLINE static void per_sample(T* const* memory, int live, Finish finish) {
    using Left = OperandOf<0, Code>;
    using Right = OperandOf<1, Code>;
    if constexpr (Left::samples == 0) {
      multiply_by_shared<S, Right::width / S::columns, Costly>(memory[1], memory[2], live, finish);
    } else {
      multiply_each<S, Left, Right>(memory[1], memory[2], span_of(live), finish);
    }
  }

  template <class S, class Code, int Unrolled, class T, class Finish>
  FG_INLINE static void shared(T* const* memory, Finish finish) {
    constexpr int depth = OperandOf<1, Code>::width / S::columns;
    multiply<depth, S::width / S::columns, S::columns, S::inputs_first>(memory[1], memory[2],
                                                                        finish);
  }
};

template <>
struct KernelFor<Kind::map> {
  template <class S, class Code, bool Costly, class T, class Finish>
  FG_INLINE static void per_sample(T* const* /*memory*/, int live, Finish finish) {
    const int span = span_of(live);
    for (int element = 0; element < S::width; ++element) {
      for (int sample = 0; sample < span; sample += simd::lane_count<T>)
        finish(element, sample, simd::LanesOf<T>(0), {});
    }
  }

  template <class S, class Code, int Unrolled, class T, class Finish>
  FG_INLINE static void shared(T* const* /*memory*/, Finish finish) {
    simd::for_each_register<S::width, T, Unrolled>([&](int element, auto used) FG_INLINE_LAMBDA {
      finish(element, used, simd::LanesOf<T>(0));
    });
  }
};

struct ReducingHead {
  template <class S, class Code, bool Costly, class T, class Finish>
  FG_INLINE static void per_sample(T* const* memory, int live, Finish finish) {
    const int span = span_of(live);
    for (int element = 0; element < S::width; ++element) {
      for (int sample = 0; sample < span; sample += simd::lane_count<T>) {
        const T* column = memory[1] + element * S::samples + sample;
        simd::LanesOf<T> head = simd::load(column);
        for (int k = S::width; k < OperandOf<0, Code>::width; k += S::width)
          head = ops::value<Combine<S::head>>(head, simd::load(column + k * S::samples));
        finish(element, sample, head, {});
      }
    }
  }

  template <class S, class Code, int Unrolled, class T, class Finish>
  FG_INLINE static void shared(T* const* memory, Finish finish) {
    using V = simd::LanesOf<T>;
    constexpr int count = OperandOf<0, Code>::width;
    if constexpr (S::width == 1) {
      finish(0, simd::Int<1>{}, V(reduce_elements<S::head, count>(memory[1])));
    } else {
      simd::for_each_register<S::width, T, Unrolled>([&](int element, auto used) FG_INLINE_LAMBDA {
        V head = simd::load_first<used()>(memory[1] + element);
        for (int k = S::width; k < count; k += S::width)
          head =
              ops::value<Combine<S::head>>(head, simd::load_first<used()>(memory[1] + k + element));
        finish(element, used, head);
      });
    }
  }
};

template <>
struct KernelFor<Kind::sum> : ReducingHead {};

template <>
struct KernelFor<Kind::maximum> : ReducingHead {};

}  // namespace fg::FG_SET

#endif
