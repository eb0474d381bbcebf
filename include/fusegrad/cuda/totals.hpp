// The kernel that turns the blocks' sums into means, in a fixed order, and checks the gradient.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fusegrad/core/leaves.hpp"
#include "fusegrad/cuda/block.hpp"
#include "fusegrad/cuda/stream.hpp"
#include "fusegrad/simd/scalar.hpp"

namespace fg::detail::inline FG_ISA::gpu {

// What a number that is not finite does.
enum class Check : unsigned char { nothing, raises, skips };

// The two counters that an optimizer keeps on its GPU.
struct Ledger {
  unsigned long long skipped_serial;  // of the last step that is passed over
  Index refused;                      // the updates that were launched and not made
};

struct Total {
  void* to;
  int count;
  int home;   // in a block's sums; `none` gives zeros
  int array;  // its number in an error, or 0
  bool is_double;
  Check check;
};

struct Checking {
  Ledger* ledger;
  unsigned long long serial;
  int arrays;
};

// With no blocks, the targets are only checked.
template <int Count>
struct Totals {
  CallHeader sums;
  Checking checking;
  Total of[Count];
};

inline constexpr int total_threads = 128;

template <class T>
FG_DEVICE void write_mean(const CallHeader& sums, const Checking& checking, const Total& total,
                          int element, T sum) {
  T& mean = static_cast<T*>(total.to)[element];
  if (sums.blocks > 0) mean = sum / static_cast<T>(sums.share.divisor);
  constexpr auto exponent = simd::Format<T>::exponent;
  if ((simd::to_bits(mean) & exponent) != exponent) return;
  if (total.check == Check::raises)
    raise(sums.verdict, Refusal::gradient, total.array, checking.arrays);
  if (total.check == Check::skips) atomicExch(&checking.ledger->skipped_serial, checking.serial);
}

// For `length` elements from `first` on. Where that is fewer than the threads, they divide the
// blocks.
template <class T>
FG_DEVICE void add_up(const CallHeader& sums, const Checking& checking, const Total& total,
                      int first, int length) {
  const int element = first + thread() % length;
  T sum = 0;
  if (element < total.count && total.home != none) {
    FG_DEVICE_UNROLL(8)
    for (int block = thread() / length; block < sums.blocks; block += total_threads / length) {
      sum +=
          reinterpret_cast<const T*>(sums.memory + block * sums.block_bytes + total.home)[element];
    }
  }
  if (length < total_threads) {
    T* const parts = &in_shared<T>(0);
    parts[thread()] = sum;
    __syncthreads();
    for (int other = thread() + length; other < total_threads; other += length) sum += parts[other];
    __syncthreads();
  }
  if (thread() < length && element < total.count) write_mean(sums, checking, total, element, sum);
}

FG_HOST_DEVICE inline int run_length(const CallHeader& sums) {
  return sums.blocks > 16 ? warp_size : total_threads;
}

template <int Count>
__global__ void add_totals(const __grid_constant__ Calls<Totals<Count>> calls) {
  const Totals<Count>& call = calls.own();
  // The blocks take runs of elements in turn, through all the targets.
  const int length = run_length(call.sums);
  int run = static_cast<int>(blockIdx.x);
  FG_DEVICE_UNROLL(1)
  for (const Total& total : call.of) {
    const int runs = quotient_up(total.count, length);
    for (; run < runs; run += static_cast<int>(gridDim.x)) {
      if (total.is_double) {
        add_up<double>(call.sums, call.checking, total, run * length, length);
      } else {
        add_up<float>(call.sums, call.checking, total, run * length, length);
      }
    }
    run -= runs;
  }
}

inline Total total_for(const UntypedArray& array, int home, int number = 0,
                       Check check = Check::nothing) {
  return {array.data, static_cast<int>(array.size),          home,
          number,     array.element_bytes == sizeof(double), check};
}

template <int Count>
void launch_totals(Stream& stream, std::span<const Totals<Count>> calls) {
  int runs = 0;
  for (const Total& total : calls[0].of)
    runs += quotient_up(total.count, run_length(calls[0].sums));
  stream.launch(add_totals<Count>, calls, std::clamp(runs, 1, 8 * stream.multiprocessors()),
                total_threads, total_threads * sizeof(double));
}

}  // namespace fg::detail::inline FG_ISA::gpu
