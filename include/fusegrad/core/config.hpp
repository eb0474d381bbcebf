// Compiler attributes, and the name of the instruction set that this unit is built for.
#pragma once

#if defined(__OPTIMIZE__)
#define FG_INLINE [[gnu::always_inline]] inline
#define FG_INLINE_LAMBDA __attribute__((always_inline))
#else  // Unoptimised code never shares stack slots, so forced inlining would overflow small stacks.
#define FG_INLINE inline
#define FG_INLINE_LAMBDA
#endif

// Marks code that GPU kernels call too.
#if defined(__CUDACC__)
#define FG_HOST_DEVICE __host__ __device__
#else
#define FG_HOST_DEVICE
#endif
#define FG_FORMULA FG_INLINE FG_HOST_DEVICE

// An operation is one type in every unit. The tag gives its formulas a symbol for each FG_ISA.
#define FG_VALUE [[gnu::abi_tag(FG_TEXT(FG_ISA))]] FG_FORMULA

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

#if defined(__AVX512F__) && defined(__AVX512DQ__)
#define FG_ISA_BASE avx512
#define FG_REGISTER_BYTES 64
#elif defined(__AVX2__) && defined(__FMA__)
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

#define FG_TOKENS_TEXT(a) #a
#define FG_TEXT(a) FG_TOKENS_TEXT(a)
#define FG_JOIN_TOKENS(a, b) a##b
#define FG_JOIN(a, b) FG_JOIN_TOKENS(a, b)

// FG_ISA names the inline namespace of all code that touches lanes. Units built with different
// flags then have different symbols, and the linker cannot swap their kernels.
#if defined(FG_TEST_LANE_BYTES)  // Lets the tests run another processor's shapes on this one.
#define FG_ISA FG_JOIN(emulated, FG_TEST_LANE_BYTES)
#define FG_LANE_BYTES FG_TEST_LANE_BYTES
#elif !defined(FG_NO_XSIMD) && !defined(__CUDACC__) && !defined(FG_GENERIC_TARGET) && \
    __has_include(<xsimd/xsimd.hpp>)
#define FG_USES_XSIMD
#define FG_ISA FG_ISA_BASE
#define FG_LANE_BYTES FG_REGISTER_BYTES
#else
#define FG_ISA FG_JOIN(FG_ISA_BASE, _portable)
#define FG_LANE_BYTES FG_REGISTER_BYTES
#endif

namespace fg::detail::inline FG_ISA {

// A default template argument for members of data types, which stand outside the inline namespace.
struct ThisIsa {};

}  // namespace fg::detail::inline FG_ISA
