// fusegrad with values and functions that are written on Eigen.
#pragma once

#if defined(FG_SYSTEM_HEADER) && FG_SYSTEM_HEADER && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include "fusegrad/base/host/hide_macros.inc"

#include "fusegrad/fusegrad.hpp"
#include "fusegrad/language/interop/eigen_external.hpp"

#include "fusegrad/base/host/restore_macros.inc"
