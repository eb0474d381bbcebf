// Element-wise graphs as code for one thread: optimizers, array expressions and users' operations.
#pragma once

#include <array>
#include <utility>

#include "fusegrad/backends/cuda/platform.hpp"
#include "fusegrad/backends/cuda/tuning.hpp"
#include "fusegrad/compiler/plan/kernel_type.hpp"
#include "fusegrad/compiler/plan/passes.hpp"
#include "fusegrad/compiler/plan/renumber.hpp"
#include "fusegrad/compiler/plan/verify.hpp"
#include "fusegrad/language/calls/operation_program.hpp"
#include "fusegrad/language/functions/custom.hpp"

namespace fg::detail::gpu {

// Each value in its scratch memory takes one line.
template <class Program>
struct ElementPlan : Arranged<Program, GpuTuning::passes> {
  using Arranged<Program, GpuTuning::passes>::graph;
  using Arranged<Program, GpuTuning::passes>::size;
  using Arranged<Program, GpuTuning::passes>::fusion;
  static constexpr int tile = 0, pitch = 0;
  static constexpr Spaces spaces = Program::spaces;
  static constexpr auto memory = allocate<size>(graph, fusion, spaces, tile, GpuTuning::passes);
  static constexpr auto code =
      emit<fusion.count, most_instructions(graph)>(graph, fusion, memory.of, {spaces});
};

template <int Number>
struct Cell {
  static constexpr int number = Number;
};

// A program's cells are one for each of its spaces, and then its scratch values.
template <class T, int Cells, class... Kernels>
struct ElementCode {
  using Element = T;
  static constexpr int cells = Cells;

  FG_DEVICE static void run(T (&values)[Cells]) {
    [[maybe_unused]] const bool in_order[] = {true, (run(Kernels{}, values), true)...};
  }

 private:
  template <class Op, int... Register>
  FG_DEVICE static T computed(Compute<Op, Register...> /*step*/, const T* registers) {
    return Op::value(registers[Register]...);
  }

  template <class Step>
  FG_DEVICE static void execute(T& result, const T* registers, T (&values)[Cells]) {
    if constexpr (Step::action == Action::literal) {
      result = static_cast<T>(Step::value);
    } else if constexpr (Step::action == Action::load) {
      result = values[Step::Memory::number];
    } else if constexpr (Step::action == Action::store) {
      values[Step::Memory::number] = registers[Step::from];
    } else {
      result = computed(Step{}, registers);
    }
  }

  template <int... I, class... Steps>
  FG_DEVICE static void run(Body<std::integer_sequence<int, I...>, Steps...> /*code*/,
                            T (&values)[Cells]) {
    T registers[sizeof...(I)] = {};
    [[maybe_unused]] const bool in_order[] = {
        (execute<Steps>(registers[I], registers, values), true)...};
  }
};

template <class Op, class T, int Arity>
struct ForDevice {
  using type = Op;
};

struct DeviceOperations {
  template <class Op, class T, int Arity>
  using Operation = typename ForDevice<Op, T, Arity>::type;
};

struct InCells : DeviceOperations {
  template <class P>
  static constexpr int cell_at(Address address) {
    return address.space == Spaces::scratch
               ? P::spaces.frame(0) + address.offset / GpuTuning::passes.line_bytes
               : address.space;
  }

  template <class P, int Number, int At>
  using Memory = Cell<cell_at<P>(entry_of<InstructionsOf<P>, At>.address)>;
};

template <class P, class T, int... Number>
auto lower_element(std::integer_sequence<int, Number...> /*kernels*/) {
  have_verified<P>();
  static_assert(
      ((P::code.kernels[Number].head == Kind::map && P::code.kernels[Number].type == type_of<T>) &&
       ...),
      "fg: an optimizer's update must be element-wise, in the parameter's own type");
  constexpr int cells = InCells::cell_at<P>({Spaces::scratch, P::memory.scratch_bytes});
  return ElementCode<T, cells, typename KernelType<InCells, P, Number>::Code...>{};
}

template <class Program, class T>
using ElementCodeOf = decltype(lower_element<ElementPlan<Renumbered<Program>>, T>(
    std::make_integer_sequence<int, ElementPlan<Renumbered<Program>>::fusion.count>{}));

// Kernels cannot call a user's host function, so a generic `value` is traced like any other code.
template <class Code>
struct TracedOperation {
  template <class... T>
  FG_DEVICE static typename Code::Element value(T... operands) {
    // The first two cells stand for the scratch memory and the sums.
    typename Code::Element cells[Code::cells] = {0, 0, operands...};
    Code::run(cells);
    return cells[2 + sizeof...(T)];
  }
};

// One on plain numbers must be `__host__ __device__`.
template <class Op>
struct PlainOperation {
  template <class T, class... Same>
  FG_DEVICE static T value(T first, Same... rest) {
    return static_cast<T>(Op::value(first, rest...));
  }
};

template <class Op, class T, int... Operand>
auto users_operation(std::integer_sequence<int, Operand...> /*operands*/) {
  using Program = OperationProgram<Op, T, Operand...>;
  if constexpr (Program::generic) {
    return TracedOperation<ElementCodeOf<WithGraph<Program>, T>>{};
  } else {
    return PlainOperation<Op>{};
  }
}

template <class Op, class T, int Arity>
struct ForDevice<Custom<Op>, T, Arity> {
  using type = decltype(users_operation<Op, T>(std::make_integer_sequence<int, Arity>{}));
};

}  // namespace fg::detail::gpu
