# Where the calls of the groups that tests/support/backend.hpp serves are run.
set(FUSEGRAD_BACKEND cpu CACHE STRING "cpu, shim (the GPU's kernels on the host) or cuda")

# These run on every back end; `cuda`, `gpus`, `order`, `phases`, `replay` and `thrust` on the last two; `driver` on the shim.
set(portable_groups arguments batches bfloat16 derivatives edges layers linear losses matrices modules mppi nested noise
    odeint odeint_scipy optimizers outputs physics ported random_graphs scan shared_work slopes solvers transformer units)

include(${PROJECT_SOURCE_DIR}/cmake/HostThrust.cmake)

add_library(shim INTERFACE)
target_compile_options(shim INTERFACE "SHELL:-include ${CMAKE_CURRENT_LIST_DIR}/support/cuda_shim.hpp")

# Sets `backend` for a group, or leaves it empty if the group has no place in this build.
function(backend_of group)
  set(backend ${FUSEGRAD_BACKEND})
  if(group MATCHES "^(cuda|driver|gpus|order|phases|replay|thrust)$")
    string(REPLACE cpu shim backend ${backend})
  elseif(NOT backend STREQUAL cpu AND NOT group IN_LIST portable_groups)
    set(backend "")
  endif()
  if(group STREQUAL thrust AND backend STREQUAL shim AND NOT TARGET host_thrust)
    set(backend "")
  endif()
  if(backend STREQUAL cuda AND (group STREQUAL driver OR (group STREQUAL gpus AND NOT TARGET fusegrad::nccl)))
    set(backend "")
  endif()
  set(backend "${backend}" PARENT_SCOPE)
endfunction()

function(run_on backend group)
  set(target ${group}_test)
  if(NOT backend STREQUAL cpu)
    target_compile_definitions(${target} PRIVATE TEST_ON_GPU)
  endif()
  if(backend STREQUAL shim)
    target_link_libraries(${target} PRIVATE shim)
    set_tests_properties(${group} PROPERTIES TIMEOUT 900)  # A barrier that some thread misses hangs.
    if(group STREQUAL thrust)
      target_link_libraries(${target} PRIVATE host_thrust)
      set(example ${PROJECT_SOURCE_DIR}/examples/device_vector.cu)
      set_source_files_properties(${example} PROPERTIES LANGUAGE CXX)
      add_executable(device_vector_gpu ${example})
      target_link_libraries(device_vector_gpu PRIVATE fusegrad::fusegrad shim host_thrust)
      add_test(NAME example.device_vector
               COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples.sh device_vector ${CMAKE_CURRENT_BINARY_DIR})
    endif()
  elseif(backend STREQUAL cuda)
    set_source_files_properties(${target}.cpp PROPERTIES LANGUAGE CUDA)
    # nvcc calls a template's constant unused if one instantiation does not read it.
    target_compile_options(${target} PRIVATE -diag-suppress=177)
    if(group STREQUAL gpus)
      target_link_libraries(${target} PRIVATE fusegrad::nccl)
    endif()
    set_tests_properties(${group} PROPERTIES SKIP_RETURN_CODE 77)
    add_test(NAME ${group}.kernels
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile/kernels_exist.sh $<TARGET_FILE:${target}>)
  endif()
endfunction()

if(FUSEGRAD_BACKEND STREQUAL cuda)
  set_source_files_properties(support/main.cpp PROPERTIES LANGUAGE CUDA)
  target_link_libraries(test_main PUBLIC fusegrad::cuda)
  add_test(NAME gpu_code COMMAND ${CMAKE_CURRENT_LIST_DIR}/compile/gpu_code.sh ${CMAKE_CUDA_COMPILER})
  add_test(NAME nvcc_memory
           COMMAND bash -c [[ulimit -v 2500000 && "$@"]] nvcc ${CMAKE_CUDA_COMPILER} -std=c++20 -arch=sm_90 -DFG_TILES_ONLY
                   -I${PROJECT_SOURCE_DIR}/include -ptx ${CMAKE_CURRENT_LIST_DIR}/compile/nvcc_memory.cu)
elseif(NOT FUSEGRAD_BACKEND MATCHES "^(cpu|shim)$")
  message(FATAL_ERROR "FUSEGRAD_BACKEND is cpu, shim or cuda, but got ${FUSEGRAD_BACKEND}")
endif()
