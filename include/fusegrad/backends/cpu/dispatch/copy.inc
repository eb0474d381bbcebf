// Compiles the lanes, the operations' formulas and the kernels once more, from their own headers.
// FG_COPY names the instruction set and the namespace, FG_COPY_BYTES gives its registers' size, and
// FG_COPY_TARGET its features. Headers with `#pragma once` are not read again.

// This opens the other headers' guards.
#if defined(FG_KERNELS_TOGGLE)
#undef FG_KERNELS_TOGGLE
#else
#define FG_KERNELS_TOGGLE
#endif

#pragma push_macro("FG_SET")
#pragma push_macro("FG_TARGET")
#pragma push_macro("FG_REGISTER_BYTES")
#pragma push_macro("FG_LANE_BYTES")
#pragma push_macro("FG_HAS_FMA")
#pragma push_macro("FG_HAS_AVX512VL")
#undef FG_SET
#undef FG_TARGET
#undef FG_REGISTER_BYTES
#undef FG_LANE_BYTES
#undef FG_HAS_FMA
#undef FG_HAS_AVX512VL

#define FG_SET detail::FG_ISA::FG_COPY
#define FG_TARGET __attribute__((target(FG_COPY_TARGET)))
#define FG_REGISTER_BYTES FG_COPY_BYTES
#define FG_LANE_BYTES FG_COPY_BYTES
#define FG_HAS_FMA 1
#define FG_HAS_AVX512VL (FG_COPY_BYTES == 64)

#if defined(__clang__)
FG_EXPANDED_PRAGMA(clang attribute push(FG_TARGET, apply_to = function))
#else
#pragma GCC push_options
FG_EXPANDED_PRAGMA(GCC target(FG_COPY_TARGET))
#endif

#include "fusegrad/backends/cpu/dispatch/kernel_set.hpp"

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

#pragma pop_macro("FG_SET")
#pragma pop_macro("FG_TARGET")
#pragma pop_macro("FG_REGISTER_BYTES")
#pragma pop_macro("FG_LANE_BYTES")
#pragma pop_macro("FG_HAS_FMA")
#pragma pop_macro("FG_HAS_AVX512VL")
#undef FG_COPY
#undef FG_COPY_BYTES
#undef FG_COPY_TARGET
