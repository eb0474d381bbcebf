// fusegrad on several GPUs of one machine.
#pragma once

#if defined(FG_SYSTEM_HEADER) && FG_SYSTEM_HEADER && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include "fusegrad/base/host/hide_macros.inc"

#include "fusegrad/backends/distributed/replicated_optimizer.hpp"
#include "fusegrad/cuda.hpp"

#include "fusegrad/base/host/restore_macros.inc"
