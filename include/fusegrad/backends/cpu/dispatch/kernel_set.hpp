// The ways into one instruction set's kernels.
#if defined(FG_DISPATCH_KERNEL_SET_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_DISPATCH_KERNEL_SET_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_DISPATCH_KERNEL_SET_HPP
#endif

#include <cstddef>

#include "fusegrad/backends/cpu/kernels/blocks.hpp"
#include "fusegrad/backends/cpu/kernels/plain.hpp"
#include "fusegrad/backends/cpu/lanes/finite.hpp"
#include "fusegrad/backends/cpu/runtime/interpreter.hpp"
#include "fusegrad/backends/cpu/runtime/lowered.hpp"
#include "fusegrad/backends/cpu/runtime/stream.hpp"

namespace fg::FG_SET {

template <class T>
struct Shared<ScreenKernel<T>> {
  static constexpr auto run = [] {
    if constexpr (is_fallback)
      return all_below<T>;
    else
      return are_small<T>;
  }();
};

// No register passes through these, so code for any instruction set may call them.
struct KernelSet : SharedKernels {
  static constexpr int register_bytes = FG_LANE_BYTES;
  static constexpr bool interprets = false;

  template <class Function>
  using Form = Lowered<Function>;

  template <class Function, class T>
  static constexpr auto stream = run_stream<Function, T>;

  template <class Function>
  using InBfloat16 = Rounded<Function, InPairs>;
  static constexpr bool may_have_bfloat16 = simd::may_have_bfloat16;
  static InstructionSet for_pairs() { return set_for_pairs(); }

  template <class Op, int Width, class T, class... Array>
  static void elementwise(T* result, const Array&... arrays) {
    compute_in_registers<typename ops::Vectorized<Op>::type, Width>(result, arrays...);
  }

  template <int In, int Out, int Columns, bool InputMajor, class T>
  static void product(const T* left, const T* right, T* y) {
    multiply_into<In, Out, Columns, InputMajor>(left, right, y);
  }
};

}  // namespace fg::FG_SET

#endif
