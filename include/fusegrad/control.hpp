// fusegrad with controllers and a filter.
#pragma once

#if !defined(FG_CONTROL)
#define FG_CONTROL
#endif
#define FG_WITH_ALL
#include "fusegrad/parts.inc"
