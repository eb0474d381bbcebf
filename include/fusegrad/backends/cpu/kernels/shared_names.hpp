// The shared kernels, which take their sizes at run time. Their names are the same for every
// instruction set, so that fusegrad::compiled can have them in place of a translation unit.
#pragma once

#include <cstddef>
#include <type_traits>

#include "fusegrad/backends/cpu/dispatch/instruction_set.hpp"
#include "fusegrad/backends/cpu/kernels/strided.hpp"
#include "fusegrad/backends/cpu/kernels/tile.hpp"

namespace fg::detail {

// KernelFor's `run_any`.
template <Kind Head, class T, int Variant>
struct NodeKernel {
  using Function = std::remove_pointer_t<Kernel>;
};

// The element-wise work of any fused kernel, and of any pass over whole arrays.
template <class T>
struct Interpreter {
  using Function = std::remove_pointer_t<Kernel>;
};
template <class T>
struct StreamInterpreter {
  using Function = void(const Executable&, std::byte* const* bases, const Stretch&,
                        std::byte* pool);
};

template <class Op, class T, int Arity>
struct OperationKernel {
  using Function = std::remove_pointer_t<Operation>;
};

template <class T, SumLayout Layout>
struct CollectorKernel {
  using Function = std::remove_pointer_t<Collector>;
};

template <class T>
struct GemmKernel {
  using Function = void(Gemm<T>&);
};

template <class T>
struct ScreenKernel {
  using Function = bool(int power, const T* values, std::size_t length);
};

template <class T>
struct BlocksKernel {
  using Function = const BlockKernels<T>&();
};

// src/kernels.inc defines these, for `generic` and on x86-64 for `avx2` and `avx512`.
template <InstructionSet Set, class Name, class Function = typename Name::Function>
struct InLibrary;

template <InstructionSet Set, class Name, class Result, class... Argument>
struct InLibrary<Set, Name, Result(Argument...)> {
  static Result run(Argument... arguments);
};

// Of the built-in operations.
template <class Op, class T>
inline constexpr bool library_has = std::is_floating_point_v<T> || ops::OnIntegers<Op>;

template <InstructionSet Set>
struct LibraryKernels {
  template <class Name>
  static constexpr typename Name::Function* shared = InLibrary<Set, Name>::run;
};

// Which form of its kind's `run_any` a kernel needs, so that no other is compiled. `from` is the
// type of its first operand, and `layout` that of the sums which it adds to. A tile has `registers`
// of that.
constexpr int variant_of(Kind head, const Sizes& sizes, Type from,
                         SumLayout layout = SumLayout::dense, int registers = 0) {
  if (head == Kind::convert) return static_cast<int>(from);
  if (head == Kind::accumulate_outer)
    return 2 * static_cast<int>(layout) + (registers == 2 ? 1 : 0);
  if (sizes.samples == 0) return 0;
  if (head == Kind::product) return sizes.operands[0].samples == 0 ? 1 : 2;
  if (head == Kind::row || head == Kind::series_row || head == Kind::output_row)
    return sizes.width < 4 ? sizes.width - 1 : 3;
  return head == Kind::noise ? 1 : 0;
}

}  // namespace fg::detail
