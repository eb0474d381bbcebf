// fusegrad's core, with least squares and L-BFGS.
#pragma once

#define FG_WITH_SOLVE
#include "fusegrad/parts.inc"
