// The instruction sets by name, and the widest that this process may use.
#pragma once

#include <iosfwd>

#if defined(__linux__) && defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "fusegrad/base/atomic.hpp"
#include "fusegrad/base/compiled.hpp"

namespace fg {

/// From the narrowest. `avx2` includes FMA. Only fg::Bfloat16 uses `amx` and the two with `bf16`.
// clang-format off
enum class InstructionSet : unsigned char {
  generic, neon, neon_bf16, sse2, sse4, avx, avx2, avx512, avx512_bf16, amx
};
// clang-format on

namespace detail {

constexpr const char* name_of(InstructionSet set) {
  constexpr const char* names[] = {"generic", "neon", "neon_bf16", "sse2",        "sse4",
                                   "avx",     "avx2", "avx512",    "avx512_bf16", "amx"};
  return names[static_cast<int>(set)];
}

FG_PER_PROCESS inline Atomic<InstructionSet> instruction_set_limit{InstructionSet::amx};

// Of the sets that are chosen at run time, and that are faster here than those before them.
// __builtin_cpu_supports needs a library that clang-cl does not link, and <cpuid.h> clashes with
// Windows' headers.
[[gnu::cold]] inline InstructionSet widest_supported() {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  unsigned a = 0, b = 0, c = 0, d = 0, saved = 0;
  const auto ask = [&](unsigned leaf, unsigned part = 0) {
    asm volatile("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(leaf), "c"(part));
  };
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  constexpr unsigned fma = 1U << 12, xsave = 1U << 27, avx = 1U << 28, avx2 = 1U << 5;
  constexpr unsigned avx512f = 1U << 16, avx512dq = 1U << 17, avx512vl = 1U << 31;
  constexpr unsigned avx512bw = 1U << 30, avx512_bf16 = 1U << 5;
  constexpr unsigned amx_bf16 = 1U << 22, amx_tile = 1U << 24;
  constexpr unsigned ymm = 0x06, zmm = 0xE0, tmm = 0x60000;  // registers that the system must save

  if (ask(0); a < 7) return InstructionSet::sse2;
  const bool is_amd = b == 0x68747541;  // "Auth"
  if (ask(1); !has(c, fma | xsave | avx)) return InstructionSet::sse2;
  asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (ask(7); !has(saved, ymm) || !has(b, avx2)) return InstructionSet::sse2;
  if (!has(saved, zmm) || !has(b, avx512f | avx512dq | avx512vl)) return InstructionSet::avx2;
  if (a < 1 || !has(b, avx512bw)) return InstructionSet::avx512;
  const bool has_amx = has(saved, tmm) && has(d, amx_bf16 | amx_tile);
  if (ask(7, 1); !has(a, avx512_bf16)) return InstructionSet::avx512;
  if (has_amx) return InstructionSet::amx;
  // Intel's vdpbf16ps does half the work of its float multiply-add in the same time.
  return is_amd ? InstructionSet::avx512_bf16 : InstructionSet::avx512;
#elif defined(__linux__) && defined(__aarch64__) && !defined(__CUDA_ARCH__)
  constexpr unsigned long bf16 = 1UL << 14, readable_identity = 1UL << 11, apple = 0x61;
  unsigned long identity = 0;
  if ((getauxval(AT_HWCAP) & readable_identity) != 0)
    asm volatile("mrs %0, midr_el1" : "=r"(identity));
  // Apple's bfdot is slower than its float multiply-add.
  const bool serves = (getauxval(AT_HWCAP2) & bf16) != 0 && (identity >> 24 & 0xFF) != apple;
  return serves ? InstructionSet::neon_bf16 : InstructionSet::neon;
#else
  return InstructionSet::generic;
#endif
}

inline InstructionSet widest_allowed() {
  static const InstructionSet supported = widest_supported();
  const InstructionSet limit = instruction_set_limit.load();
  return limit < supported ? limit : supported;
}

// Linux enlarges the process's signal frames for it, so it is asked only when a product needs it.
inline bool is_amx_granted() {
#if defined(__linux__) && defined(__x86_64__)
  constexpr long request_permission = 0x1023, tile_data = 18;
  static const bool granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return granted;
#else
  return false;
#endif
}

// The widest if that multiplies in bfloat16, or else `generic`.
inline InstructionSet bfloat16_set() {
  const InstructionSet set = widest_allowed();
  const bool serves = set == InstructionSet::neon_bf16 || set == InstructionSet::avx512_bf16 ||
                      (set == InstructionSet::amx && is_amx_granted());
  return serves ? set : InstructionSet::generic;
}

}  // namespace detail

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             InstructionSet set) {
  return out << detail::name_of(set);
}

}  // namespace fg
