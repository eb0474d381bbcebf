// The kernel that applies an element-wise rule to all the arrays of a model.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "fusegrad/cuda/element.hpp"
#include "fusegrad/cuda/totals.hpp"
#include "fusegrad/expr/update.hpp"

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

template <class C, int Arrays, int Coefficients>
FG_DEVICE void update_element(const UpdatedArray<Arrays, Coefficients>& array, int i) {
  if constexpr (!std::is_void_v<C>) {
    using T = typename C::Element;
    constexpr int leaves = 2, targets = leaves + Arrays + Coefficients;  // as in Spaces
    T cells[C::cells] = {};
    FG_DEVICE_UNROLL()
    for (int a = 0; a < Arrays; ++a) cells[leaves + a] = static_cast<const T*>(array.data[a])[i];
    FG_DEVICE_UNROLL()
    for (int k = 0; k < Coefficients; ++k)
      cells[leaves + Arrays + k] = static_cast<T>(array.coefficients[k]);
    C::run(cells);
    FG_DEVICE_UNROLL()
    for (int a = 1; a < Arrays; ++a) static_cast<T*>(array.data[a])[i] = cells[targets + a - 1];
  }
}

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

template <class Rule, class Model, int Coefficients>
struct UpdateLaunch {
  static constexpr int count = census<Model>.trained;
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
    using Floats = decltype(code_for<float, census<Model>.floats>());
    using Doubles = decltype(code_for<double, census<Model>.doubles>());
    stream.launch(update_arrays<Floats, Doubles, Call>, calls, blocks, update_threads, 0);
  }

 private:
  template <class T, bool Needed>
  static auto code_for() {
    if constexpr (Needed) return ElementCodeOf<UpdateProgram<Rule, T, Coefficients>, T>{};
  }
};

}  // namespace fg::detail::inline FG_ISA::gpu
