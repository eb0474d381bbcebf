// fusegrad's core, with a pool of threads.
#pragma once

#define FG_WITH_THREADS
#include "fusegrad/parts.inc"
