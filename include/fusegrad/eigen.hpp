// fusegrad with values and functions that are written on Eigen.
#pragma once

#if !defined(FG_EIGEN)
#define FG_EIGEN
#endif
#define FG_WITH_ALL
#include "fusegrad/parts.inc"
