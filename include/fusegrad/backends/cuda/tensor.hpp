// Products on tensor cores. Their operands are weights that each block rounds when it starts, and
// values that the stage which computes them also stores in bfloat16.
#pragma once

#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/compiler/plan/rounded.hpp"

namespace fg::detail::gpu {

FG_HOST_DEVICE constexpr int padded(int count) { return quotient_up(count, side) * side; }

// 16 bytes more put the rows of a fragment into different banks.
FG_HOST_DEVICE constexpr int half_pitch(int count) { return padded(count) + 8; }

// A matrix keeps its order, and is padded with zeros.
struct InFragments : TakesLarge {
  static constexpr bool fuses = true;

  static constexpr int words(int rows, int depth) { return padded(rows) * half_pitch(depth) / 2; }
};

template <class From, class To, int Rows, int Depth>
struct RoundMatrix {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    constexpr int fours = padded(Depth) / 4, count = padded(Rows) * fours;
    // All loads of a turn come before its stores, so that their waits overlap.
    constexpr int turn = quotient_up(count, B::threads) < 8 ? quotient_up(count, B::threads) : 8;
    const float* const from = From::data(block);
    auto* const to = To::template data<Packet<Half, 4>>(block);
    FG_DEVICE_UNROLL(1)
    for (int first = thread(); first < count; first += turn * B::threads) {
      Packet<float, 4> loaded[turn];
      FG_DEVICE_UNROLL()
      for (int i = 0, at = first; i < turn; ++i, at += B::threads)
        loaded[i] = load(from, at / fours, at % fours * 4);
      FG_DEVICE_UNROLL()
      for (int i = 0, at = first; i < turn; ++i, at += B::threads) {
        if (at < count)
          to[at / fours * (half_pitch(Depth) / 4) + at % fours] = to_halves(loaded[i]);
      }
    }
  }

 private:
  FG_DEVICE static Packet<float, 4> load(const float* from, int row, int k) {
    Packet<float, 4> four{};
    if constexpr (From::aligned && Depth % 4 == 0) {
      if (row < Rows && k < Depth)
        four = *reinterpret_cast<const Packet<float, 4>*>(from + row * Depth + k);
    } else {
      FG_DEVICE_UNROLL()
      for (int i = 0; i < 4; ++i) {
        if (row < Rows && k + i < Depth) four.at[i] = from[row * Depth + k + i];
      }
    }
    return four;
  }
};

// 16 samples of 16 rows of a rounded value that has Columns. Rows beyond its last repeat that.
template <bool OnLeft, bool RowsAreTerms, class Value, int Columns, class B>
FG_DEVICE Fragment<OnLeft> fragment_of(const B& block, int row, int column, int sample) {
  constexpr int rows = Value::width / Columns;
  return Fragment<OnLeft>::template load<RowsAreTerms, Value::is_shared>([&](int line) {
    const int own = rows % side == 0 || row + line < rows ? row + line : rows - 1;
    return &Value::at(block, own * Columns + column, sample);
  });
}

// A rounded matrix times a rounded value. A warp takes 16 rows of Across fragments of samples.
template <class S, class Left, class Right, int Across>
struct TensorProduct {
  static constexpr int rows = S::width / S::columns, depth = Right::width / S::columns;

  template <class B>
  FG_DEVICE static void run(const B& block, int row, int column, int sample,
                            Accumulator (&sums)[Across]) {
    FG_DEVICE_UNROLL(4)
    for (int k = 0; k < depth / side * side; k += side)
      add_terms<side>(block, row, column, sample, k, sums);
    if constexpr (depth % side != 0)
      add_terms<depth % side>(block, row, column, sample, depth / side * side, sums);
  }

 private:
  template <int Terms, class B>
  FG_DEVICE static void add_terms(const B& block, int row, int column, int sample, int k,
                                  Accumulator (&sums)[Across]) {
    const Half* const matrix = Left::template data<Half>(block);
    const auto weights = Fragment<true>::load<S::inputs_first, Left::is_shared>([&](int line) {
      return S::inputs_first ? matrix + (k + line) * half_pitch(rows) + row
                             : matrix + (row + line) * half_pitch(depth) + k;
    });
    FG_DEVICE_UNROLL()
    for (int i = 0; i < Across; ++i) {
      auto inputs =
          fragment_of<false, true, Right, S::columns>(block, k, column, sample + i * side);
      if constexpr (Terms < side) inputs.keep_terms(Terms);
      add_product(sums[i], weights, inputs);
    }
  }
};

