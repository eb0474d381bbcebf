// fusegrad: automatic differentiation and small neural networks on fused SIMD kernels.
#pragma once

#include "fusegrad/version.hpp"

#if !(defined(__clang__) && __clang_major__ >= 14) && !(defined(__GNUC__) && __GNUC__ >= 12)
#error "fusegrad needs g++ 12 or clang 14, or a later version"
#elif __cplusplus < 202002L
#error "fusegrad needs C++20: compile with -std=c++20"
#else

// Keeps a host's warnings out of this library where no -isystem does: in the single header, and
// through pkg-config.
#if defined(FG_SYSTEM_HEADER) && FG_SYSTEM_HEADER && __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif

#include "fusegrad/host/hide_macros.inc"

// An element of a plain Vec is a float. Without this, an unqualified abs of it is C's, for int.
#include <stdlib.h>  // NOLINT(modernize-deprecated-headers)

#include "fusegrad/host/optimise.inc"

#include "fusegrad/arrays/calls.hpp"
#include "fusegrad/calls/derivatives.hpp"
#include "fusegrad/calls/model_jacobian.hpp"
#include "fusegrad/calls/packed.hpp"
#include "fusegrad/calls/train_step.hpp"
#include "fusegrad/codegen/export_c.hpp"
#include "fusegrad/codegen/export_casadi.hpp"
#include "fusegrad/core/batches.hpp"
#include "fusegrad/core/init.hpp"
#include "fusegrad/core/table.hpp"
#include "fusegrad/core/views.hpp"
#include "fusegrad/cpu/runtime/threads.hpp"
#include "fusegrad/cpu/runtime/working_memory.hpp"
#include "fusegrad/functions/custom.hpp"
#include "fusegrad/functions/custom_vjp.hpp"
#include "fusegrad/functions/elementwise.hpp"
#include "fusegrad/functions/find_root.hpp"
#include "fusegrad/functions/integrators.hpp"
#include "fusegrad/functions/interp.hpp"
#include "fusegrad/functions/lift.hpp"
#include "fusegrad/functions/linear.hpp"
#include "fusegrad/functions/matrices.hpp"
#include "fusegrad/functions/matrix_exp.hpp"
#include "fusegrad/functions/noise.hpp"
#include "fusegrad/functions/odeint.hpp"
#include "fusegrad/functions/reductions.hpp"
#include "fusegrad/functions/scan.hpp"
#include "fusegrad/functions/while_loop.hpp"
#include "fusegrad/functions/writing.hpp"
#include "fusegrad/inspect/check_gradient.hpp"
#include "fusegrad/inspect/explain.hpp"
#include "fusegrad/inspect/health.hpp"
#include "fusegrad/inspect/summary.hpp"
#include "fusegrad/io/checkpoint/checkpoint.hpp"
#include "fusegrad/io/table/load_table.hpp"
#include "fusegrad/io/table/save_table.hpp"
#include "fusegrad/nn/conv.hpp"
#include "fusegrad/nn/distributions.hpp"
#include "fusegrad/nn/embedding.hpp"
#include "fusegrad/nn/linear.hpp"
#include "fusegrad/nn/losses.hpp"
#include "fusegrad/nn/recurrent.hpp"
#include "fusegrad/nn/transformer.hpp"
#include "fusegrad/optim/adam.hpp"
#include "fusegrad/optim/clip.hpp"
#include "fusegrad/optim/least_squares.hpp"
#include "fusegrad/optim/minimize.hpp"
#include "fusegrad/optim/rmsprop.hpp"
#include "fusegrad/optim/schedules.hpp"
#include "fusegrad/optim/sgd.hpp"

#if defined(__CUDACC__) || defined(FG_CUDA_SHIM)
#include "fusegrad/cuda/back_end.hpp"
#include "fusegrad/cuda/gradients.hpp"
#endif

#if defined(__CUDACC__) || (defined(FG_CUDA_SHIM) && defined(THRUST_DEVICE_SYSTEM))
#include "fusegrad/cuda/arrays.hpp"
#endif

// <fusegrad/control.hpp>, eigen.hpp, mpi.hpp and nccl.hpp add these. The single header needs the
// macros.
#if defined(FG_CONTROL)
#include "fusegrad/control/dlqr.hpp"
#include "fusegrad/control/ekf.hpp"
#include "fusegrad/control/ilqr.hpp"
#include "fusegrad/control/mppi.hpp"
#endif

#include "fusegrad/host/stop_optimising.inc"

#if defined(FG_EIGEN)
#include "fusegrad/interop/eigen_external.hpp"
#endif

#if defined(FG_MPI) || defined(FG_NCCL)
#include "fusegrad/distributed/draws.hpp"
#endif

#if defined(FG_MPI)
#include "fusegrad/distributed/mpi_calls.hpp"
#include "fusegrad/distributed/mpi_files.hpp"
#endif

#if defined(FG_MPI) && (defined(__CUDACC__) || defined(FG_CUDA_SHIM))
#include "fusegrad/distributed/mpi_cuda.hpp"
#endif

#if defined(FG_NCCL)
#include "fusegrad/distributed/replicated_optimizer.hpp"
#endif

#include "fusegrad/host/restore_macros.inc"

#endif
