// What an optimizer keeps on its GPU beside its moments. No launch has any of it as an argument, so
// a CUDA graph that replays a step goes on counting.
//
// A step's first kernel checks the gradient, and its second updates. Neither writes what its own
// threads read: the first copies `next` to `now`, and the second makes `next` anew.
#pragma once

#include <type_traits>

#include "fusegrad/backends/cuda/block.hpp"

namespace fg::detail::gpu {

inline constexpr int step_threads = 256;  // in a block of either

// What a number that is not finite does. An array that is not checked is frozen.
enum class Check : unsigned char { nothing, raises, skips };

// Numbers the steps that are tried. Tied optimizers use the first one's.
struct Attempts {
  unsigned long long ended, now, skipped;
};

// What the options say of one array.
template <int Coefficients>
struct Hyperparameters {
  double coefficients[Coefficients + 1];
  Check check;
  bool starts_counting;

  bool operator==(const Hyperparameters&) const = default;
};

template <int Coefficients, int Count>
struct Ledger {
  Index steps[Count + 1];  // of each array, and then of the optimizer
  Attempts attempts;
  Hyperparameters<Coefficients> hyperparameters[Count];
  double next[Count][Coefficients + 1];
  double now[Count][Coefficients + 1];

  // Stepped is a rule with `at_step`, or void.
  template <class Stepped>
  FG_DEVICE void make_next(int array) {
    for (int k = 0; k < Coefficients; ++k) next[array][k] = hyperparameters[array].coefficients[k];
    if constexpr (!std::is_void_v<Stepped>) Stepped::at_step(next[array], steps[array] + 1);
  }

  // One block calls each of these.
  FG_DEVICE void start_step() {
    for (int array = thread(); array < Count; array += step_threads) {
      for (int k = 0; k < Coefficients; ++k) now[array][k] = next[array][k];
    }
    if (thread() == 0) attempts.now = attempts.ended + 1;
  }

  template <class Stepped>
  FG_DEVICE void end_step(bool made) {
    if (thread() == 0) attempts.ended = attempts.now, steps[Count] += made ? 1 : 0;
    for (int array = thread(); made && array < Count; array += step_threads) {
      const Hyperparameters<Coefficients>& own = hyperparameters[array];
      if (own.check == Check::nothing || (steps[array] == 0 && !own.starts_counting)) continue;
      ++steps[array];
      make_next<Stepped>(array);
    }
  }
};

template <int Coefficients, int Count>
struct NewHyperparameters {
  Ledger<Coefficients, Count>* ledger;
  Hyperparameters<Coefficients> of[Count];
};

template <class Stepped, int Coefficients, int Count>
__global__ void set_hyperparameters(
    const __grid_constant__ Calls<NewHyperparameters<Coefficients, Count>> calls) {
  const auto& call = calls.own();
  for (int array = thread(); array < Count; array += warp_size) {
    call.ledger->hyperparameters[array] = call.of[array];
    call.ledger->template make_next<Stepped>(array);
  }
}

}  // namespace fg::detail::gpu
