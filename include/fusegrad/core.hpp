// fusegrad's core: values, functions, calls, layers and the first-order optimizers.
#pragma once

#include "fusegrad/parts.inc"
