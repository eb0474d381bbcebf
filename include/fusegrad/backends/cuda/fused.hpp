// The fused stage: a head, followed by element-wise work in registers.
#pragma once

#include <algorithm>

#include "fusegrad/backends/cuda/element.hpp"
#include "fusegrad/backends/cuda/heads.hpp"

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
  bool accumulates;
};

// The share with which the block finishes first, by a count of instructions and loads.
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
      const int lanes = work.tile / samples;
      if (work.accumulates && lanes > warp_size) continue;  // Their sum is taken within a warp.
      const long rounds = quotient_up(quotient_up(work.rows, rows) * work.columns, threads / lanes);
      const long cost = rounds * (work.depth * (rows * samples + 2 * samples + rows) +
                                  rows * (samples * work.steps + 4));
      if (least >= 0 && cost >= least) continue;
      least = cost;
      best = {rows, samples, 1};
    }
  }
  return best;
}

template <class Op, class T, class... Same>
FG_DEVICE T compute_or_raise(T first, Same... rest) {
  if constexpr (requires { Op::refuses(first, rest...); }) {
    if (Op::refuses(first, rest...)) return raise(header().verdict, Op::error, first), T{1};
  }
  return Op::value(first, rest...);
}

template <class S, class Code>
constexpr Task task_of(bool accumulates) {
  Task work{S::samples, S::width,   1,          StageFor<S::head>::template depth<S, Code>,
            1,          Code::size, accumulates};
  if constexpr (S::head == Kind::product) {
    if (OperandOf<0, Code>::pitch == 0 && OperandOf<1, Code>::pitch > 0) {
      work.rows /= work.columns = S::columns;
      work.most_rows = 32 / sizeof(typename S::Element);
    }
  }
  return work;
}

// Runs one instruction. As members of Fused, these would be compiled again for each stage, and nvcc
// would keep a name for each that spells out the stage's whole code.
template <class T, int Tile>
struct Instructions {
  template <class Step, int Samples, class B>
  FG_DEVICE static void execute(const B& block, int element, int sample, Packet<T, Samples>& result,
                                const Packet<T, Samples>* registers) {
    if constexpr (Step::action == Action::literal) {
      FG_DEVICE_UNROLL()
      for (int s = 0; s < Samples; ++s) result.at[s] = static_cast<T>(Step::value);
    } else if constexpr (Step::action == Action::compute) {
      compute(Step{}, result, registers);
    } else if constexpr (Step::action == Action::load) {
      result = Step::Memory::template load<Samples>(block, Step::Memory::width > 1 ? element : 0,
                                                    sample);
    } else if constexpr (Step::action == Action::store) {
      reinterpret_cast<Packet<T, Samples>&>(Step::Memory::at(block, element, sample)) =
          registers[Step::from];
    } else if constexpr (Step::action == Action::accumulate) {
      accumulate(Step::Memory::data(block) + element, registers[Step::from], sample, block.live);
    }
  }

  template <class Op, int... Register, int Samples>
  FG_DEVICE static void compute(Compute<Op, Register...> /*step*/, Packet<T, Samples>& result,
                                const Packet<T, Samples>* registers) {
    FG_DEVICE_UNROLL()
    for (int s = 0; s < Samples; ++s)
      result.at[s] = compute_or_raise<Op>(registers[Register].at[s]...);
  }

  // Unused samples may hold NaN, so they are left out and not multiplied by 0.
  template <int Samples>
  FG_DEVICE static void accumulate(T* sum, const Packet<T, Samples>& terms, int sample, int live) {
    T total = 0;
    if constexpr (Tile == 0) {
      total = terms.at[0] * static_cast<T>(live);
    } else {
      FG_DEVICE_UNROLL()
      for (int s = 0; s < Samples; ++s) total += sample + s < live ? terms.at[s] : T{0};
      total = across_lanes<Tile / Samples, ops::Add>(total);
    }
    if (sample == 0) *sum += total;
  }
};

template <class S, class Code>
struct Fused;

template <class S, int... I, class... Steps>
struct Fused<S, Body<std::integer_sequence<int, I...>, Steps...>> {
  using Code = Body<std::integer_sequence<int, I...>, Steps...>;
  using T = typename S::Element;

  template <class B>
  FG_DEVICE static void run(const B& block) {
    using Mine = Mapping<B::threads>;
    const int lane = thread() % Mine::lanes;
    const int sample = S::samples == 0 ? 0 : lane * Mine::samples;
    FG_DEVICE_UNROLL(1)
    for (int item = thread() / Mine::lanes; item < Mine::items; item += B::threads / Mine::lanes) {
      const int row = item / Mine::columns * Mine::rows;
      const int column = item % Mine::columns;
      Packet<T, Mine::samples> heads[Mine::rows] = {};
      if constexpr (Mine::blocked) {
        BlockedProduct<S, OperandOf<0, Code>, OperandOf<1, Code>, Mine::rows, Mine::samples>::run(
            block, row, column, sample, heads);
      } else if constexpr (S::head != Kind::map) {
        heads[0] = Reduced<S, Code, Mine::samples, Mine::split>::run(block, item, sample,
                                                                     lane % Mine::split);
        if (lane % Mine::split != 0) continue;
      }
      FG_DEVICE_UNROLL()
      for (int r = 0; r < Mine::rows; ++r) {
        const int element = (row + r) * Mine::columns + column;
        if (Mine::whole || element < S::width) finish(block, element, sample, heads[r]);
      }
    }
  }

 private:
  template <int Threads>
  struct Mapping {
    static constexpr bool does_accumulate[] = {(Steps::action == Action::accumulate)...};
    static constexpr Task work =
        task_of<S, Code>(std::count(does_accumulate, does_accumulate + sizeof...(I), true) > 0);
    static constexpr Share share = best_share(work, Threads);
    static constexpr int rows = share.rows, samples = share.samples, split = share.split;
    static constexpr int columns = work.columns;
    static constexpr int lanes = S::samples == 0 ? split : S::samples / samples;
    static constexpr int items = quotient_up(work.rows, rows) * columns;
    static constexpr bool blocked = work.most_rows > 1, whole = work.rows % rows == 0;
  };

  template <int Samples, class B>
  FG_DEVICE static void finish(const B& block, int element, int sample,
                               const Packet<T, Samples>& head) {
    Packet<T, Samples> registers[sizeof...(I)];
    registers[0] = head;
    [[maybe_unused]] const bool in_order[] = {(Instructions<T, S::samples>::template execute<Steps>(
                                                   block, element, sample, registers[I], registers),
                                               true)...};
  }
};

}  // namespace fg::detail::gpu
