// Every shared kernel of one instruction set. FG_LIBRARY_SET names it, and FG_LIBRARY_COPY the
// namespace of its kernels. These sources are built for the plainest processor.
#include <utility>

#include "fusegrad/base/config.hpp"

// The operations list themselves as they are read.
namespace fg::detail::ops {
template <int Number>
struct Listed {};
}  // namespace fg::detail::ops

#undef FG_OPERATION
#define FG_OPERATION(Name)     \
  Name;                        \
  template <>                  \
  struct Listed<__COUNTER__> { \
    using type = Name;         \
  };                           \
  struct Name

#include "fusegrad/compiler/ops/ops.hpp"
// The kernels come after the operations.
#include "fusegrad/backends/cpu/dispatch/dispatch.hpp"

namespace fg::detail {

static_assert(FG_WIDENS == FG_LIBRARY_WIDENS && (!FG_WIDENS || FG_LANE_BYTES == 16),
              "fg: the sources of fusegrad::compiled must be optimised, and built without -march");

namespace chosen = FG_ISA::FG_LIBRARY_COPY;

template <InstructionSet Set, class Name, class Result, class... Argument>
Result InLibrary<Set, Name, Result(Argument...)>::run(Argument... arguments) {
  static auto* kernel =
      +chosen::Shared<Name>::run;  // Not const, or g++ would try to inline it here.
  return kernel(arguments...);
}

namespace {

// To take a kernel's address is to compile it.
template <class Name>
void keep() {
  [[gnu::used]] static constexpr auto address =
      InLibrary<InstructionSet::FG_LIBRARY_SET, Name>::run;
}

template <int Count, class Visit>
void for_each_number(Visit visit) {
  [&]<int... Number>(std::integer_sequence<int, Number...>) {
    [[maybe_unused]] const bool in_order[] = {(visit.template operator()<Number>(), true)... };
  }(std::make_integer_sequence<int, Count>{});
}

template <class Op, class T>
void keep_operation() {
  if constexpr (library_has<Op, T>) {
    if constexpr (requires(T x) { requires std::same_as<decltype(Op::value(x)), T>; })
      keep<OperationKernel<Op, T, 1>>();
    if constexpr (requires(T x) { requires std::same_as<decltype(Op::value(x, x)), T>; })
      keep<OperationKernel<Op, T, 2>>();
    if constexpr (requires(T x) { requires std::same_as<decltype(Op::value(x, x, x)), T>; })
      keep<OperationKernel<Op, T, 3>>();
  }
}

template <Kind Head, class T>
void keep_kind() {
  if constexpr (chosen::Shareable<Head>) {
    for_each_number<chosen::KernelFor<Head>::variants>([]<int Variant>() {
      if constexpr (requires {
                      chosen::KernelFor<Head>::template run_any<T, Variant>(Tile{}, nullptr);
                    })
        keep<NodeKernel<Head, T, Variant>>();
    });
  }
}

template <class T>
void keep_all() {
  for_each_number<__COUNTER__>([]<int Number>() {
    if constexpr (requires { typename ops::Listed<Number>::type; })
      keep_operation<typename ops::Listed<Number>::type, T>();
  });
  for_each_number<kind_count>([]<int Number>() { keep_kind<Kind{Number}, T>(); });
  keep<Interpreter<T>>();
  if constexpr (std::is_floating_point_v<T>) {
    for_each_number<static_cast<int>(SumLayout::gram)>(
        []<int Layout>() { keep<CollectorKernel<T, SumLayout{Layout}>>(); });
    keep<StreamInterpreter<T>>(), keep<GemmKernel<T>>(), keep<ScreenKernel<T>>(),
        keep<BlocksKernel<T>>();
  }
}

[[gnu::used]] void keep_all_types() { keep_all<float>(), keep_all<double>(), keep_all<Index>(); }

}  // namespace
}  // namespace fg::detail
