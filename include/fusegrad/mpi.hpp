// fusegrad on the ranks of an MPI job.
#pragma once

#if defined(FG_SYSTEM_HEADER) && FG_SYSTEM_HEADER && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include "fusegrad/base/host/hide_macros.inc"
#include "fusegrad/fusegrad.hpp"

#include "fusegrad/backends/distributed/mpi_calls.hpp"
#include "fusegrad/backends/distributed/mpi_files.hpp"

#if defined(__CUDACC__) || defined(FG_CUDA_SHIM)
#include "fusegrad/backends/distributed/mpi_cuda.hpp"
#endif

#include "fusegrad/base/host/restore_macros.inc"
