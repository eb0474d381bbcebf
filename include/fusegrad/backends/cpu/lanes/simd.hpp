// All that a kernel computes with: lanes, the operations on them, and their special cases.
#if defined(FG_LANES_SIMD_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_SIMD_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_SIMD_HPP
#endif

#include "fusegrad/backends/cpu/lanes/avx512.hpp"
#include "fusegrad/backends/cpu/lanes/formulas.hpp"
#include "fusegrad/backends/cpu/lanes/power.hpp"

#endif
