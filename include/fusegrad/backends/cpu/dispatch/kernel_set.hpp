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
#include "fusegrad/backends/cpu/runtime/lowered.hpp"
#include "fusegrad/backends/cpu/runtime/stream.hpp"

namespace fg::FG_SET {

// No register passes through these, so code for any instruction set may call them.
struct KernelSet {
  template <class Function>
  using Plan = Passes<Function>;

  // Calls use(std::type_identity<F>), with the form of Function that runs this many samples.
  template <class Function>
  static decltype(auto) with_form([[maybe_unused]] std::size_t samples, auto use) {
    if constexpr (may_run_singly<Function>) {
      if (samples <= most_samples<SinglyOf<Function>>)
        return use(std::type_identity<SinglyOf<Function>>{});
    }
    return use(std::type_identity<Function>{});
  }

  template <PermitsRounding Function>
  static decltype(auto) with_form(std::size_t samples, auto use) {
    using InFloats = typename Function::InFloats;
    if constexpr (simd::may_have_bfloat16) {
      using Form = Rounded<InFloats, InPairs>;
      if constexpr (Form::packed.changes_graph) {
        if (samples >= CpuTuning::least_samples_to_pack &&
            set_for_pairs() != InstructionSet::generic)
          return use(std::type_identity<Form>{});
      }
    }
    return with_form<InFloats>(samples, use);
  }

  static InstructionSet for_pairs() { return set_for_pairs(); }

  template <class Function>
  static const Executable& executable(std::size_t samples) {
    return with_form<Function>(samples, []<class F>(std::type_identity<F>) -> const Executable& {
      have_verified<Passes<F>>();
      return Lowered<F>::executable;
    });
  }

  template <class Function, class T>
  static constexpr auto stream = run_stream<Function, T>;

  template <class T>
  static constexpr BlockKernels<T> blocks{gather_block<T>, add_blocks<T>, fold_block<T>,
                                          merge_block<T>};

  template <class T>
  static constexpr auto screen = are_small<T>;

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
