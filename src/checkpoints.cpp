// Checkpoints, for fusegrad::compiled.
#define FG_SRC_CHECKPOINTS
#include "fusegrad/toolboxes/io/checkpoint/file.hpp"
