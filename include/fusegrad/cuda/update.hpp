// The kernel that applies an element-wise rule to all the arrays of a model.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "fusegrad/cuda/element.hpp"
#include "fusegrad/cuda/totals.hpp"
#include "fusegrad/optim/update.hpp"

namespace fg::detail::inline FG_ISA::gpu {

// As UpdateProgram orders its leaves: the gradient, the parameter, its moments; the coefficients.
template <int Arrays, int Coefficients>
struct UpdatedArray {
  void* data[Arrays];
  double coefficients[Coefficients + 1];
  int count;  // 0 if it is frozen
  bool is_double;
};

// Only an optimizer's has ledgers.
template <int Arrays, int Coefficients, int Count>
struct Update {
  const Verdict* verdict;
  Checking checking;
  Ledger* ledger;  // Tied optimizers share the one in `checking`, and count in their own.
  UpdatedArray<Arrays, Coefficients> of[Count];
};

// One element's update, in registers.
template <class C, int Arrays, int Coefficients>
struct UpdatedElement {
  using T = typename C::Element;
  static constexpr int gradient = Spaces::leaf(0);
  static constexpr int coefficients = gradient + Arrays;
  static constexpr int results = coefficients + Coefficients;  // the parameter, and its moments

  T cells[C::cells] = {};

  FG_DEVICE UpdatedElement(const UpdatedArray<Arrays, Coefficients>& array, int i) {
    FG_DEVICE_UNROLL()
    for (int a = 0; a < Arrays; ++a) cells[gradient + a] = static_cast<const T*>(array.data[a])[i];
    FG_DEVICE_UNROLL()
    for (int k = 0; k < Coefficients; ++k)
      cells[coefficients + k] = as_coefficient<T>(array.coefficients[k]);
    C::run(cells);
  }
};

template <class C, int Arrays, int Coefficients>
FG_DEVICE void update_element(const UpdatedArray<Arrays, Coefficients>& array, int i) {
  if constexpr (!std::is_void_v<C>) {
    const UpdatedElement<C, Arrays, Coefficients> updated(array, i);
    FG_DEVICE_UNROLL()
    for (int a = 1; a < Arrays; ++a)
      static_cast<typename C::Element*>(array.data[a])[i] = updated.cells[updated.results + a - 1];
  }
}

// Guard is the rule, if that may lose a moment, or else void.
template <class C, class Guard, int Arrays, int Coefficients>
FG_DEVICE Refusal try_element(const UpdatedArray<Arrays, Coefficients>& array, int i) {
  bool finite = true;
  if constexpr (!std::is_void_v<C>) {
    const UpdatedElement<C, Arrays, Coefficients> updated(array, i);
    const auto* const results = updated.cells + updated.results;
    if constexpr (!std::is_void_v<Guard>) {
      if (Guard::loses_moment(updated.cells + updated.coefficients, updated.cells[updated.gradient],
                              results + 1)) {
        return Refusal::vanished_moment;
      }
    }
    FG_DEVICE_UNROLL()
    for (int a = 1; a < Arrays; ++a) finite = finite && is_finite(results[a - 1]);
  }
  return finite ? Refusal::none : Refusal::update;
}

// Rest tries the arrays of the optimizers that are tied to this one.
template <class Floats, class Doubles, class Guard, class U, class Rest>
struct Trial {
  U update;
  Rest rest;

  template <class T>
  FG_DEVICE Refusal of(int array, int element) const {
    constexpr int count = std::extent_v<decltype(U::of)>;
    if (array >= count) return rest.template of<T>(array - count, element);
    using Code = std::conditional_t<sizeof(T) == sizeof(float), Floats, Doubles>;
    return try_element<Code, Guard>(update.of[array], element);
  }
};

inline constexpr int update_threads = 128;

// Floats and Doubles are the rule's code for each type, or void.
template <class Floats, class Doubles, class U>
__global__ void update_arrays(const __grid_constant__ Calls<U> calls) {
  const U& call = calls.own();
  int i = static_cast<int>(blockIdx.x) * update_threads + thread();
  const bool counted = call.ledger != nullptr;
  if (call.verdict->refusal != 0 || call.verdict->of_peers != 0 ||
      (counted && call.checking.ledger->skipped_serial == call.checking.serial)) {
    if (counted && i == 0) ++call.ledger->refused;
    return;
  }
  FG_DEVICE_UNROLL(1)
  for (const auto& array : call.of) {
    for (; i < array.count; i += static_cast<int>(gridDim.x) * update_threads) {
      if (array.is_double) {
        update_element<Doubles>(array, i);
      } else {
        update_element<Floats>(array, i);
      }
    }
    i -= array.count;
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

  // `arrays` has the gradients, the parameters, and each moment.
  static void describe(Call& call, int position,
                       const std::array<Arrays, 2 + Rule::moments>& arrays,
                       const std::array<double, Coefficients>& coefficients) {
    auto& own = call.of[position];
    for (std::size_t a = 0; a < arrays.size(); ++a) own.data[a] = arrays[a][position].data;
    std::copy(coefficients.begin(), coefficients.end(), own.coefficients);
    own.count = static_cast<int>(arrays[0][position].size);
    own.is_double = arrays[0][position].element_bytes == sizeof(double);
  }

  static void run(Stream& stream, std::span<const Call> calls) {
    int elements = 0;
    for (const auto& array : calls[0].of) elements += array.count;
    const int blocks =
        std::clamp(quotient_up(elements, update_threads), 1, 8 * stream.multiprocessors());
    stream.launch(update_arrays<Code<float>, Code<double>, Call>, calls, blocks, update_threads, 0);
  }

  template <class Rest = NoTrial>
  static auto trial(const Call& call, const Rest& rest = {}) {
    using Guard = std::conditional_t<MayLoseMoment<Rule>, Rule, void>;
    return Trial<Code<float>, Code<double>, Guard, Call, Rest>{call, rest};
  }
};

template <class Rule, class Model, int Coefficients>
using UpdateLaunch = ArraysLaunch<Rule, Coefficients, census<Model>.trained, census<Model>.floats,
                                  census<Model>.doubles>;

}  // namespace fg::detail::inline FG_ISA::gpu
