// fusegrad with controllers and a filter.
#pragma once

#if defined(FG_SYSTEM_HEADER) && FG_SYSTEM_HEADER && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include "fusegrad/fusegrad.hpp"
#include "fusegrad/host/hide_macros.inc"
#include "fusegrad/host/optimise.inc"

#include "fusegrad/control/dlqr.hpp"
#include "fusegrad/control/ekf.hpp"
#include "fusegrad/control/ilqr.hpp"
#include "fusegrad/control/mppi.hpp"

#include "fusegrad/host/restore_macros.inc"
#include "fusegrad/host/stop_optimising.inc"
