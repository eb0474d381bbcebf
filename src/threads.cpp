// The threads' part of fusegrad::compiled.
#define FG_SRC_THREADS
#include "fusegrad/threads.hpp"
