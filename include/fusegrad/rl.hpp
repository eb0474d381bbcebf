// fusegrad with reinforcement learning.
#pragma once

#if !defined(FG_RL)
#define FG_RL
#endif
#define FG_WITH_ALL
#include "fusegrad/parts.inc"
