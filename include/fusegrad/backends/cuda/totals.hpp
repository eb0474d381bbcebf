// The kernel that turns the blocks' sums into means, in a fixed order, and checks the gradient.
#pragma once

#include <cstddef>
#include <vector>

#include "fusegrad/backends/cuda/ledger.hpp"
#include "fusegrad/backends/cuda/stream.hpp"
#include "fusegrad/base/leaves.hpp"
#include "fusegrad/compiler/ops/math/scalar.hpp"

namespace fg::detail::gpu {

struct Total {
  void* to;
  int count;
  int home;   // in a block's sums; `none` gives zeros
  int array;  // its number in the gradient, from 1, or 0
  bool is_double;
};

// With no blocks, the targets are only checked.
template <int Count>
struct Totals {
  CallHeader sums;
  int arrays;  // of the gradient
  Total of[Count];
};

// For a gradient that no update follows.
struct NoTrial {
  FG_DEVICE void start_step() const {}
  FG_DEVICE void skip_step() const {}
  FG_DEVICE Check check(int /*array*/) const { return Check::nothing; }
  template <class T>
  FG_DEVICE UpdateError of(int /*array*/, int /*element*/) const {
    return UpdateError::none;
  }
};

// Each element of the gradient also tries its update, so that none is made unless all are finite.
template <int Count, class Trial>
struct TriedTotals : Totals<Count> {
  Trial trial;
};

template <class T>
FG_DEVICE bool is_finite(T value) {
  return (simd::to_bits(value) & simd::Format<T>::exponent) != simd::Format<T>::exponent;
}

template <class T, class Call>
FG_DEVICE void write_mean(const Call& call, const Total& total, int element, T sum) {
  T& mean = static_cast<T*>(total.to)[element];
  if (call.sums.blocks > 0) mean = sum / static_cast<T>(call.sums.share.divisor);
  const Check check = total.array == 0 ? Check::nothing : call.trial.check(total.array - 1);
  if (check == Check::nothing) return;
  const UpdateError why =
      is_finite(mean) ? call.trial.template of<T>(total.array - 1, element) : UpdateError::gradient;
  if (why == UpdateError::none) return;
  if (check == Check::raises) {
    raise(call.sums.verdict, why, total.array, call.arrays);
  } else {
    call.trial.skip_step();
  }
}

inline constexpr int loads_at_once = 16;  // A thread waits once for all of them.

// For `length` elements from `first` on. Where that is fewer than the threads, they divide the
// blocks.
template <class T, class Call>
FG_DEVICE void add_up(const Call& call, const Total& total, int first, int length) {
  const CallHeader& sums = call.sums;
  const int element = first + thread() % length;
  T sum = 0;
  if (element < total.count && total.home != none) {
    const int apart = step_threads / length;
    const std::size_t stride = apart * sums.block_bytes;
    std::size_t offset = thread() / length * sums.block_bytes + total.home + element * sizeof(T);
    FG_DEVICE_UNROLL(1)
    for (int left = sums.blocks - thread() / length; left > 0; left -= loads_at_once * apart) {
      T terms[loads_at_once] = {};
      FG_DEVICE_UNROLL()
      for (int i = 0; i < loads_at_once; ++i, offset += stride) {
        if (i * apart < left)
          terms[i] = *in_global(reinterpret_cast<const T*>(sums.memory + offset));
      }
      FG_DEVICE_UNROLL()
      for (const T term : terms) sum += term;
    }
  }
  if (length < step_threads) {
    T* const parts = &in_shared<T>(0);
    parts[thread()] = sum;
    __syncthreads();
    for (int other = thread() + length; other < step_threads; other += length) sum += parts[other];
    __syncthreads();
  }
  if (thread() < length && element < total.count) write_mean(call, total, element, sum);
}

FG_HOST_DEVICE inline int run_length(const CallHeader& sums) {
  return sums.blocks > loads_at_once ? warp_size : step_threads;
}

template <class Call>
__global__ void add_totals(const __grid_constant__ Calls<Call> calls) {
  const Call& call = calls.own();
  if (blockIdx.x == gridDim.x - 1) call.trial.start_step();
  // The blocks take runs of elements in turn, through all the targets.
  const int length = run_length(call.sums);
  int run = static_cast<int>(blockIdx.x);
  FG_DEVICE_UNROLL(1)
  for (const Total& total : call.of) {
    const int runs = quotient_up(total.count, length);
    for (; run < runs; run += static_cast<int>(gridDim.x)) {
      if (total.is_double) {
        add_up<double>(call, total, run * length, length);
      } else {
        add_up<float>(call, total, run * length, length);
      }
    }
    run -= runs;
  }
}

inline Total total_for(const UntypedArray& array, int home, int number = 0) {
  return {array.data, static_cast<int>(array.size), home, number,
          array.element_bytes == sizeof(double)};
}

struct NoTrials {
  NoTrial operator()(std::size_t /*call*/) const { return {}; }
};

template <int Count, class Trials = NoTrials>
void launch_totals(Stream& stream, std::span<const Totals<Count>> calls, Trials trial_of = {}) {
  using Call = TriedTotals<Count, decltype(trial_of(0))>;
  std::vector<Call> tried;
  for (const Totals<Count>& call : calls) tried.push_back({call, trial_of(tried.size())});
  int runs = 0;
  for (const Total& total : calls[0].of)
    runs += quotient_up(total.count, run_length(calls[0].sums));
  stream.launch<Call>(add_totals<Call>, tried, std::clamp(runs, 1, 8 * stream.multiprocessors()),
                      step_threads, step_threads * sizeof(double));
}

}  // namespace fg::detail::gpu
