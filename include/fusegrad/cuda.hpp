// fusegrad with its CUDA back end.
#pragma once

#if !defined(__CUDACC__) && !defined(FG_CUDA_SHIM)
#error "<fusegrad/cuda.hpp> needs nvcc 13 or later: compile this file as CUDA"
#endif

#define FG_WITH_ALL
#include "fusegrad/parts.inc"