// The sums of a weight gradient. Each fragment belongs to one warp. If Held is not `none`, they are
// a block's held fragments from that number on, which stay in registers through all its tiles.
template <class Sums, int Rows, int Columns, int Held>
struct GradientFragments {
  static constexpr bool is_held = Held != none;

  // Calls visit(the warp's register, first row, first column).
  template <class B, class Visit>
  FG_DEVICE static void for_each_own(const B& /*block*/, Visit visit) {
    constexpr int across = padded(Columns) / side, count = padded(Rows) / side * across;
    constexpr int warps = B::threads / warp_size, first = is_held ? Held : 0;
    FG_DEVICE_UNROLL((is_held ? GpuTuning::most_held : 2))
    for (int turn = first / warps; turn < quotient_up(first + count, warps); ++turn) {
      const auto fragment = static_cast<unsigned>(turn * warps + warp() - first);
      if (fragment < count)
        visit(turn, static_cast<int>(fragment / across * side),
              static_cast<int>(fragment % across * side));
    }
  }

  template <class B>
  FG_DEVICE static void add(const B& block, int first_row, int first_column,
                            const Accumulator& terms) {
    FG_DEVICE_UNROLL()
    for (int i = 0; i < 4; ++i) {
      const int row = first_row + fragment_row() + i / 2 * half_side;
      const int column = first_column + fragment_column() + i % 2 * half_side;
      if (!is_below<padded(Rows), Rows>(row) || !is_below<padded(Columns), Columns>(column))
        continue;
      const float* const pair = terms.at[i / 2][i % 2];
      if constexpr (Columns % 2 == 0) {
        Sums::add_pair(block, row * Columns + column, pair[0], pair[1]);
      } else {
        Sums::add(block, row * Columns + column, 0, pair[0]);
        if (column + 1 < Columns) Sums::add(block, row * Columns + column + 1, 0, pair[1]);
      }
    }
  }

  // After a block's last tile.
  template <class B>
  FG_DEVICE static void run(const B& block) {
    for_each_own(block,
                 [&](int turn, int row, int column) { add(block, row, column, block.held[turn]); });
  }
};

// Its Sums are GradientFragments.
template <>
struct StageFor<Kind::accumulate_packed> {
  template <class S, class Sums, class Left, class Right, class B>
  FG_DEVICE static void run(B& block) {
    Sums::for_each_own(block, [&]([[maybe_unused]] int turn, int row, int column) {
      if constexpr (Sums::is_held) {
        add_samples<S, Left, Right>(block, row, column, block.held[turn]);
      } else {
        Accumulator sums{};
        add_samples<S, Left, Right>(block, row, column, sums);
        Sums::add(block, row, column, sums);
      }
    });
  }

 private:
  template <class S, class Left, class Right, class B>
  FG_DEVICE static void add_samples(const B& block, int row, int column, Accumulator& sums) {
    FG_DEVICE_UNROLL(1)
    for (int term = 0; term < S::columns; ++term) {
      const auto add = [&](int sample, int live) {
        auto left = fragment_of<true, false, Left, S::columns>(block, row, term, sample);
        auto right = fragment_of<false, false, Right, S::columns>(block, column, term, sample);
        if (live < side) left.keep_terms(live), right.keep_terms(live);
        add_product(sums, left, right);
      };
      if (block.live == S::samples) {
        FG_DEVICE_UNROLL()
        for (int sample = 0; sample < S::samples; sample += side) add(sample, side);
      } else {
        FG_DEVICE_UNROLL(1)
        for (int sample = 0; sample < block.live; sample += side) add(sample, block.live - sample);
      }
    }
  }
};

// These are for the processor's bfloat16.
template <>
struct StageFor<Kind::pack> {};

template <>
struct StageFor<Kind::packed_product> {};

}  // namespace fg::detail::gpu
