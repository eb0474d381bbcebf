// The instruction sets by name, and the widest that this process may use.
#pragma once

#include <atomic>
#include <iosfwd>

namespace fg {

/// From the narrowest. `avx2` includes FMA.
enum class InstructionSet : unsigned char { generic, neon, sse2, sse4, avx, avx2, avx512 };

namespace detail {

constexpr const char* name_of(InstructionSet set) {
  constexpr const char* names[] = {"generic", "neon", "sse2", "sse4", "avx", "avx2", "avx512"};
  return names[static_cast<int>(set)];
}

// Shared libraries have one between them, even if they hide their symbols.
#if !defined(_WIN32)
[[gnu::visibility("default")]]
#endif
inline std::atomic<InstructionSet> instruction_set_limit{InstructionSet::avx512};

// Of the sets that have a copy of the kernels. __builtin_cpu_supports needs a library that clang-cl
// does not link, and <cpuid.h> clashes with Windows' headers.
[[gnu::cold]] inline InstructionSet widest_supported() {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  unsigned a = 0, b = 0, c = 0, d = 0;
  const auto ask = [&](unsigned leaf) {
    asm volatile("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(leaf), "c"(0));
  };
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  constexpr unsigned fma = 1U << 12, xsave = 1U << 27, avx = 1U << 28, avx2 = 1U << 5;
  constexpr unsigned avx512f = 1U << 16, avx512dq = 1U << 17, avx512vl = 1U << 31;
  constexpr unsigned ymm = 0x06, zmm = 0xE0;  // registers that the system must save

  if (ask(0); a < 7) return InstructionSet::sse2;
  if (ask(1); !has(c, fma | xsave | avx)) return InstructionSet::sse2;
  ask(7);
  asm volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if (!has(a, ymm) || !has(b, avx2)) return InstructionSet::sse2;
  return has(a, zmm) && has(b, avx512f | avx512dq | avx512vl) ? InstructionSet::avx512
                                                              : InstructionSet::avx2;
#else
  return InstructionSet::generic;
#endif
}

inline InstructionSet widest_allowed() {
  static const InstructionSet supported = widest_supported();
  const InstructionSet limit = instruction_set_limit.load(std::memory_order_relaxed);
  return limit < supported ? limit : supported;
}

}  // namespace detail

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             InstructionSet set) {
  return out << detail::name_of(set);
}

}  // namespace fg
