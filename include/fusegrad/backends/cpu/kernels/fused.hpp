// The fused kernel: a product, a reduction or nothing, followed by element-wise work in registers.
//
// g++ optimises each inlined function with all that it calls, before it inlines that in turn. So a
// kernel is one flat function, which calls only what other kernels call too.
#if defined(FG_KERNELS_FUSED_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_FUSED_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_FUSED_HPP
#endif

#include <cstddef>
#include <utility>

#include "fusegrad/backends/cpu/kernels/execute.hpp"
#include "fusegrad/backends/cpu/kernels/heads.hpp"
#include "fusegrad/backends/cpu/kernels/product_head.hpp"

namespace fg::FG_SET {

// Finishes a head of width 1.
template <class T>
struct KeepNumber {
  T* number;
  FG_INLINE void operator()(int /*element*/, auto /*used*/, simd::LanesOf<T> head) const {
    simd::store_first<1>(number, head);
  }
};

template <class S, class Code>
struct FusedKernel;

template <class S, int... I, class... Steps>
struct FusedKernel<S, Body<std::integer_sequence<int, I...>, Steps...>> {
  using Code = Body<std::integer_sequence<int, I...>, Steps...>;
  using T = typename S::Element;
  using V = simd::LanesOf<T>;
  static constexpr int lanes = simd::lane_count<T>;
  static constexpr bool is_costly = any_costly<typename Steps::Rule...>();

  // A head's result is [rows][columns]. Where it has block_rows, `gemm_block` serves a full tile.
  // Where it has strip_rows, `fill` computes that many ahead, and otherwise `get` gives a register.
  static void run(const Tile& tile, const Address* addresses)
    requires(S::samples > 0)
  {
    using Head = typename KernelFor<S::head>::template Head<S, Code, is_costly>;
    using Position = AcrossSamples<T, S::samples>;
    T* const memory[] = {(Steps::has_address ? tile.at<T>(addresses[I]) : nullptr)...};
    const int live = tile.live, span = tile.span;
    if (span < lanes) __builtin_unreachable();  // so that constants leave the outer loops too
#if defined(__CUDACC__)  // Nothing is unrolled there, so g++ cannot see that a sum is set first.
    V registers[sizeof...(I)]{};
#else
    V registers[sizeof...(I)];
#endif
    FG_NO_UNROLL
    for (int column = 0; column < Head::columns; ++column) {
      int first = 0;
      if constexpr (Head::block_rows > 0) {
        constexpr int high = Head::block_rows, wide = Head::block_columns;
        if (live == S::samples) [[likely]] {
          first = Head::rows / high * high;
          FG_NO_UNROLL
          for (std::ptrdiff_t sample = 0; sample < S::samples; sample += wide * lanes) {
            FG_NO_UNROLL
            for (std::ptrdiff_t row = 0; row < first; row += high) {
              V sums[high * wide];
              gemm_block<high, wide, Head::depth, Head::strides>(
                  memory[1] + row * Head::strides.left_row,
                  memory[2] + column * S::samples + sample, sums);
              FG_UNROLL
              for (int i = 0; i < high * wide; ++i) {
                const Position position{(row + i / wide) * Head::columns + column,
                                        sample + i % wide * lanes, S::samples, i % wide == 0,
                                        i % wide == wide - 1};
                registers[0] = sums[i];
                FG_EXECUTE_ALL(registers, memory, position);
              }
            }
          }
        }
      }
      constexpr int at_once = Head::strip_rows > 0 ? Head::strip_rows : Head::rows;
      FG_NO_UNROLL
      for (; first < Head::rows; first += at_once) {
        const int end =
            at_once < Head::rows && first + at_once < Head::rows ? first + at_once : Head::rows;
        [[maybe_unused]] alignas(cache_line) T strip[Head::strip_rows * S::samples + 1];
        if constexpr (Head::strip_rows > 0)
          Head::fill(strip, memory[1], memory[2], first, end, column, span);
        FG_NO_UNROLL
        for (std::ptrdiff_t row = first; row < end; ++row) {
          FG_NO_UNROLL
          for (std::ptrdiff_t sample = 0; sample < span; sample += lanes) {
            if constexpr (Head::strip_rows > 0) {
              registers[0] = simd::load(strip + (row - first) * S::samples + sample);
            } else if constexpr (S::head != Kind::map) {
              registers[0] = Head::get(memory[1], memory[S::head == Kind::product ? 2 : 1], row,
                                       column, sample);
            }
            const Position position{row * Head::columns + column, sample, live};
            FG_EXECUTE_ALL(registers, memory, position);
          }
        }
      }
    }
  }

  // On values that the samples share, and so on all of a program for one sample.
  FG_INLINE static void run(const Tile& tile, const Address* addresses)
    requires(S::samples == 0)
  {
    T* const memory[] = {(Steps::has_address ? tile.at<T>(addresses[I]) : nullptr)...};
    // Without a loop, a short value's operands need not wait in memory.
    constexpr int unrolled = is_costly ? 0 : sizeof...(I) <= 16 ? 24 : 2;
    if constexpr (S::width == 1) {
      T numbers[sizeof...(I)];
      if constexpr (S::head != Kind::map)
        KernelFor<S::head>::template shared<S, Code, 0>(memory, KeepNumber<T>{numbers});
      const OneElement<T> position{tile.live};
      FG_EXECUTE_ALL(numbers, memory, position);
    } else if constexpr (S::head == Kind::map) {
      constexpr int whole = S::width / lanes * lanes;
      V registers[sizeof...(I)];
      if constexpr (whole > unrolled * lanes) {
        for (AcrossElements<T, lanes> position{0, tile.live}; position.element < whole;
             position.element += lanes) {
          FG_EXECUTE_ALL(registers, memory, position);
        }
      } else if constexpr (whole > 0) {
        FG_UNROLL
        for (int element = 0; element < whole; element += lanes) {
          const AcrossElements<T, lanes> position{element, tile.live};
          FG_EXECUTE_ALL(registers, memory, position);
        }
      }
      if constexpr (whole < S::width) {
        const AcrossElements<T, S::width - whole> position{whole, tile.live};
        FG_EXECUTE_ALL(registers, memory, position);
      }
    } else {
      KernelFor<S::head>::template shared<S, Code, unrolled>(
          memory, [&](int element, auto used, V head) FG_INLINE_LAMBDA {
            const AcrossElements<T, used()> position{element, tile.live};
            V registers[sizeof...(I)];
            registers[0] = head;
            FG_EXECUTE_ALL(registers, memory, position);
          });
    }
  }
};

}  // namespace fg::FG_SET

#endif
