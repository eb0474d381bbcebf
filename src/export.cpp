// The export to C, for fusegrad::compiled.
#define FG_SRC_EXPORT
#include "fusegrad/export.hpp"
