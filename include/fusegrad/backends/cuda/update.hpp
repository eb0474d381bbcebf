// The kernel that applies an element-wise rule to all the arrays of a model.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "fusegrad/backends/cuda/element.hpp"
#include "fusegrad/backends/cuda/totals.hpp"
#include "fusegrad/language/calls/update.hpp"

namespace fg::detail::gpu {

// As UpdateProgram orders its leaves: the gradient, the parameter, and its moments.
template <int Arrays>
struct UpdatedArray {
  void* data[Arrays];
  int count;
  bool is_double;
};

// An optimizer has a ledger, and any other rule the coefficients here.
template <int Arrays, int Coefficients, int Count>
struct Update {
  static constexpr int count = Count, each = Coefficients;

  const Verdict* verdict;
  Ledger<Coefficients, Count>* ledger;
  Attempts* attempts;
  double coefficients[Coefficients + 1];
  UpdatedArray<Arrays> of[Count];
};

// One element's update, in registers.
template <class C, int Arrays, int Coefficients>
struct UpdatedElement {
  using T = typename C::Element;
  static constexpr int gradient = Spaces::leaf(0);
  static constexpr int coefficients = gradient + Arrays;
  static constexpr int results = coefficients + Coefficients;  // the parameter, and its moments

  T cells[C::cells] = {};

  FG_DEVICE UpdatedElement(const UpdatedArray<Arrays>& array, const double* k, int i) {
    FG_DEVICE_UNROLL()
    for (int a = 0; a < Arrays; ++a) cells[gradient + a] = static_cast<const T*>(array.data[a])[i];
    FG_DEVICE_UNROLL()
    for (int c = 0; c < Coefficients; ++c) cells[coefficients + c] = as_coefficient<T>(k[c]);
    C::run(cells);
  }
};

template <class C, int Coefficients, int Arrays>
FG_DEVICE void update_element(const UpdatedArray<Arrays>& array, const double* k, int i) {
  if constexpr (!std::is_void_v<C>) {
    const UpdatedElement<C, Arrays, Coefficients> updated(array, k, i);
    FG_DEVICE_UNROLL()
    for (int a = 1; a < Arrays; ++a)
      static_cast<typename C::Element*>(array.data[a])[i] = updated.cells[updated.results + a - 1];
  }
}

// Guard is the rule, if it has `underflows`, or else void.
template <class C, class Guard, int Coefficients, int Arrays>
FG_DEVICE UpdateError try_element(const UpdatedArray<Arrays>& array, const double* k, int i) {
  bool finite = true;
  if constexpr (!std::is_void_v<C>) {
    const UpdatedElement<C, Arrays, Coefficients> updated(array, k, i);
    const auto* const results = updated.cells + updated.results;
    if constexpr (!std::is_void_v<Guard>) {
      if (Guard::underflows(updated.cells + updated.coefficients, updated.cells[updated.gradient],
                            results + 1)) {
        return UpdateError::vanished_moment;
      }
    }
    FG_DEVICE_UNROLL()
    for (int a = 1; a < Arrays; ++a) finite = finite && is_finite(results[a - 1]);
  }
  return finite ? UpdateError::none : UpdateError::update;
}

// Rest tries the arrays of the optimizers that are tied to this one.
template <class Floats, class Doubles, class Guard, class U, class Rest>
struct Trial {
  U update;
  Rest rest;

  FG_DEVICE void start_step() const { update.ledger->start_step(), rest.start_step(); }
  FG_DEVICE void skip_step() const {
    atomicExch(&update.attempts->skipped, update.attempts->ended + 1);
  }

  FG_DEVICE Check check(int array) const {
    return array < U::count ? update.ledger->hyperparameters[array].check
                            : rest.check(array - U::count);
  }

