// A warp's 16 x 16 operands and sums on tensor cores, laid out as PTX documents for mma.m16n8k16.
// A thread has pairs of neighbours, in two rows and two columns that each lie 8 apart.
#pragma once

#include <cstdint>

#include "fusegrad/backends/cuda/platform.hpp"
#include "fusegrad/backends/cuda/tuning.hpp"

namespace fg::detail::gpu {

using Half = __nv_bfloat16;
using Halves = __nv_bfloat162;

inline constexpr int side = GpuTuning::fragment_side, half_side = side / 2;

// Of a thread's first pair.
FG_DEVICE int fragment_row() { return thread() % warp_size / 4; }
FG_DEVICE int fragment_column() { return thread() % 4 * 2; }

// The sums, by [row][column][neighbour].
struct Accumulator {
  float at[2][2][2];
};

// An operand's columns are the terms. Its rows are the result's rows if it stands on the left, and
// otherwise the result's columns.
template <bool OnLeft>
struct Fragment {
  std::uint32_t pairs[4];  // in the order that the instruction takes them

  // Memory has a line of 16 numbers for each row, or if Transposed for each term. address(line)
  // is aligned to 16 bytes.
  template <bool Transposed, bool InShared, class Address>
  FG_DEVICE static Fragment load(Address address) {
    const auto half_line = [&](int quarter, int line) {
      const int row = first_row(quarter), term = first_term(quarter);
      return static_cast<const Half*>(__builtin_assume_aligned(
          Transposed ? address(term + line) + row : address(row + line) + term, 16));
    };
#if defined(__CUDA_ARCH__)
    const int lane = thread() % warp_size;
    return InShared ? ldmatrix<Transposed>(half_line(lane / half_side, lane % half_side))
                    : load_pairs<Transposed>(half_line);
#else
    return load_pairs<Transposed>(half_line);
#endif
  }

  // Makes the other terms 0. They may be NaN, so a zero in the other operand would not do.
  FG_DEVICE void keep_terms(int count) {
    FG_DEVICE_UNROLL()
    for (int i = 0; i < 4; ++i) {
      const int left = count - first_term(i) - fragment_column();
      pairs[i] &= left >= 2 ? ~0U : left == 1 ? 0xFFFFU : 0U;
    }
  }

 private:
  // Of the 8 x 8 quarter that has the warp's pairs of this number.
  FG_DEVICE static int first_row(int i) { return (OnLeft ? i % 2 : i / 2) * half_side; }
  FG_DEVICE static int first_term(int i) { return (OnLeft ? i / 2 : i % 2) * half_side; }

  // What ldmatrix would load, which reaches only shared memory.
  template <bool Transposed, class HalfLine>
  FG_DEVICE static Fragment load_pairs(HalfLine half_line) {
    const int row = fragment_row(), column = fragment_column();
    Fragment loaded;
    FG_DEVICE_UNROLL()
    for (int i = 0; i < 4; ++i) {
      const Halves pair = Transposed
                              ? Halves{half_line(i, column)[row], half_line(i, column + 1)[row]}
                              : *reinterpret_cast<const Halves*>(half_line(i, row) + column);
      __builtin_memcpy(loaded.pairs + i, &pair, sizeof pair);
    }
    return loaded;
  }

#if defined(__CUDA_ARCH__)
  // Each thread names one of the four quarters' lines.
  template <bool Transposed>
  FG_DEVICE static Fragment ldmatrix(const Half* half_line) {
    const auto at = static_cast<unsigned>(__cvta_generic_to_shared(half_line));
    std::uint32_t a, b, c, d;
    if constexpr (Transposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                   : "r"(at)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                   : "r"(at)
                   : "memory");
    }
    return {{a, b, c, d}};
  }
#endif
};

// The whole warp must call it.
FG_DEVICE void add_product([[maybe_unused]] Accumulator& sums,
                           [[maybe_unused]] const Fragment<true>& left,
                           [[maybe_unused]] const Fragment<false>& right) {
#if defined(FG_CUDA_SHIM)
  shim::add_product(sums.at, left.pairs, right.pairs);
#elif __CUDA_ARCH__ >= 800
  FG_DEVICE_UNROLL()
  for (int column = 0; column < 2; ++column) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, "
        "{%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums.at[0][column][0]), "+f"(sums.at[0][column][1]), "+f"(sums.at[1][column][0]),
          "+f"(sums.at[1][column][1])
        : "r"(left.pairs[0]), "r"(left.pairs[1]), "r"(left.pairs[2]), "r"(left.pairs[3]),
          "r"(right.pairs[2 * column]), "r"(right.pairs[2 * column + 1]));
  }
#endif
}

}  // namespace fg::detail::gpu
