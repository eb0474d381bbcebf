// The floating-point mode of batch calls and updates.
#pragma once

#include <cstdint>

namespace fg::detail {

// While it lives, subnormals are flushed (they are slow), rounding is to nearest and nothing traps.
// Every thread thus computes alike, whatever mode it was started with.
class KernelFloatMode {
 public:
  KernelFloatMode() : callers_(read()) { write(kernel_mode); }
  ~KernelFloatMode() { write(callers_); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;

 private:
#if defined(__SSE2__)
  using Word = std::uint32_t;
  static constexpr Word kernel_mode = 0x9FC0;  // MXCSR: flush to zero, all masks, subnormals are 0
  static Word read() {
    Word mode = 0;
    asm volatile("stmxcsr %0" : "=m"(mode));
    return mode;
  }
  static void write(Word mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif defined(__aarch64__)
  using Word = std::uint64_t;
  static constexpr Word kernel_mode = Word{1} << 24;  // FPCR: flush to zero
  static Word read() {
    Word mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(Word mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Word = std::uint32_t;
  static constexpr Word kernel_mode = 0;
  static Word read() { return 0; }
  static void write(Word /*mode*/) {}
#endif

  Word callers_;
};

}  // namespace fg::detail
