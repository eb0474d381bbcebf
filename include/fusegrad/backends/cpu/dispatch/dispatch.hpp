// Chooses at run time among the translation unit's own kernels and their copies for wider
// registers.
#pragma once

#include "fusegrad/backends/cpu/dispatch/instruction_set.hpp"
#include "fusegrad/backends/cpu/dispatch/kernel_set.hpp"
#include "fusegrad/backends/cpu/runtime/interpreted.hpp"
#include "fusegrad/base/error.hpp"

#if FG_WIDENS && !FG_BUILT_FOR_AVX2
#define FG_COPY avx2
#define FG_COPY_BYTES 32
#define FG_COPY_TARGET "avx2,fma"
#include "fusegrad/backends/cpu/dispatch/copy.inc"
#endif

#if FG_WIDENS
#define FG_COPY avx512
#define FG_COPY_BYTES 64
#define FG_COPY_TARGET "avx2,fma,avx512f,avx512dq,avx512vl"
#include "fusegrad/backends/cpu/dispatch/copy.inc"
#endif

namespace fg {

/// The one with which this translation unit's batch calls, updates and whole arrays run now.
FG_PER_ISA inline InstructionSet instruction_set() {
  constexpr InstructionSet own = InstructionSet::FG_ISA_BASE;
  if constexpr (FG_CHOOSES) {
    if (const InstructionSet widest = detail::widest_allowed(); widest >= InstructionSet::avx2)
      return widest < InstructionSet::avx512 ? widest : InstructionSet::avx512;
  }
  return own;
}

/// From now on, no translation unit of this process chooses a wider one. Returns this translation
/// unit's choice.
FG_PER_ISA inline InstructionSet limit_instruction_set(InstructionSet widest) {
  if (constexpr InstructionSet own = InstructionSet::FG_ISA_BASE; widest < own) {
    detail::fail("this translation unit is compiled for ", detail::name_of(own),
                 ", so it cannot keep to ", detail::name_of(widest), "; compile it without -march");
  }
  detail::instruction_set_limit.store(widest);
  return instruction_set();
}

}  // namespace fg

namespace fg::FG_SET {

inline constexpr char build_name[] = FG_TEXT(FG_ISA);

// Whether work on plain values chooses among the copies.
inline constexpr bool dispatches = FG_WIDENS && !FG_QUICK;

// Calls use(the KernelSet of that choice).
template <class Use>
FG_INLINE decltype(auto) with_kernels(Use use) {
  [[maybe_unused]] const InstructionSet chosen = fg::instruction_set();
#if FG_WIDENS
  if (chosen == InstructionSet::avx512) return use(avx512::KernelSet{});
#endif
#if FG_WIDENS && !FG_BUILT_FOR_AVX2
  if (chosen == InstructionSet::avx2) return use(avx2::KernelSet{});
#endif
  return use(KernelSet{});
}

}  // namespace fg::FG_SET
