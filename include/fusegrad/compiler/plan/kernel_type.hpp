// Lowers a kernel's code to a type. It is made of integers and operations alone, so equal kernels
// of different programs are one function.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "fusegrad/compiler/plan/entries.hpp"

namespace fg::detail {

// Samples is the tile size, or 0 for a value that all samples share.
template <Kind Head, class T, int Samples, int Width, int Option, std::uint64_t Bits>
struct Shape {
  using Element = T;
  static constexpr Kind head = Head;
  static constexpr int samples = Samples;
  static constexpr int width = Width;

  // The fields of the head. Each is evaluated where it is used, and does not compile for a kind
  // that lacks it.
  static constexpr Node node = Node::head(Head, Width, Option, Bits);
  static constexpr int columns = node.columns();
  static constexpr int rows = node.rows();
  static constexpr int order = node.order();
  static constexpr int storage = node.storage();
  static constexpr bool from_last = node.from_last();
  static constexpr bool keeps_factors = node.keeps_factors();
  static constexpr bool inputs_first = node.left_major() == input_major;
  static constexpr Factoring factoring = node.factoring();
  static constexpr Packing packing = node.packing();
  static constexpr System system = node.system();
  static constexpr Summary summary = node.summary();
  static constexpr std::uint64_t operation = node.operation();
};

template <class S>
inline constexpr int samples_or_one = S::samples == 0 ? 1 : S::samples;

// Each step reads the registers a, b and c, or fewer. Its Rule is the same step without their
// numbers.
template <std::uint64_t Bits>
struct Literal {
  using Rule = Literal;
  static constexpr Action action = Action::literal;
  static constexpr double value = std::bit_cast<double>(Bits);
  static constexpr int a = 0, b = 0, c = 0;
  static constexpr bool has_address = false;
};

template <class Op, int... Register>
struct Compute {
  using Rule = Compute<Op, 0 * Register...>;
  using Operation = Op;
  static constexpr Action action = Action::compute;
  static constexpr int arity = sizeof...(Register), in[most_operands] = {Register...};
  static constexpr int a = in[0], b = in[1], c = in[2];
  static constexpr bool has_address = false;
};

// Any other instruction. From is the register that it writes to memory.
template <Action Does, class Place, int From>
struct Touch {
  using Rule = Touch<Does, std::conditional_t<Does == Action::load, Place, void>, none>;
  using Memory = Place;
  static constexpr Action action = Does;
  static constexpr int from = From;
  static constexpr int a = From == none ? 0 : From, b = 0, c = 0;
  static constexpr bool has_address = true;
};

template <class Positions, class... Steps>
struct Body {
  static constexpr int size = sizeof...(Steps);
};

template <int Position, class Positions, class First, class... Rest>
constexpr auto step_at(Body<Positions, First, Rest...> /*code*/) {
  if constexpr (Position == 0) {
    return First{};
  } else {
    return step_at<Position - 1>(Body<Positions, Rest...>{});
  }
}

// The memory of a head's first or second operand.
template <int Operand, class Code>
using OperandOf = typename decltype(step_at<1 + Operand>(Code{}))::Memory;

template <class Dialect, Type Of, std::uint64_t Key, int... Register>
using ComputeOn = Compute<
    typename Dialect::template Operation<OperationOf<Key>, ElementOf<Of>, sizeof...(Register)>,
    Register...>;

template <class Dialect, Type Of, std::uint64_t Key, int A, int B, int C>
struct Computation {
  using type = ComputeOn<Dialect, Of, Key, A, B, C>;
};
template <class Dialect, Type Of, std::uint64_t Key, int A, int B>
struct Computation<Dialect, Of, Key, A, B, none> {
  using type = ComputeOn<Dialect, Of, Key, A, B>;
};
template <class Dialect, Type Of, std::uint64_t Key, int A>
struct Computation<Dialect, Of, Key, A, none, none> {
  using type = ComputeOn<Dialect, Of, Key, A>;
};

// Instruction At of kernel Number as a type. These are aliases, as a function for each instruction
// would be most of what a large program costs nvcc.
template <Action Does>
struct StepFor {
  template <class Dialect, class P, int Number, int At>
  using type = Touch<Does, typename Dialect::template Memory<P, Number, At>,
                     entry_of<InstructionsOf<P>, At>.code.in[0]>;
};
template <>
struct StepFor<Action::literal> {
  template <class Dialect, class P, int Number, int At>
  using type = Literal<entry_of<InstructionsOf<P>, At>.code.bits>;
};
template <>
struct StepFor<Action::compute> {
  template <class Dialect, class P, int Number, int At>
  using type = typename Computation<
      Dialect, entry_of<InstructionsOf<P>, At>.code.type, entry_of<InstructionsOf<P>, At>.code.bits,
      entry_of<InstructionsOf<P>, At>.code.in[0], entry_of<InstructionsOf<P>, At>.code.in[1],
      entry_of<InstructionsOf<P>, At>.code.in[2]>::type;
};

template <class Dialect, class P, int Number, int First, class Positions>
struct BodyOf;
template <class Dialect, class P, int Number, int First, int... I>
struct BodyOf<Dialect, P, Number, First, std::integer_sequence<int, I...>> {
  using type =
      Body<std::integer_sequence<int, I...>,
           typename StepFor<entry_of<InstructionsOf<P>, First + I>.code.action>::template type<
               Dialect, P, Number, First + I>...>;
};

// Kernel Number of the plan P. A back end's Dialect has `Memory<P, Number, instruction>`, its type
// for what an instruction names, and `Operation<Op, T, arity>`, its form of an operation.
template <class Dialect, class P, int Number>
struct KernelType {
  static constexpr KernelCode code = entry_of<KernelsOf<P>, Number>;
  using S = Shape<code.head, ElementOf<code.type>, code.per_sample ? P::tile : 0, code.width,
                  code.option, code.bits>;
  using Code = typename BodyOf<Dialect, P, Number, code.first,
                               std::make_integer_sequence<int, code.count>>::type;
};

}  // namespace fg::detail
