// Rounds the operands of products to bfloat16, in pairs along the depth. Padding is zero.
#if defined(FG_KERNELS_PACK_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_PACK_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_KERNELS_PACK_HPP
#endif

#include "fusegrad/backends/cpu/kernels/kernel.hpp"
#include "fusegrad/backends/cpu/lanes/bfloat16.hpp"
#include "fusegrad/compiler/plan/rounded.hpp"

namespace fg::FG_SET {

// A matrix is [row][pair]. It is padded for AMX, so that one plan serves every processor.
struct InPairs : TakesLarge {
  static constexpr int row_multiple = packed_block;

  static constexpr int pairs(int depth) { return round_up(depth, 2 * packed_block) / 2; }
  static constexpr int words(int rows, int depth) {
    return round_up(rows, packed_block) * pairs(depth);
  }
};

// The lanes that one pass of a product covers.
inline constexpr int panel_lanes = 4 * simd::lane_count<float>;

// A register of a matrix of Rows x Columns, which has zeros beyond its edges.
template <int Rows, int Columns, class T>
FG_INLINE simd::Lanes<T> load_padded(const T* matrix, int row, int column) {
  constexpr int lanes = simd::lane_count<T>;
  if (row >= Rows || column >= Columns) return simd::Lanes<T>(0);
  const T* const from = matrix + row * Columns + column;
  if constexpr (Columns % lanes != 0) {
    if (column + lanes > Columns) return simd::load_first<Columns % lanes>(from);
  }
  return simd::load(from);
}

template <int Rows, int Depth, Major Order, class T = float>
void pack_matrix(const T* from, T* to) {
  constexpr int lanes = simd::lane_count<T>;
  constexpr int rows = round_up(Rows, packed_block), pairs = InPairs::pairs(Depth);
  if constexpr (Order == output_major) {
    for (int row = 0; row < rows; ++row) {
      for (int pair = 0; pair < pairs; pair += lanes) {
        simd::store(to + row * pairs + pair,
                    simd::pair_neighbours(load_padded<Rows, Depth>(from, row, 2 * pair),
                                          load_padded<Rows, Depth>(from, row, 2 * pair + lanes)));
      }
    }
  } else {
    for (int pair = 0; pair < pairs; pair += lanes) {
      for (int row = 0; row < rows; row += lanes) {
        simd::transpose_block<lanes, lanes, T>(
            [&](int i) FG_INLINE_LAMBDA {
              return simd::pair_lanes(load_padded<Depth, Rows>(from, 2 * (pair + i), row),
                                      load_padded<Depth, Rows>(from, 2 * (pair + i) + 1, row));
            },
            [&](int i, auto line)
                FG_INLINE_LAMBDA { simd::store(to + (row + i) * pairs + pair, line); });
      }
    }
  }
}

// A tile's value is [row][column][sample]. In a weight gradient, the depth is its columns' samples.
template <>
struct KernelFor<Kind::pack> {
  template <class S, class From>
  static void run(const Tile& tile, const Address* addresses) {
    using T = typename S::Element;
    constexpr int rows = S::width / S::columns, length = S::columns * S::samples;
    const T* const from = tile.at<T>(addresses[1]);
    T* const to = tile.at<T>(addresses[0]);
    if constexpr (S::packing == Packing::factor) {
      pair_rows<rows, length>(from, to);
    } else {
      const LiveLanes<T> mask(tile.live);
      const auto read = [&](int row, int at) FG_INLINE_LAMBDA {
        return mask.keep(load_padded<rows, length>(from, row, at), at % S::samples);
      };
      const auto pairs_of = [&](int row, int pair) FG_INLINE_LAMBDA {
        return simd::pair_neighbours(read(row, 2 * pair), read(row, 2 * pair + lanes));
      };
      if constexpr (S::packing == Packing::left_of_outer) {
        write_rows<round_up(rows, packed_block), length / 2>(pairs_of, to);
      } else {
        write_panels<round_up(rows, packed_block), length / 2>(pairs_of, to);
      }
    }
  }

 private:
  static constexpr int lanes = simd::lane_count<float>;

  // As [pair of rows][column][sample].
  template <int Rows, int Length, class T>
  FG_INLINE static void pair_rows(const T* from, T* to) {
    for (int pair = 0; pair < InPairs::pairs(Rows); ++pair) {
      for (int at = 0; at < Length; at += lanes) {
        simd::store(to + pair * Length + at,
                    simd::pair_lanes(load_padded<Rows, Length>(from, 2 * pair, at),
                                     load_padded<Rows, Length>(from, 2 * pair + 1, at)));
      }
    }
  }

  // As [row][pair].
  template <int Rows, int Pairs, class Read, class T>
  FG_INLINE static void write_rows(Read pairs_of, T* to) {
    for (int row = 0; row < Rows; ++row) {
      for (int pair = 0; pair < Pairs; pair += lanes)
        simd::store(to + row * Pairs + pair, pairs_of(row, pair));
    }
  }

  // As [panel of rows][pair][row].
  template <int Rows, int Pairs, class Read, class T>
  FG_INLINE static void write_panels(Read pairs_of, T* to) {
    for (int row = 0; row < Rows; row += lanes) {
      T* const panel = to + row / panel_lanes * panel_lanes * Pairs + row % panel_lanes;
      for (int pair = 0; pair < Pairs; pair += lanes) {
        simd::transpose_block<lanes, lanes, T>(
            [&](int i) FG_INLINE_LAMBDA { return pairs_of(row + i, pair); },
            [&](int i, auto line)
                FG_INLINE_LAMBDA { simd::store(panel + (pair + i) * panel_lanes, line); });
      }
    }
  }
};

}  // namespace fg::FG_SET

#endif
