// Element-wise graphs as code for one thread: optimizers, array expressions and users' operations.
#pragma once

#include <array>
#include <utility>

#include "fusegrad/cpu/stream.hpp"
#include "fusegrad/cuda/platform.hpp"
#include "fusegrad/expr/custom.hpp"

namespace fg::detail::inline FG_ISA::gpu {

// Calls Op with as many of the operands as the step has.
template <class Step, class T>
FG_DEVICE T compute(T a, [[maybe_unused]] T b, [[maybe_unused]] T c) {
  using Op = typename Step::Operation;
  if constexpr (Step::b == none) {
    return Op::value(a);
  } else if constexpr (Step::c == none) {
    return Op::value(a, b);
  } else {
    return Op::value(a, b, c);
  }
}

// A register that exists, for an operand that may not.
template <int Position>
inline constexpr int or_first = Position == none ? 0 : Position;

template <Action Does, int Number, int From>
struct Cell {
  static constexpr Action action = Does;
  static constexpr int number = Number;
  static constexpr int from = From;
};

// A program's cells are one for each of its spaces, and then its scratch values.
template <class T, int Cells, class... Kernels>
struct ElementCode {
  using Element = T;
  static constexpr int cells = Cells;

  FG_DEVICE static void run(T (&values)[Cells]) { (run(Kernels{}, values), ...); }

 private:
  template <class Step>
  FG_DEVICE static void execute(T& result, const T* registers, T (&values)[Cells]) {
    if constexpr (Step::action == Action::literal) {
      result = static_cast<T>(Step::value);
    } else if constexpr (Step::action == Action::load) {
      result = values[Step::number];
    } else if constexpr (Step::action == Action::store) {
      values[Step::number] = registers[Step::from];
    } else {
      result = compute<Step>(registers[Step::a], registers[or_first<Step::b>],
                             registers[or_first<Step::c>]);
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

// A literal or a computation.
template <class P, int Position>
constexpr auto spell_arithmetic() {
  constexpr Instruction code = P::code.instructions[Position];
  if constexpr (code.action == Action::literal) {
    return Literal<code.bits>{};
  } else {
    constexpr int arity = 1 + (code.in[1] != none) + (code.in[2] != none);
    using Op = typename ForDevice<OperationOf<code.bits>, ElementOf<code.type>, arity>::type;
    return Compute<Op, code.in[0], code.in[1], code.in[2]>{};
  }
}

template <class Program, class T>
struct ElementSpelling {
  using P = Passes<Program>;
  static constexpr int spaces = (have_verified<P>(), Program::spaces.frame(0));

  template <int Position>
  static constexpr auto step() {
    constexpr Instruction code = P::code.instructions[Position];
    constexpr Address address = P::code.addresses[Position];
    if constexpr (code.action == Action::literal || code.action == Action::compute) {
      return spell_arithmetic<P, Position>();
    } else {
      constexpr bool scratch = address.space == Spaces::scratch;
      return Cell<code.action, scratch ? spaces + address.offset / cache_line : address.space,
                  code.in[0]>{};
    }
  }

  template <int First, int... I>
  static auto body(std::integer_sequence<int, I...> positions)
      -> Body<decltype(positions), decltype(step<First + I>())...>;

  template <int Number>
  static auto kernel() {
    constexpr KernelCode code = P::code.kernels[Number];
    static_assert(code.head == Kind::map && code.type == type_of<T>,
                  "fg: an optimizer's update must be element-wise, in the parameter's own type");
    return decltype(body<code.first>(std::make_integer_sequence<int, code.count>{})){};
  }

  template <int... Number>
  static auto all(std::integer_sequence<int, Number...> /*kernels*/)
      -> ElementCode<T, spaces + P::memory.scratch_bytes / cache_line,
                     decltype(kernel<Number>())...>;
};

template <class Program, class T>
using ElementCodeOf = decltype(ElementSpelling<Program, T>::all(
    std::make_integer_sequence<int, Passes<Program>::fusion.count>{}));

// Kernels cannot call a user's host function, so a generic `value` is traced like any other code.
template <class Op, class T, int... Operand>
struct OperationProgram {
  static constexpr Mode mode = Mode::stream;
  static constexpr Spaces spaces{sizeof...(Operand), 1};
  static constexpr std::array<int, 1> target_widths{};
  static constexpr bool generic = requires { Op::value((void(Operand), Handle<Term>{})...); };

  struct Pass {
    template <int Capacity>
    static constexpr Graph<Capacity> run() {
      Builder builder;
      const Term operands[] = {
          {&builder, builder.add({Kind::argument, type_of<T>, 1, {none, none, none}, Operand})}...};
      const auto result = Op::value(Handle<Term>{operands[Operand]}...);
      if constexpr (Number<decltype(result)>) {
        builder.add_result(Kind::output, 0, operands[0].literal(result).id);
      } else {
        builder.add_result(Kind::output, 0, result.inner.id);
      }
      return freeze<Capacity>(builder);
    }
  };
};

template <class Operation>
struct WithGraph : Operation {
  static constexpr const auto& graph = Frozen<typename Operation::Pass, 32>::graph;
};

template <class Code>
struct TracedOperation {
  static constexpr bool costly = true;

  template <class... T>
  FG_DEVICE static typename Code::Element value(T... operands) {
    typename Code::Element cells[Code::cells] = {0, 0,
                                                 operands...};  // after the scratch and the sums
    Code::run(cells);
    return cells[2 + sizeof...(T)];
  }
};

// One on plain numbers must be `__host__ __device__`.
template <class Op>
struct PlainOperation {
  static constexpr bool costly = true;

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

}  // namespace fg::detail::inline FG_ISA::gpu
