// fusegrad on several GPUs of one machine.
#pragma once

#if defined(FG_SYSTEM_HEADER) && FG_SYSTEM_HEADER && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include "fusegrad/host/hide_macros.inc"

#include "fusegrad/cuda.hpp"
#include "fusegrad/distributed/replicated_optimizer.hpp"

#include "fusegrad/host/restore_macros.inc"
