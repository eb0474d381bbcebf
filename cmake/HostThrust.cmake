# The target host_thrust, for programs on the shim: the toolkit's Thrust, whose device is the host.
include_guard(GLOBAL)

find_program(FUSEGRAD_NVCC nvcc PATHS /usr/local/cuda/bin)
if(FUSEGRAD_NVCC)
  file(REAL_PATH ${FUSEGRAD_NVCC} toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
endif()
find_path(FUSEGRAD_THRUST_DIR thrust/version.h PATHS ${toolkit}/../include/cccl NO_DEFAULT_PATH)

if(FUSEGRAD_THRUST_DIR)
  add_library(host_thrust INTERFACE)
  target_include_directories(host_thrust SYSTEM INTERFACE ${FUSEGRAD_THRUST_DIR} ${FUSEGRAD_THRUST_DIR}/..)
  target_compile_definitions(host_thrust INTERFACE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
endif()
