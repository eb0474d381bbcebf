// fusegrad's core, with the export of models as C, as ONNX and for CasADi.
#pragma once

#define FG_WITH_EXPORT
#include "fusegrad/parts.inc"
