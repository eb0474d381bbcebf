// Builds the Executable that interprets a plan, with the shared kernels of any instruction set.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "fusegrad/backends/cpu/runtime/interpreter.hpp"
#include "fusegrad/backends/cpu/runtime/lowered.hpp"

namespace fg::FG_SET {

// All instruction sets share these tables.
template <class P, bool Streams>
inline constexpr auto interpretation = interpret<P>(shareable_kinds, Streams);

template <class P, bool Streams = false>
inline constexpr int interpreted_scratch_bytes =
    P::memory.scratch_bytes + interpretation<P, Streams>.head_bytes +
    interpretation<P, Streams>.pool_bytes;

// A user's operation is compiled with the translation unit's own flags.
template <class Set, OperationName Name>
constexpr Operation operation_named() {
  using Op = OperationOf<Name.key>;
  using Kernel = OperationKernel<Op, ElementOf<Name.type>, Name.arity>;
  if constexpr (std::is_same_v<typename ops::Vectorized<Op>::type, Op> ||
                !library_has<Op, ElementOf<Name.type>>) {
    return Shared<Kernel>::run;
  } else {
    return Set::template shared<Kernel>;
  }
}

// Plan is for registers that are no narrower than those of Set and of the translation unit.
template <class Set, class Plan, bool Streams = false>
struct Interpreted {
  using P = Plan;
  static constexpr const auto& tables = interpretation<P, Streams>;

  template <int... Number>
  static constexpr auto list_operations(std::integer_sequence<int, Number...> /*operations*/) {
    return std::array<Operation, sizeof...(Number) + 1>{
        operation_named<Set, tables.operations[Number]>()...};
  }
  static constexpr auto operations =
      list_operations(std::make_integer_sequence<int, tables.operation_count>{});

  static constexpr Executable build() {
    Executable built = outline<P>();
    if constexpr (!Streams) {
      Collections<Set, P, Sharing::all>::add_to(built);
      built.kernels = KernelTable<Set, P, tables>::kernels;
    }
    built.stages = tables.stages;
    built.addresses = tables.addresses;
    built.steps = tables.steps;
    built.operations = operations.data();
    if constexpr (P::batched) built.lanes = min_of<int>(cache_line / sizeof(float), P::tile);
    built.pool = built.scratch_bytes + tables.head_bytes;
    built.scratch_bytes = interpreted_scratch_bytes<P, Streams>;
    return built;
  }

  static constexpr Executable executable = build();
};

// As `run_stream`.
template <class Set, class P, class T>
void interpret_stream(T* const* arrays, const Stretch& stretch) {
  using Form = Interpreted<Set, P, true>;
  have_verified<P>();
  alignas(cache_line) std::byte pool[Form::tables.pool_bytes];
  std::byte* bases[P::spaces.frame(0)];
  for (int space = 0; space < P::spaces.frame(0); ++space)
    bases[space] = reinterpret_cast<std::byte*>(arrays[space]);
  Set::template shared<StreamInterpreter<T>>(Form::executable, bases, stretch, pool);
}

}  // namespace fg::FG_SET
