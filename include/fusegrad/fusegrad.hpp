// fusegrad: automatic differentiation and small neural networks on fused SIMD kernels.
#pragma once

// The single header is made from this one, and has only these macros to choose its parts.
#if !defined(FG_CORE) || defined(FG_CONTROL) || defined(FG_RL) || defined(FG_EIGEN) || \
    defined(FG_MPI) || defined(FG_NCCL)
#define FG_WITH_ALL
#endif
#include "fusegrad/parts.inc"
