// fusegrad on several GPUs of one machine.
#pragma once

#include "fusegrad/cuda.hpp"

#if !defined(FG_NCCL)
#define FG_NCCL
#endif
#include "fusegrad/parts.inc"
