// fusegrad on the ranks of an MPI job.
#pragma once

#include "fusegrad/distributed/mpi_calls.hpp"
#include "fusegrad/distributed/mpi_files.hpp"
#include "fusegrad/fusegrad.hpp"

#if defined(__CUDACC__) || defined(FG_CUDA_SHIM)
#include "fusegrad/distributed/mpi_cuda.hpp"
#endif
