// fusegrad with controllers and a filter.
#pragma once

#if defined(FG_SYSTEM_HEADER) && FG_SYSTEM_HEADER && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include "fusegrad/base/host/hide_macros.inc"
#include "fusegrad/base/host/optimise.inc"
#include "fusegrad/fusegrad.hpp"

#include "fusegrad/toolboxes/control/dlqr.hpp"
#include "fusegrad/toolboxes/control/ekf.hpp"
#include "fusegrad/toolboxes/control/ilqr.hpp"
#include "fusegrad/toolboxes/control/mppi.hpp"

#include "fusegrad/base/host/restore_macros.inc"
#include "fusegrad/base/host/stop_optimising.inc"
