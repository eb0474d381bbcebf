// fusegrad's core, with plans, gradient checks and reports on parameters.
#pragma once

#define FG_WITH_INSPECT
#include "fusegrad/parts.inc"
