// What each public header brings. It defines its macro and includes this, which is read again each
// time, so the headers combine in any order.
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

#if defined(FG_WITH_ALL)
#define FG_WITH_THREADS
#define FG_WITH_ARRAYS
#define FG_WITH_SOLVE
#define FG_WITH_IO
#define FG_WITH_INSPECT
#define FG_WITH_EXPORT
#endif

#include "fusegrad/base/host/hide_macros.inc"

// An element of a plain Vec is a float. Without this, an unqualified abs of it is C's, for int.
#include <stdlib.h>  // NOLINT(modernize-deprecated-headers)

// A program may rely on fusegrad.hpp for these, whichever of them the parts need.
#if defined(FG_WITH_ALL)
#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <condition_variable>
#include <exception>
#include <filesystem>
#include <functional>
#include <iterator>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <system_error>
#include <thread>
#endif

#include "fusegrad/base/host/optimise.inc"

// The core.
#include "fusegrad/base/table.hpp"
#include "fusegrad/base/views.hpp"
#include "fusegrad/language/calls/batches.hpp"
#include "fusegrad/language/calls/derivatives.hpp"
#include "fusegrad/language/calls/init.hpp"
#include "fusegrad/language/calls/model_jacobian.hpp"
#include "fusegrad/language/calls/packed.hpp"
#include "fusegrad/language/calls/train_step.hpp"
#include "fusegrad/language/functions/cmath.hpp"
#include "fusegrad/language/functions/custom.hpp"
#include "fusegrad/language/functions/custom_vjp.hpp"
#include "fusegrad/language/functions/elementwise.hpp"
#include "fusegrad/language/functions/find_root.hpp"
#include "fusegrad/language/functions/integrators.hpp"
#include "fusegrad/language/functions/interp.hpp"
#include "fusegrad/language/functions/lift.hpp"
#include "fusegrad/language/functions/linalg.hpp"
#include "fusegrad/language/functions/matrices.hpp"
#include "fusegrad/language/functions/matrix_exp.hpp"
#include "fusegrad/language/functions/noise.hpp"
#include "fusegrad/language/functions/odeint.hpp"
#include "fusegrad/language/functions/reductions.hpp"
#include "fusegrad/language/functions/scan.hpp"
#include "fusegrad/language/functions/while_loop.hpp"
#include "fusegrad/language/functions/writing.hpp"
#include "fusegrad/toolboxes/nn/conv.hpp"
#include "fusegrad/toolboxes/nn/distributions.hpp"
#include "fusegrad/toolboxes/nn/embedding.hpp"
#include "fusegrad/toolboxes/nn/linear.hpp"
#include "fusegrad/toolboxes/nn/losses.hpp"
#include "fusegrad/toolboxes/nn/recurrent.hpp"
#include "fusegrad/toolboxes/nn/transformer.hpp"
#include "fusegrad/toolboxes/optim/adam.hpp"
#include "fusegrad/toolboxes/optim/gradients.hpp"
#include "fusegrad/toolboxes/optim/rmsprop.hpp"
#include "fusegrad/toolboxes/optim/schedules.hpp"
#include "fusegrad/toolboxes/optim/sgd.hpp"

#if defined(FG_WITH_THREADS)
#include "fusegrad/backends/cpu/runtime/threads.hpp"
#endif

#if defined(FG_WITH_ARRAYS) || defined(FG_WITH_INSPECT)  // which explains them too
#include "fusegrad/language/arrays/calls.hpp"
#endif

#if defined(FG_WITH_SOLVE)
#include "fusegrad/toolboxes/solve/least_squares.hpp"
#include "fusegrad/toolboxes/solve/minimize.hpp"
#endif

#if defined(FG_WITH_IO)
#include "fusegrad/toolboxes/io/checkpoint/checkpoint.hpp"
#include "fusegrad/toolboxes/io/table/load_table.hpp"
#include "fusegrad/toolboxes/io/table/save_table.hpp"
#endif

#if defined(FG_WITH_INSPECT)
#include "fusegrad/toolboxes/inspect/check_gradient.hpp"
#include "fusegrad/toolboxes/inspect/explain.hpp"
#include "fusegrad/toolboxes/inspect/health.hpp"
#include "fusegrad/toolboxes/inspect/summary.hpp"
#endif

#if defined(FG_WITH_EXPORT)
#include "fusegrad/backends/c/export_c.hpp"
#include "fusegrad/backends/c/export_casadi.hpp"
#include "fusegrad/backends/onnx/export_onnx.hpp"
#endif

#if defined(FG_WITH_ALL)
#if defined(__CUDACC__) || defined(FG_CUDA_SHIM)
#include "fusegrad/backends/cuda/back_end.hpp"
#include "fusegrad/backends/cuda/whole_models.hpp"
#endif

#if defined(__CUDACC__) || (defined(FG_CUDA_SHIM) && defined(THRUST_DEVICE_SYSTEM))
#include "fusegrad/backends/cuda/arrays.hpp"
#endif

#if defined(FG_CONTROL)
#include "fusegrad/toolboxes/control/dlqr.hpp"
#include "fusegrad/toolboxes/control/ekf.hpp"
#include "fusegrad/toolboxes/control/ilqr.hpp"
#include "fusegrad/toolboxes/control/mppi.hpp"
#endif

#if defined(FG_RL)
#include "fusegrad/toolboxes/rl/ppo.hpp"
#include "fusegrad/toolboxes/rl/sac.hpp"
#include "fusegrad/toolboxes/rl/shac.hpp"
#endif
#endif

#include "fusegrad/base/host/stop_optimising.inc"

#if defined(FG_WITH_ALL)
#if defined(FG_EIGEN)
#include "fusegrad/language/interop/eigen_external.hpp"
#endif

#if defined(FG_MPI) || defined(FG_NCCL)
#include "fusegrad/backends/distributed/draws.hpp"
#endif

#if defined(FG_MPI)
#include "fusegrad/backends/distributed/mpi_calls.hpp"
#include "fusegrad/backends/distributed/mpi_files.hpp"
#endif

#if defined(FG_MPI) && (defined(__CUDACC__) || defined(FG_CUDA_SHIM))
#include "fusegrad/backends/distributed/mpi_cuda.hpp"
#endif

#if defined(FG_NCCL)
#include "fusegrad/backends/distributed/replicated_optimizer.hpp"
#endif
#endif

#include "fusegrad/base/host/restore_macros.inc"

#endif
