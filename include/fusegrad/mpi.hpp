// fusegrad on the ranks of an MPI job.
#pragma once

#if !defined(FG_MPI)
#define FG_MPI
#endif
#define FG_WITH_ALL
#include "fusegrad/parts.inc"
