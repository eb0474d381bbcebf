// Compiles the lanes, the operations' formulas and the kernels once more, from their own headers.
// FG_COPY names the instruction set and the namespace, FG_COPY_BYTES gives its registers' size, and
// FG_COPY_TARGET its features. The headers that are not listed here are read only once.
#undef FG_DISPATCH_KERNEL_SET_HPP
#undef FG_KERNELS_BLOCKS_HPP
#undef FG_KERNELS_COLLECT_HPP
#undef FG_KERNELS_ELIMINATION_HPP
#undef FG_KERNELS_EXTERNAL_HPP
#undef FG_KERNELS_FUSED_HPP
#undef FG_KERNELS_GEMM_HPP
#undef FG_KERNELS_HEADS_HPP
#undef FG_KERNELS_INDEXED_HPP
#undef FG_KERNELS_KERNEL_HPP
#undef FG_KERNELS_LINEAR_HPP
#undef FG_KERNELS_MATVEC_HPP
#undef FG_KERNELS_NOISE_HPP
#undef FG_KERNELS_OUTER_HPP
#undef FG_KERNELS_PACKED_HPP
#undef FG_KERNELS_PACK_HPP
#undef FG_KERNELS_PLAIN_HPP
#undef FG_KERNELS_REARRANGE_HPP
#undef FG_KERNELS_REDUCE_HPP
#undef FG_KERNELS_GRAM_HPP
#undef FG_KERNELS_TRAJECTORY_HPP
#undef FG_KERNELS_TRANSFER_HPP
#undef FG_OPS_ACTIVATIONS_HPP
#undef FG_OPS_ARITHMETIC_HPP
#undef FG_OPS_CHECKS_HPP
#undef FG_OPS_ELEMENTARY_HPP
#undef FG_OPS_KEYS_HPP
#undef FG_OPS_LOGIC_HPP
#undef FG_OPS_OPERATION_HPP
#undef FG_OPS_PIECEWISE_HPP
#undef FG_OPS_ROUNDING_HPP
#undef FG_OPS_TRIGONOMETRIC_HPP
#undef FG_RUNTIME_INLINED_HPP
#undef FG_RUNTIME_LOWERED_HPP
#undef FG_RUNTIME_LOWER_HPP
#undef FG_RUNTIME_STREAM_HPP
#undef FG_SIMD_AMX_HPP
#undef FG_SIMD_AVX512_HPP
#undef FG_SIMD_BFLOAT16_HPP
#undef FG_SIMD_ERROR_FUNCTION_HPP
#undef FG_SIMD_EXPONENTIAL_HPP
#undef FG_SIMD_FINITE_HPP
#undef FG_SIMD_HYPERBOLIC_HPP
#undef FG_SIMD_INSTRUCTIONS_HPP
#undef FG_SIMD_INVERSE_TRIGONOMETRIC_HPP
#undef FG_SIMD_LANES_HPP
#undef FG_SIMD_LOGARITHM_HPP
#undef FG_SIMD_PORTABLE_BACKEND_HPP
#undef FG_SIMD_RAW_HPP
#undef FG_SIMD_ROUNDING_HPP
#undef FG_SIMD_SCALAR_HPP
#undef FG_SIMD_TRANSPOSE_HPP
#undef FG_SIMD_TRIGONOMETRIC_HPP

#pragma push_macro("FG_SET")
#pragma push_macro("FG_OPS")
#pragma push_macro("FG_OPERATION")
#pragma push_macro("FG_TARGET")
#pragma push_macro("FG_REGISTER_BYTES")
#pragma push_macro("FG_LANE_BYTES")
#pragma push_macro("FG_HAS_FMA")
#pragma push_macro("FG_HAS_AVX512VL")
#undef FG_SET
#undef FG_OPS
#undef FG_OPERATION
#undef FG_TARGET
#undef FG_REGISTER_BYTES
#undef FG_LANE_BYTES
#undef FG_HAS_FMA
#undef FG_HAS_AVX512VL

#define FG_SET inline FG_ISA::FG_COPY
#define FG_OPS FG_SET::ops
// Completes `struct FG_OPERATION(Name) {`, after saying which of the graph's operations that is.
#define FG_OPERATION(Name)         \
  Name;                            \
  template <>                      \
  struct Twin<detail::ops::Name> { \
    using type = Name;             \
  };                               \
  struct Name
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
#pragma pop_macro("FG_OPS")
#pragma pop_macro("FG_OPERATION")
#pragma pop_macro("FG_TARGET")
#pragma pop_macro("FG_REGISTER_BYTES")
#pragma pop_macro("FG_LANE_BYTES")
#pragma pop_macro("FG_HAS_FMA")
#pragma pop_macro("FG_HAS_AVX512VL")
#undef FG_COPY
#undef FG_COPY_BYTES
#undef FG_COPY_TARGET
