// fusegrad's core, with checkpoints and tables in files.
#pragma once

#define FG_WITH_IO
#include "fusegrad/parts.inc"
