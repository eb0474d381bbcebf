cmake_minimum_required(VERSION 3.21)
# No VERSION here, as it would become that of a host project which has none.
project(fusegrad DESCRIPTION "Autodiff and small neural networks on fused SIMD kernels" LANGUAGES CXX)
include(cmake/Version.cmake)

option(FUSEGRAD_DEVELOP "Add the programs that FUSEGRAD_PARTS names" ${PROJECT_IS_TOP_LEVEL})
option(FUSEGRAD_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(FUSEGRAD_XSIMD "Use xsimd's lanes where it is available" ON)
option(FUSEGRAD_CUDA "Add the target fusegrad::cuda, which needs nvcc 13, and fusegrad::nccl if NCCL is found" OFF)
option(FUSEGRAD_MPI "Add the target fusegrad::mpi" OFF)
if(FUSEGRAD_DEVELOP)
  set(FUSEGRAD_PARTS "" CACHE STRING "Which of tests, examples and benchmarks to add")
endif()

find_package(Threads REQUIRED)

add_library(fusegrad INTERFACE)
add_library(fusegrad::fusegrad ALIAS fusegrad)
target_include_directories(fusegrad INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(fusegrad INTERFACE cxx_std_20)
target_link_libraries(fusegrad INTERFACE Threads::Threads)

include(cmake/Components.cmake)
if(FUSEGRAD_CUDA)
  enable_language(CUDA)
  fusegrad_add_cuda(GLOBAL)
  if(NOT TARGET fusegrad::cuda)
    message(FATAL_ERROR "FUSEGRAD_CUDA needs ${fusegrad_cuda_needs}")
  endif()
  fusegrad_add_nccl(GLOBAL)
endif()
if(FUSEGRAD_MPI)
  find_package(MPI REQUIRED COMPONENTS CXX)
  fusegrad_add_mpi(GLOBAL)
endif()

if(FUSEGRAD_DEVELOP AND FUSEGRAD_PARTS)
  include(cmake/Develop.cmake)
else()
  # A host's warning flags do not apply to these headers, and nothing is fetched.
  set_property(TARGET fusegrad PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES
               $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  fusegrad_find_xsimd()
  fusegrad_use_xsimd(fusegrad)
endif()
fusegrad_add_compiled("${PROJECT_SOURCE_DIR}/src" GLOBAL)
set_target_properties(fusegrad_compiled PROPERTIES FUSEGRAD_PLAIN ON)  # for Develop.cmake

if(FUSEGRAD_INSTALL)
  include(cmake/Install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Archives.cmake)
  endif()
endif()
