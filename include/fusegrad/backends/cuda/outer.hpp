// Weight gradients: sums(i, j) += left[i] * right[j], over the live samples of a tile. Each sum
// belongs to one thread, so the order is fixed.
#pragma once

#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/compiler/ops/arithmetic.hpp"

namespace fg::detail::gpu {

// A thread keeps rows x columns sums, and `split` threads divide the samples.
struct Patch {
  int rows = 1;
  int columns = 1;
  int split = 1;
};

constexpr Patch best_patch(int rows, int columns, int tile, int threads, int most) {
  Patch best;
  long least = -1;
  for (int r = most; r >= 1; r /= 2) {
    for (int c = 4; c >= 1; c /= 2) {
      for (int split = 1, shuffles = 0; 4 * split <= tile; split *= 2, ++shuffles) {
        const long rounds =
            quotient_up(quotient_up(rows, r) * quotient_up(columns, c) * split, threads);
        const long cost =
            rounds * (tile / split * (r * c + 2 * (r + c)) + r * c * (4 * shuffles + 4));
        if (least >= 0 && cost >= least) continue;
        least = cost;
        best = {r, c, split};
      }
    }
  }
  return best;
}

template <class S, class Sums, class Left, class Right, class Team>
struct Outer {
  using T = typename S::Element;
  static constexpr int terms = S::columns;
  static constexpr int rows = Left::width / terms;
  static constexpr int columns = Right::width / terms;

  template <class B>
  FG_DEVICE static void run(const B& block) {
    if constexpr (S::samples == 0) {
      for (int at = thread(); at < rows * columns; at += B::threads) {
        T total = 0;
        for (int t = 0; t < terms; ++t) {
          total += Left::at(block, at / columns * terms + t, 0) *
                   Right::at(block, at % columns * terms + t, 0);
        }
        Sums::add(block, at, 0, total * static_cast<T>(block.live));
      }
    } else {
      using Mine = Mapping<Team::threads>;
      const int first = Team::thread(block) / Mine::split;
      for_strided<Mine::down * Mine::across, B::threads / Mine::split>(first, [&](int item) {
        const int pair = item / Mine::paired;
        run_patch<Mine>(block, pair / Mine::across * Mine::paired + item % Mine::paired,
                        pair % Mine::across, thread() % Mine::split);
      });
    }
  }

 private:
  // A patch's rows lie `down` apart and its columns `across`, so that neighbouring threads read
  // neighbouring elements, which are in different banks.
  template <int Threads>
  struct Mapping {
    static constexpr Patch patch =
        best_patch(rows, columns, S::samples, Threads, GpuTuning::most_row_bytes / sizeof(T));
    static constexpr int height = patch.rows, width = patch.columns, split = patch.split;
    static constexpr int across = quotient_up(columns, width);
    // Threads share each wide load in pairs, which halves its time.
    static constexpr int paired = split == 1 && across % 2 == 0 && rows > height ? 2 : 1;
    static constexpr int down = round_up(quotient_up(rows, height), paired);
    using Parts = LaneGroup<split, 1, down * across * split % warp_size == 0>;
  };

  template <class Mine, class B>
  FG_DEVICE static void run_patch(const B& block, int row, int column, int part) {
    T sums[Mine::height][Mine::width] = {};
    FG_DEVICE_UNROLL(1)
    for (int t = 0; t < terms; ++t) {
      if (block.live == S::samples) {
        FG_DEVICE_UNROLL((Mine::height * Mine::width <= 8 ? 4 : 1))
        for (int s = 0; s < S::samples; s += 4 * Mine::split)
          add<Mine, 4>(block, row, column, t, s + 4 * part, sums);
      } else {
        FG_DEVICE_UNROLL(1)
        for (int s = part; s < block.live; s += Mine::split)
          add<Mine, 1>(block, row, column, t, s, sums);
      }
    }
    FG_DEVICE_UNROLL()
    for (auto& line : sums) {
      FG_DEVICE_UNROLL()
      for (T& sum : line) sum = Mine::Parts::template combine<ops::Add>(sum);
    }
    if (part != 0) return;
    FG_DEVICE_UNROLL()
    for (int r = 0; r < Mine::height; ++r) {
      FG_DEVICE_UNROLL()
      for (int c = 0; c < Mine::width; ++c) {
        const int i = row + r * Mine::down, j = column + c * Mine::across;
        if (is_below<Mine::height * Mine::down, rows>(i) &&
            is_below<Mine::width * Mine::across, columns>(j))
          Sums::add(block, i * columns + j, 0, sums[r][c]);
      }
    }
  }

  template <class Operand, int Samples, int Count, int Apart, class B>
  FG_DEVICE static void load(const B& block, int first, int term, int sample,
                             Packet<T, Samples> (&packets)[Count]) {
    constexpr int extent = Operand::width / terms;
    FG_DEVICE_UNROLL()
    for (int i = 0; i < Count; ++i) {
      const int wanted = first + i * Apart;
      const int at = is_below<Count * Apart, extent>(wanted) ? wanted : 0;
      packets[i] = Operand::template load<Samples>(block, at * terms + term, sample);
    }
  }

  template <class Mine, int Samples, class B>
  FG_DEVICE static void add(const B& block, int row, int column, int term, int sample,
                            T (&sums)[Mine::height][Mine::width]) {
    Packet<T, Samples> left[Mine::height], right[Mine::width];
    load<Left, Samples, Mine::height, Mine::down>(block, row, term, sample, left);
    load<Right, Samples, Mine::width, Mine::across>(block, column, term, sample, right);
    FG_DEVICE_UNROLL()
    for (int s = 0; s < Samples; ++s) {
      FG_DEVICE_UNROLL()
      for (int r = 0; r < Mine::height; ++r) {
        FG_DEVICE_UNROLL()
        for (int c = 0; c < Mine::width; ++c) sums[r][c] += left[r].at[s] * right[c].at[s];
      }
    }
  }
};

template <>
struct StageFor<Kind::accumulate_outer> {};  // It is lowered to an Outer.

}  // namespace fg::detail::gpu
