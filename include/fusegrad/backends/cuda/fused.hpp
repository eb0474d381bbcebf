// The fused stage: a head, followed by element-wise work in registers.
#pragma once

#include <type_traits>

#include "fusegrad/backends/cuda/epilogue.hpp"
#include "fusegrad/backends/cuda/heads.hpp"
#include "fusegrad/backends/cuda/tensor.hpp"

namespace fg::detail::gpu {

// What one thread computes at a time.
struct Share {
  int rows = 1;
  int samples = 1;
  int split = 1;  // threads that divide the terms of a value that the samples share
};

struct Task {
  int tile;  // 0 if the samples share the value
  int rows;
  int columns;
  int depth;
  int most_rows;  // of a share
  int steps;
  bool inputs_first = false;
};

// The share with which so many threads finish first, by a count of instructions and loads.
constexpr Share best_share(Task work, int threads) {
  if (work.tile == 0) {
    int split = 1;
    while (split < warp_size && 8 * split <= work.depth &&
           2 * split * work.rows * work.columns <= threads)
      split *= 2;
    return {1, 1, split};
  }
  Share best;
  long least = -1;
  for (int rows = work.most_rows; rows >= 1; rows /= 2) {
    for (int samples = 4; samples >= 1; samples /= 2) {
      const int shares = quotient_up(work.rows, rows) * work.columns * (work.tile / samples);
      const long rounds = quotient_up(shares, threads);
      const long cost = rounds * (work.depth * (rows * samples + 2 * samples + rows) +
                                  rows * (samples * work.steps + 4));
      if (least >= 0 && cost >= least) continue;
      least = cost;
      best = {rows, samples, 1};
    }
  }
  return best;
}

template <class S, class Code>
constexpr Task task_of() {
  Task work{S::samples, S::width, 1, StageFor<S::head>::template depth<S, Code>, 1, Code::size};
  if constexpr (S::head == Kind::product) {
    if (OperandOf<0, Code>::pitch == 0 && OperandOf<1, Code>::pitch > 0) {
      work.rows /= work.columns = S::columns;
      work.inputs_first = S::inputs_first;
      work.most_rows = GpuTuning::most_row_bytes / sizeof(typename S::Element);
    }
  }
  return work;
}

template <class S, class Code, class Team>
struct Fused {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    const int thread = Team::thread(block);
    const int lane = thread / paired % lanes;
    const Own own{S::samples == 0 ? 0 : lane * samples};
    const int first = thread / (paired * lanes) * paired + thread % paired;
    for_strided<items, B::threads / lanes>(first, [&](int item) {
      const int row = item / columns * rows;
      const int column = item % columns;
      Packet<typename S::Element, samples> heads[rows] = {};
      if constexpr (blocked) {
        BlockedProduct<S, OperandOf<0, Code>, OperandOf<1, Code>, rows, samples>::run(
            block, row, column, own.first, heads);
      } else if constexpr (S::head != Kind::map) {
        heads[0] = Reduced<S, Code, samples, LaneGroup<split, 1, whole_warps>>::run(
            block, item, own.first, lane % split);
        if (lane % split != 0) return;
      }
      FG_DEVICE_UNROLL()
      for (int r = 0; r < rows; ++r) {
        const int element = (row + r) * columns + column;
        if (whole || element < S::width) Epilogue<S, Code, Own>::run(block, element, own, heads[r]);
      }
    });
  }

 private:
  static constexpr Task work = task_of<S, Code>();
  static constexpr Share share = best_share(work, Team::threads);
  static constexpr int rows = share.rows, samples = share.samples, split = share.split;
  static constexpr int columns = work.columns;
  static constexpr int lanes = S::samples == 0 ? split : S::samples / samples;
  static constexpr int items = quotient_up(work.rows, rows) * columns;
  static constexpr bool blocked = work.most_rows > 1, whole = work.rows % rows == 0;

  // A wide load from shared memory takes half as long if the threads share addresses in pairs. So
  // neighbours take the same samples of two items, unless their weights are then in the same banks.
  static constexpr bool banks_differ = work.inputs_first || rows * work.depth % banks != 0;
  static constexpr int paired = blocked && samples == 4 && items > 1 && banks_differ ? 2 : 1;

  static constexpr bool whole_warps =
      whole && items % paired == 0 && items * lanes % warp_size == 0;

  using Own = OwnSamples<samples, samples, LaneGroup<smallest_tile / samples, paired, whole_warps>>;
};

// The most fragments of samples for one warp with which so many warps finish first.
constexpr int best_across(int strips, int tile, int warps) {
  const auto cost = [&](int across) {
    return quotient_up(strips * tile / side / across, warps) * (2 * across + 1);
  };
  int best = tile / side;
  for (int across = best / 2; across >= 1; across /= 2) {
    if (cost(across) < cost(best)) best = across;
  }
  return best;
}

// A fused stage whose head is a product on tensor cores.
template <class S, class Code, class Team>
struct FusedOnTensorCores {
  template <class B>
  FG_DEVICE static void run(const B& block) {
    const int first = Team::thread(block) / warp_size;
    for_strided<strips * parts, B::threads / warp_size>(first, [&](int item) {
      const int row = item / parts / S::columns * side, column = item / parts % S::columns;
      const int sample = item % parts * across * side;
      Accumulator sums[across] = {};
      TensorProduct<S, OperandOf<0, Code>, OperandOf<1, Code>, across>::run(block, row, column,
                                                                            sample, sums);
      FG_DEVICE_UNROLL()
      for (int r = 0; r < 2; ++r) {
        const int element = (row + r * half_side + fragment_row()) * S::columns + column;
        if (rows % side != 0 && element >= S::width) continue;
        Packet<float, Own::count> head;
        FG_DEVICE_UNROLL()
        for (int s = 0; s < Own::count; ++s) head.at[s] = sums[s / 4].at[r][s / 2 % 2][s % 2];
        Epilogue<S, Code, Own>::run(block, element, Own{sample + fragment_column()}, head);
      }
    });
  }

 private:
  static constexpr int rows = S::width / S::columns, strips = quotient_up(rows, side) * S::columns;
  static constexpr int across = best_across(strips, S::samples, Team::threads / warp_size);
  static constexpr int parts = S::samples / side / across;

  using Own = OwnSamples<4 * across, 2, LaneGroup<4, 1, rows % half_side == 0>>;
};

}  // namespace fg::detail::gpu
