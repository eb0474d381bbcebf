// The library's attributes and pragmas.
#pragma once

#include "fusegrad/base/target.hpp"

/// Marks a function or class that leads to lanes. It gives it a symbol for each instruction set, so
/// the linker cannot hand one translation unit the kernels of another.
#if defined(_MSC_VER)  // whose symbols have no tags
#define FG_PER_ISA [[clang::internal_linkage]]
#else
#define FG_PER_ISA [[gnu::abi_tag(FG_TEXT(FG_ISA))]]
#endif
#if defined(__NVCC__)  // It takes the mark of a member template for a second one.
#pragma nv_diag_suppress 2648
#endif

// Unoptimised code never shares stack slots, so forced inlining would overflow small stacks. That
// goes for a user's function too, into which a front would be inlined.
#if FG_OPTIMIZED
#define FG_ALWAYS_INLINE [[gnu::always_inline]]
#define FG_INLINE_LAMBDA __attribute__((always_inline)) FG_TARGET
#else
#define FG_ALWAYS_INLINE
#define FG_INLINE_LAMBDA FG_TARGET
#endif
#define FG_INLINE FG_ALWAYS_INLINE FG_PER_ISA FG_TARGET inline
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

#if defined(__CUDACC__) && !defined(__CUDA_ARCH__)
#define FG_UNROLL
#define FG_UNROLL_TWICE
#define FG_UNROLL_FOUR
#define FG_NO_UNROLL
#elif defined(__clang__) || defined(__CUDA_ARCH__)
#define FG_UNROLL _Pragma("unroll")
#define FG_UNROLL_TWICE _Pragma("unroll 2")
#define FG_UNROLL_FOUR _Pragma("unroll 4")
#define FG_NO_UNROLL _Pragma("nounroll")
#else
#define FG_UNROLL _Pragma("GCC unroll 32")
#define FG_UNROLL_TWICE _Pragma("GCC unroll 2")
#define FG_UNROLL_FOUR _Pragma("GCC unroll 4")
#define FG_NO_UNROLL _Pragma("GCC unroll 1")
#endif

// Formulas and kernels are read several times, in the namespace fg::FG_SET. The first reading is of
// the formulas on plain numbers, and backends/cpu redefines these for the others.
#define FG_SET detail
#define FG_OPERATION(Name) Name
