// Plans and reports as text, for fusegrad::compiled.
#define FG_SRC_INSPECT
#include "fusegrad/inspect.hpp"
