// fusegrad's core, with the export of models as C.
#pragma once

#define FG_WITH_EXPORT
#include "fusegrad/parts.inc"
