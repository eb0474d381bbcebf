// Compiler attributes, and the name of the instruction set that this unit is built for.
#pragma once

// Unoptimised code never shares stack slots, so forced inlining would overflow small stacks. That
// goes for a user's function too, into which a front would be inlined.
#if defined(__OPTIMIZE__) || defined(FG_OPTIMIZES_ITSELF)
#define FG_OPTIMIZED 1
#define FG_INLINE [[gnu::always_inline]] FG_PER_ISA FG_TARGET inline
#define FG_INLINE_LAMBDA __attribute__((always_inline)) FG_TARGET
#else
#define FG_OPTIMIZED 0
#define FG_INLINE FG_PER_ISA FG_TARGET inline
#define FG_INLINE_LAMBDA FG_TARGET
#endif
#if FG_OPTIMIZED && !defined(FG_OPTIMIZES_ITSELF)  // g++ 16's pragma defines __OPTIMIZE__ too.
#define FG_FRONT FG_INLINE
#else
#define FG_FRONT FG_PER_ISA inline
#endif

// The instruction set of a copy of the kernels. g++'s pragma for that misses friends and lambdas.
#define FG_TARGET

// Marks code that GPU kernels call too.
#if defined(__CUDACC__)
#define FG_HOST_DEVICE __host__ __device__
#else
#define FG_HOST_DEVICE
#endif
#define FG_FORMULA FG_INLINE FG_HOST_DEVICE

#define FG_PER_ISA [[gnu::abi_tag(FG_TEXT(FG_ISA))]]

#if defined(__CUDACC__) && !defined(__CUDA_ARCH__)
#define FG_UNROLL
#define FG_UNROLL_TWICE
#define FG_NO_UNROLL
#elif defined(__clang__) || defined(__CUDA_ARCH__)
#define FG_UNROLL _Pragma("unroll")
#define FG_UNROLL_TWICE _Pragma("unroll 2")
#define FG_NO_UNROLL _Pragma("nounroll")
#else
#define FG_UNROLL _Pragma("GCC unroll 32")
#define FG_UNROLL_TWICE _Pragma("GCC unroll 2")
#define FG_NO_UNROLL _Pragma("GCC unroll 1")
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

// Whether the kernels are also compiled for wider registers. On Windows, g++ does not align the
// stack for them.
#if !defined(__x86_64__) || !defined(__SSE2__) || FG_REGISTER_BYTES == 64 || \
    defined(__CUDACC__) || defined(FG_TEST_LANE_BYTES)
#define FG_WIDENS 0
#elif defined(FG_DISPATCH)
#define FG_WIDENS (FG_DISPATCH + 0 != 0)
#elif FG_BUILT_FOR_AVX2 || (defined(_WIN32) && !defined(__clang__)) || !FG_OPTIMIZED
#define FG_WIDENS 0
#else
#define FG_WIDENS 1
#endif

#define FG_TOKENS_TEXT(a) #a
#define FG_TEXT(a) FG_TOKENS_TEXT(a)
#define FG_EXPANDED_PRAGMA(a) _Pragma(FG_TEXT(a))
#define FG_JOIN_TOKENS(a, b) a##b
#define FG_JOIN(a, b) FG_JOIN_TOKENS(a, b)

// xsimd takes long to compile, and would serve neither the copies nor an unoptimised unit.
#if defined(FG_TEST_LANE_BYTES)  // Lets the tests run another processor's shapes on this one.
#define FG_LANES FG_JOIN(emulated, FG_TEST_LANE_BYTES)
#define FG_LANE_BYTES FG_TEST_LANE_BYTES
#elif FG_WIDENS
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

// FG_ISA names the inline namespace of all code that leads to lanes. Units built with different
// flags then have different symbols, and the linker cannot swap their kernels.
#if (FG_OPTIMIZED && !defined(FG_OPTIMIZES_ITSELF)) || defined(__CUDACC__)
#define FG_ISA FG_LANES
#else
#define FG_ISA FG_JOIN(FG_LANES, _debug)
#endif

// Formulas and kernels are read several times, in the namespace fg::FG_SET. The first reading is of
// the formulas on plain numbers, and backends/cpu redefines these for the others.
#define FG_SET detail
#define FG_OPERATION(Name) Name
