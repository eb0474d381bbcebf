// Products on tensor cores. A warp multiplies fragments of 16 x 16, from operands in bfloat16 whose
// padding is zero.
#pragma once

#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/compiler/plan/rounded.hpp"

namespace fg::detail::gpu {

using Half = __nv_bfloat16;
inline constexpr int side = GpuTuning::fragment_side;

FG_HOST_DEVICE constexpr int padded(int count) { return quotient_up(count, side) * side; }

// 16 bytes more put the rows of a fragment into different banks.
FG_HOST_DEVICE constexpr int half_pitch(int count) { return padded(count) + 8; }

// A matrix keeps its order.
struct InFragments : TakesLarge {
  static constexpr int row_multiple = side;
  static constexpr bool reads_transposed = true;
  static constexpr bool writes_by_columns = true;  // or their fragments would not be aligned

  static constexpr int words(int rows, int depth) { return padded(rows) * half_pitch(depth) / 2; }
};

template <class Use, class Layout>
using Fragment = wmma::fragment<Use, side, side, side, Half, Layout>;

// Rounds a weight matrix, when a block starts.
template <class From, class To, int Rows, int Depth>
struct RoundMatrix {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    constexpr int pairs = padded(Depth) / 2;
    const auto element = [from = From::data(block)](int row, int k) {
      return row < Rows && k < Depth ? from[row * Depth + k] : 0.F;
    };
    FG_DEVICE_UNROLL(8)
    for (int at = thread(); at < padded(Rows) * pairs; at += B::threads) {
      const int row = at / pairs, pair = at % pairs;
      To::template data<__nv_bfloat162>(block)[row * half_pitch(Depth) / 2 + pair] =
          __floats2bfloat162_rn(element(row, 2 * pair), element(row, 2 * pair + 1));
    }
  }
};

// As [row][column][sample]. A weight gradient sums over the samples, so there unused ones are zero.
template <>
struct StageFor<Kind::pack> {
  template <class S, class Out, class From, class B>
  FG_DEVICE static void run(const B& block) {
    constexpr int rows = S::width / S::columns, length = S::columns * S::samples;
    const int live = S::packing == Packing::factor ? S::samples : block.live;
    for (int at = 4 * thread(); at < padded(rows) * length; at += 4 * B::threads) {
      const int row = at / length, sample = at % S::samples;
      Packet<float, 4> four{};
      if (row < rows) four = From::template load<4>(block, at / S::samples, sample);
      const auto own = [&](int i) { return sample + i < live ? four.at[i] : 0.F; };
      Out::template data<Packet<__nv_bfloat162, 2>>(
          block)[(row * half_pitch(length) + at % length) / 4] = {
          {__floats2bfloat162_rn(own(0), own(1)), __floats2bfloat162_rn(own(2), own(3))}};
    }
  }
};

// Adds the product of a strip of fragments to the right, and one downwards.
template <class LeftLayout, class RightLayout, int LeftPitch, int RightPitch, int Depth>
FG_DEVICE void add_strips(Accumulator& sums, const Half* left, const Half* right) {
  constexpr int left_step = std::is_same_v<LeftLayout, wmma::row_major> ? 1 : LeftPitch;
  constexpr int right_step = std::is_same_v<RightLayout, wmma::row_major> ? RightPitch : 1;
  FG_DEVICE_UNROLL(4)
  for (int k = 0; k < Depth; k += side) {
    Fragment<wmma::matrix_a, LeftLayout> a;
    Fragment<wmma::matrix_b, RightLayout> b;
    wmma::load_matrix_sync(a, left + k * left_step, LeftPitch);
    wmma::load_matrix_sync(b, right + k * right_step, RightPitch);
    wmma::mma_sync(sums, a, b, sums);
  }
}

// The result is [column][row][sample].
template <>
struct StageFor<Kind::packed_product> {
  template <class S, class Out, class Left, class Right, class B>
  FG_DEVICE static void run(const B& block) {
    constexpr int rows = S::width / S::columns, depth = Right::width / S::columns;
    constexpr int length = S::columns * S::samples, across = length / side;
    constexpr int pitch = half_pitch(S::inputs_first ? rows : depth);
    using Layout = std::conditional_t<S::inputs_first, wmma::col_major, wmma::row_major>;
    FG_DEVICE_UNROLL(1)
    for (int fragment = warp(); fragment < rows / side * across;
         fragment += B::threads / warp_size) {
      const int row = fragment / across * side, lane = fragment % across * side;
      Accumulator sums;
      wmma::fill_fragment(sums, 0.F);
      add_strips<Layout, wmma::row_major, pitch, half_pitch(length), depth>(
          sums, Left::template data<Half>(block) + row * (S::inputs_first ? 1 : pitch),
          Right::template data<Half>(block) + lane);
      wmma::store_matrix_sync(&Out::at(block, lane / S::samples * rows + row, lane % S::samples),
                              sums, Out::pitch, wmma::mem_row_major);
    }
  }
};

// The sums of a weight gradient, which lie in global memory. Each fragment belongs to one warp. If
// Held is not `none`, the warps keep theirs in registers from there on, through all their tiles.
template <class Sums, int Rows, int Columns, int Held>
struct GradientFragments {
  static constexpr int held = Held;

  // Calls visit(the warp's turn, first row, first column).
  template <class B, class Visit>
  FG_DEVICE static void for_each_own(const B& /*block*/, Visit visit) {
    constexpr int across = padded(Columns) / side, count = padded(Rows) / side * across;
    constexpr int warps = B::threads / warp_size;
    FG_DEVICE_UNROLL((Held == none ? 1 : 16))
    for (int turn = 0; turn < quotient_up(count, warps); ++turn) {
      const int fragment = turn * warps + warp();
      if (fragment < count) visit(turn, fragment / across * side, fragment % across * side);
    }
  }

  template <class B, class Change>
  FG_DEVICE static void change(const B& block, int row, int column, Change add_to) {
    float* const first = Sums::data(block) + row * padded(Columns) + column;
    Accumulator sums;
    wmma::load_matrix_sync(sums, first, padded(Columns), wmma::mem_row_major);
    add_to(sums);
    wmma::store_matrix_sync(first, sums, padded(Columns), wmma::mem_row_major);
  }

  // After a block's last tile.
  template <class B>
  FG_DEVICE static void run(const B& block) {
    for_each_own(block, [&](int turn, int row, int column) {
      change(block, row, column, [&](Accumulator& sums) {
        FG_DEVICE_UNROLL()
        for (int i = 0; i < sums.num_elements; ++i) sums.x[i] += block.held[Held + turn].x[i];
      });
    });
  }
};

// Its Sums are GradientFragments.
template <>
struct StageFor<Kind::accumulate_packed> {
  template <class S, class Sums, class Left, class Right, class B>
  FG_DEVICE static void run(B& block) {
    constexpr int depth = S::columns * S::samples, pitch = half_pitch(depth);
    Sums::for_each_own(block, [&]([[maybe_unused]] int turn, int row, int column) {
      const auto add_to = [&](Accumulator& sums) {
        add_strips<wmma::row_major, wmma::col_major, pitch, pitch, depth>(
            sums, Left::template data<Half>(block) + row * pitch,
            Right::template data<Half>(block) + column * pitch);
      };
      if constexpr (Sums::held == none) {
        Sums::change(block, row, column, add_to);
      } else {
        add_to(block.held[Sums::held + turn]);
      }
    });
  }
};

}  // namespace fg::detail::gpu
