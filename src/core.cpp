// The core's part of fusegrad::compiled.
#define FG_SRC_CORE
#include "fusegrad/core.hpp"
