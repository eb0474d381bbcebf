// What this translation unit is compiled for. Beside config.hpp, only backends/cpu reads it.
#pragma once

#if defined(__OPTIMIZE__) || defined(FG_OPTIMIZES_ITSELF)
#define FG_OPTIMIZED 1
#else
#define FG_OPTIMIZED 0
#endif

// nvcc's two passes may disagree on __OPTIMIZE__.
#if (FG_OPTIMIZED && !defined(FG_OPTIMIZES_ITSELF)) || defined(__CUDACC__)
#define FG_DEBUG_BUILD 0
#else
#define FG_DEBUG_BUILD 1
#endif

// Hides a number's or a vector's origin from the optimiser, and holds it in a register.
#if defined(__SSE2__)
#define FG_PIN(value) asm("" : "+v"(value))
#elif defined(__aarch64__)
#define FG_PIN(value) asm("" : "+w"(value))
#else
#define FG_PIN(value) asm("" : "+m"(value))
#endif

#if defined(__AVX2__) && defined(__FMA__)
#define FG_BUILT_FOR_AVX2 1
#else
#define FG_BUILT_FOR_AVX2 0
#endif

#if defined(__AVX512F__) && defined(__AVX512DQ__)
#define FG_ISA_BASE avx512
#define FG_REGISTER_BYTES 64
#elif FG_BUILT_FOR_AVX2
#define FG_ISA_BASE avx2
#define FG_REGISTER_BYTES 32
#elif defined(__AVX__)
#define FG_ISA_BASE avx
#define FG_REGISTER_BYTES 32
#elif defined(__SSE4_1__)
#define FG_ISA_BASE sse4
#define FG_REGISTER_BYTES 16
#elif defined(__SSE2__)
#define FG_ISA_BASE sse2
#define FG_REGISTER_BYTES 16
#elif defined(__aarch64__)
#define FG_ISA_BASE neon
#define FG_REGISTER_BYTES 16
#else
#define FG_ISA_BASE generic
#define FG_REGISTER_BYTES 16
#define FG_GENERIC_TARGET
#endif

#if defined(__FMA__)
#define FG_HAS_FMA 1
#else
#define FG_HAS_FMA 0
#endif
#if defined(__AVX512VL__)
#define FG_HAS_AVX512VL 1
#else
#define FG_HAS_AVX512VL 0
#endif

// Whether batch calls interpret their plans.
#if !defined(FG_QUICK)
#define FG_QUICK FG_DEBUG_BUILD
#endif

// Whether fusegrad::compiled is linked, and has the shared kernels for AVX2 and AVX-512.
#if defined(FG_COMPILED) && defined(__x86_64__) && (!defined(_WIN32) || defined(__clang__)) && \
    !defined(FG_TEST_LANE_BYTES)
#define FG_LIBRARY_WIDENS 1
#else
#define FG_LIBRARY_WIDENS 0
#endif

// Whether the kernels are also compiled for wider registers. On Windows, g++ does not align the
// stack for them.
#if !defined(__x86_64__) || !defined(__SSE2__) || FG_REGISTER_BYTES == 64 || \
    defined(__CUDACC__) || defined(FG_TEST_LANE_BYTES) || (FG_QUICK && FG_LIBRARY_WIDENS)
#define FG_WIDENS 0
#elif defined(FG_DISPATCH)
#define FG_WIDENS (FG_DISPATCH + 0 != 0)
#elif FG_BUILT_FOR_AVX2 || (defined(_WIN32) && !defined(__clang__)) || !FG_OPTIMIZED
#define FG_WIDENS 0
#else
#define FG_WIDENS 1
#endif

// Whether the instruction set is chosen at run time. With the library, that needs no copies.
#if FG_WIDENS || (FG_QUICK && FG_LIBRARY_WIDENS && !FG_BUILT_FOR_AVX2 && \
                  (!defined(FG_DISPATCH) || FG_DISPATCH + 0 != 0))
#define FG_CHOOSES 1
#else
#define FG_CHOOSES 0
#endif

#define FG_TOKENS_TEXT(a) #a
#define FG_TEXT(a) FG_TOKENS_TEXT(a)
#define FG_EXPANDED_PRAGMA(a) _Pragma(FG_TEXT(a))
#define FG_JOIN_TOKENS(a, b) a##b
#define FG_JOIN(a, b) FG_JOIN_TOKENS(a, b)

// xsimd takes long to compile, and would serve neither the copies nor unoptimised code.
#if defined(FG_TEST_LANE_BYTES)  // Lets the tests run another processor's shapes on this one.
#define FG_LANES FG_JOIN(emulated, FG_TEST_LANE_BYTES)
#define FG_LANE_BYTES FG_TEST_LANE_BYTES
#elif FG_CHOOSES
#define FG_LANES FG_JOIN(FG_ISA_BASE, _and_wider)
#elif !defined(FG_NO_XSIMD) && !defined(__CUDACC__) && !defined(FG_GENERIC_TARGET) && \
    !defined(FG_OPTIMIZES_ITSELF) && __has_include(<xsimd/xsimd.hpp>)
#define FG_USES_XSIMD
#define FG_LANES FG_ISA_BASE
#else
#define FG_LANES FG_JOIN(FG_ISA_BASE, _portable)
#endif
#if !defined(FG_LANE_BYTES)
#define FG_LANE_BYTES FG_REGISTER_BYTES
#endif

// The name of all that decides which kernels this translation unit runs.
#if FG_QUICK && FG_DEBUG_BUILD
#define FG_ISA FG_JOIN(FG_LANES, _debug_quick)
#elif FG_QUICK
#define FG_ISA FG_JOIN(FG_LANES, _quick)
#elif FG_DEBUG_BUILD
#define FG_ISA FG_JOIN(FG_LANES, _debug)
#else
#define FG_ISA FG_LANES
#endif
