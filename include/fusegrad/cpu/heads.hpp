// The start of a fused kernel: a product, a reduction or nothing. Each hands its result to `finish`
// a register at a time. Its operands are the kernel's instructions 1 and 2.
#pragma once

#include "fusegrad/cpu/kernel.hpp"
#include "fusegrad/cpu/matvec.hpp"
#include "fusegrad/cpu/reduce.hpp"

namespace fg::detail::inline FG_ISA {

// A costly epilogue has too many constants to share 16 registers with a block of sums. So a strip
// of sums waits in the cache, and one copy of the epilogue loops over it.
template <int Rows, int Samples, GemmStrides Strides, class T, class Finish>
FG_INLINE void gemm_then_finish(const T* left, const T* right, int depth, Finish finish) {
  constexpr int lanes = simd::lane_count<T>;
  for_each_block<Rows, 2048 / Samples>([&](int first, auto rows) FG_INLINE_LAMBDA {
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
      S::attribute == input_major ? GemmStrides{1, rows, pitch} : GemmStrides{Depth, 1, pitch};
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
        const T* a =
            left + Left::offset(S::attribute == input_major ? k * rows + row : row * depth + k, 0);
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

template <int Position, class Positions, class First, class... Rest>
constexpr auto step_at(Body<Positions, First, Rest...> /*code*/) {
  if constexpr (Position == 0) {
    return First{};
  } else {
    return step_at<Position - 1>(Body<Positions, Rest...>{});
  }
}

// Calls finish(element, first sample, register, run).
template <class S, bool Costly, class Code, class T, class Finish>
FG_INLINE void head_per_sample(Code code, T* const* memory, int live, Finish finish) {
  [[maybe_unused]] const int span = span_of(live);
  if constexpr (S::head == Kind::product) {
    using Left = decltype(step_at<1>(code));
    using Right = decltype(step_at<2>(code));
    if constexpr (Left::samples == 0) {
      multiply_by_shared<S, Right::width / S::columns, Costly>(memory[1], memory[2], live, finish);
    } else {
      multiply_each<S, Left, Right>(memory[1], memory[2], span, finish);
    }
  } else {
    for (int element = 0; element < S::width; ++element) {
      for (int sample = 0; sample < span; sample += simd::lane_count<T>) {
        simd::LanesOf<T> head(0);
        if constexpr (S::head != Kind::map) {
          const T* column = memory[1] + element * S::samples + sample;
          head = simd::load(column);
          for (int k = S::width; k < decltype(step_at<1>(code))::width; k += S::width) {
            head = ops::value<Combine<S::head>>(head, simd::load(column + k * S::samples));
          }
        }
        finish(element, sample, head, {});
      }
    }
  }
}

// Calls finish(first element, Int<lanes used>, register).
template <class S, int Unrolled, class Code, class T, class Finish>
FG_INLINE void head_shared(Code code, T* const* memory, Finish finish) {
  using V = simd::LanesOf<T>;
  if constexpr (S::head == Kind::product) {
    constexpr int depth = decltype(step_at<2>(code))::width / S::columns;
    multiply<depth, S::width / S::columns, S::columns, S::attribute == input_major>(
        memory[1], memory[2], finish);
  } else if constexpr (S::head != Kind::map && S::width == 1) {
    constexpr int count = decltype(step_at<1>(code))::width;
    finish(0, simd::Int<1>{}, V(reduce_elements<S::head, count>(memory[1])));
  } else {
    simd::for_each_register<S::width, T, Unrolled>([&](int element, auto used) FG_INLINE_LAMBDA {
      V head(0);
      if constexpr (S::head != Kind::map) {
        head = simd::load_first<used()>(memory[1] + element);
        for (int k = S::width; k < decltype(step_at<1>(Code{}))::width; k += S::width) {
          head =
              ops::value<Combine<S::head>>(head, simd::load_first<used()>(memory[1] + k + element));
        }
      }
      finish(element, used, head);
    });
  }
}

}  // namespace fg::detail::inline FG_ISA
