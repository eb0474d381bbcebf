// fusegrad's core, with whole-array expressions.
#pragma once

#define FG_WITH_ARRAYS
#include "fusegrad/parts.inc"
