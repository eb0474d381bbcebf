// Chooses the form in which a program runs: compiled or interpreted, in tiles or a sample at a
// time, and in float or in bfloat16. A form has its plan `P` and its `executable`.
#pragma once

#include <cstddef>
#include <type_traits>

#include "fusegrad/backends/cpu/dispatch/dispatch.hpp"
#include "fusegrad/base/atomic.hpp"

namespace fg::detail {

inline Atomic<bool> has_warned;

}  // namespace fg::detail

namespace fg::FG_SET {

// The interpreter on the shared kernels of Set, for plans that are made for these registers.
template <class Set, int RegisterBytes, bool AnySet>
struct Interpreting : Set {
  static constexpr int register_bytes = 32;  // for estimates, which then serve every set
  static constexpr bool may_have_bfloat16 = false, interprets = true;
  static InstructionSet for_pairs() { return InstructionSet::generic; }

  template <class Function>
  using Form = Interpreted<Set, Planned<Function, RegisterBytes, AnySet>>;

  template <class Function, class T>
  static constexpr auto stream = interpret_stream<Set, Planned<Function, RegisterBytes, AnySet>, T>;
};

// A quick build has one plan for all instruction sets.
template <class Set>
using Quick = Interpreting<Set, CpuTuning::widest_register_bytes, true>;

template <class Function>
using QuickPlan = Planned<Function, CpuTuning::widest_register_bytes, true>;

// A unit that has a copy for AVX2 interprets that copy's plans on a processor without it.
template <class Set>
using Compiling = std::conditional_t<is_fallback && std::is_same_v<Set, KernelSet>,
                                     Interpreting<Set, 32, false>, Set>;

// Calls use(the lowering for the chosen instruction set): its `Form`, `stream` and `shared`
// kernels.
template <bool Interprets = FG_QUICK, class Use>
FG_INLINE decltype(auto) with_lowering(Use use) {
  if constexpr (!Interprets) {
    return with_kernels([&]<class Set>(Set) -> decltype(auto) { return use(Compiling<Set>{}); });
  } else {
#if FG_LIBRARY_WIDENS
    const InstructionSet chosen = fg::instruction_set();
    if (chosen == InstructionSet::avx512)
      return use(Quick<LibraryKernels<InstructionSet::avx512>>{});
    if (chosen == InstructionSet::avx2) return use(Quick<LibraryKernels<InstructionSet::avx2>>{});
    return use(Quick<LibraryKernels<InstructionSet::generic>>{});
#else
    return with_kernels([&]<class Set>(Set) -> decltype(auto) { return use(Quick<Set>{}); });
#endif
  }
}

// Calls with one sample and whole arrays lose more in the interpreter, so they take it only where
// its kernels are compiled already, or where the compiler would not optimise their own.
#if defined(FG_COMPILED)
inline constexpr bool interprets_all = FG_QUICK;
#else
inline constexpr bool interprets_all = FG_QUICK && !FG_OPTIMIZED;
#endif

// Wider registers help a sample alone little, so a unit with copies compiles that form for AVX2
// alone.
template <class Set>
struct ForFewSamples {
  using type = Set;
};
#if FG_WIDENS
template <>
struct ForFewSamples<avx512::KernelSet> {
#if FG_BUILT_FOR_AVX2
  using type = KernelSet;
#else
  using type = avx2::KernelSet;
#endif
};
template <>
struct ForFewSamples<Quick<avx512::KernelSet>> {
  using type = Quick<ForFewSamples<avx512::KernelSet>::type>;
};
#endif

template <class Function>
concept NeverHasFewSamples = (Function::least_samples > CpuTuning::most_singly);

// The interpreter gains little by that form, except that a loop's tape is shorter.
template <class Set, class Function>
inline constexpr bool may_run_singly =
#if defined(FG_TILES_ONLY)
    false;
#else
    Function::mode == Mode::batch && !IsUnfused<Function> && !NeverHasFewSamples<Function> &&
    (!Set::interprets || has_kind(Function::graph, Kind::loop));
#endif

// Calls use(std::type_identity<the form of Function that runs this many samples>).
template <class Set, class Function>
decltype(auto) with_form_on([[maybe_unused]] std::size_t samples, auto use) {
  if constexpr (PermitsRounding<Function>) {
    using InFloats = typename Function::InFloats;
    if constexpr (Set::may_have_bfloat16) {
      using Rounded = typename Set::template InBfloat16<InFloats>;
      if constexpr (Rounded::packed.changes_graph) {
        if (samples >= CpuTuning::least_samples_to_pack &&
            Set::for_pairs() != InstructionSet::generic)
          return use(std::type_identity<typename Set::template Form<Rounded>>{});
      }
    }
    return with_form_on<Set, InFloats>(samples, use);
  } else if constexpr (Function::mode == Mode::singly) {
    return use(std::type_identity<typename ForFewSamples<Set>::type::template Form<Function>>{});
  } else {
    if constexpr (may_run_singly<Set, Function>) {
      using Few = typename ForFewSamples<Set>::type;
      using InTurn = SinglyOf<Function, Few::register_bytes>;
      if (samples <= most_samples<InTurn>)
        return use(std::type_identity<typename Few::template Form<InTurn>>{});
    }
    return use(std::type_identity<typename Set::template Form<Function>>{});
  }
}

template <class Function>
decltype(auto) with_form(std::size_t samples, auto use) {
  return with_lowering(
      [&]<class Set>(Set) -> decltype(auto) { return with_form_on<Set, Function>(samples, use); });
}

inline InstructionSet instruction_set_for_rounding() {
  const InstructionSet set = with_lowering([]<class Set>(Set) { return Set::for_pairs(); });
  return set != InstructionSet::generic ? set : fg::instruction_set();
}

inline void warn_if_unoptimised() {
#if !FG_OPTIMIZED && (!defined(FG_OPTIMIZE_DEBUG) || FG_OPTIMIZE_DEBUG) && \
    !(FG_QUICK && defined(FG_COMPILED))
  if (has_warned.exchange(true)) return;
  print_error(
      "this build is not optimised, so batches take 100 to 3,000 times as long. Link CMake's "
      "fusegrad::compiled, or compile the files that train with -O2. -DFG_OPTIMIZE_DEBUG=0 hides "
      "this note");
#endif
}

template <class Function>
const Executable& executable_for(std::size_t samples) {
  warn_if_unoptimised();
  return with_form<Function>(samples,
                             []<class Form>(std::type_identity<Form>) -> const Executable& {
                               have_verified<typename Form::P>();
                               return Form::executable;
                             });
}

}  // namespace fg::FG_SET