  template <class T>
  FG_DEVICE UpdateError of(int array, int element) const {
    if (array >= U::count) return rest.template of<T>(array - U::count, element);
    using Code = std::conditional_t<sizeof(T) == sizeof(float), Floats, Doubles>;
    return try_element<Code, Guard, U::each>(update.of[array], update.ledger->next[array], element);
  }
};

// Floats and Doubles are the rule's code for each type, or void. The last block keeps the ledger,
// whose powers take as long as the others' updates.
template <class Floats, class Doubles, class Stepped, class U>
__global__ void update_arrays(const __grid_constant__ Calls<U> calls) {
  const U& call = calls.own();
  const int blocks = static_cast<int>(gridDim.x) - 1;
  const bool counted = call.ledger != nullptr;
  const bool skipped = counted && call.attempts->skipped == call.attempts->now;
  const bool made = (call.verdict->error | call.verdict->of_peers) == 0 && !skipped;
  if (static_cast<int>(blockIdx.x) == blocks) {
    if (counted) call.ledger->template end_step<Stepped>(made);
    return;
  }
  int i = static_cast<int>(blockIdx.x) * step_threads + thread();
  FG_DEVICE_UNROLL(1)
  for (int at = 0; made && at < U::count; i -= call.of[at++].count) {
    const auto& array = call.of[at];
    if (i >= array.count) continue;
    const bool frozen = counted && call.ledger->hyperparameters[at].check == Check::nothing;
    const double* const k = counted ? call.ledger->now[at] : call.coefficients;
    for (; i < array.count; i += blocks * step_threads) {
      if (frozen) continue;
      if (array.is_double) {
        update_element<Doubles, U::each>(array, k, i);
      } else {
        update_element<Floats, U::each>(array, k, i);
      }
    }
  }
}

template <class Program, class T, bool Needed>
auto code_if_needed() {
  if constexpr (Needed) return ElementCodeOf<Program, T>{};
}

// It does not name the model, as nvcc cannot spell a kernel's types through a function's own
// struct.
template <class Rule, int Coefficients, int Count, bool Floats, bool Doubles>
struct ArraysLaunch {
  template <class T>
  using Code = decltype(code_if_needed<UpdateProgram<Rule, T, Coefficients>, T,
                                       (sizeof(T) == sizeof(float) ? Floats : Doubles)>());

  static constexpr int count = Count;
  using Arrays = std::array<UntypedArray, count>;
  using Call = Update<2 + Rule::moments, Coefficients, count>;
  using Stepped = std::conditional_t<AdjustsToStep<Rule>, Rule, void>;

  // `arrays` has the gradients, the parameters, and each moment.
  static void describe(Call& call, const std::array<Arrays, 2 + Rule::moments>& arrays) {
    for (int at = 0; at < count; ++at) {
      auto& own = call.of[at];
      for (std::size_t a = 0; a < arrays.size(); ++a) own.data[a] = arrays[a][at].data;
      own.count = static_cast<int>(arrays[0][at].size);
      own.is_double = arrays[0][at].element_bytes == sizeof(double);
    }
  }

  static void send(Stream& stream, const NewHyperparameters<Coefficients, count>& hyperparameters) {
    stream.launch<NewHyperparameters<Coefficients, count>>(
        set_hyperparameters<Stepped, Coefficients, count>, {&hyperparameters, 1}, 1, warp_size, 0);
  }

  static void run(Stream& stream, std::span<const Call> calls) {
    int elements = 0;
    for (const auto& array : calls[0].of) elements += array.count;
    const int blocks =
        std::clamp(quotient_up(elements, step_threads), 1, 8 * stream.multiprocessors());
    stream.launch(update_arrays<Code<float>, Code<double>, Stepped, Call>, calls, blocks + 1,
                  step_threads, 0);
  }

  template <class Rest = NoTrial>
  static auto trial(const Call& call, const Rest& rest = {}) {
    using Guard = std::conditional_t<MayUnderflow<Rule>, Rule, void>;
    return Trial<Code<float>, Code<double>, Guard, Call, Rest>{call, rest};
  }
};

template <class Rule, class Model, int Coefficients>
using UpdateLaunch = ArraysLaunch<Rule, Coefficients, census<Model>.trained, census<Model>.floats,
                                  census<Model>.doubles>;

}  // namespace fg::detail::gpu
