set(FUSEGRAD_FIT_WIDTHS 21_7 CACHE STRING "INPUTS_OUTPUTS to build the fit example for")
set(FUSEGRAD_SYSID_WIDTHS 1_1 CACHE STRING "The same for the target sysid")

if(tests IN_LIST FUSEGRAD_PARTS)
  add_compile_definitions(FG_TILES_ONLY)  # They compile a fifth faster.
  if(NOT FUSEGRAD_CUDA)
    set(FUSEGRAD_FETCH_EIGEN ON)  # Otherwise only the demo that needs Eigen sets this.
  endif()
endif()

function(add_example target source)
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE fusegrad::fusegrad)
  target_compile_definitions(${target} PRIVATE "DEMO_OUTPUT_DIR=\"${FUSEGRAD_OUTPUT_DIR}\"" ${ARGN})
endfunction()

foreach(name pendulum planner pinn mpc shooting ensemble autoencoder gan)
  add_example(${name} ${name}.cpp)
  if(tests IN_LIST FUSEGRAD_PARTS AND NOT FUSEGRAD_CUDA)  # A demo builds only its own.
    share_headers(${name} examples ${PROJECT_SOURCE_DIR}/include/fusegrad/fusegrad.hpp)
  endif()
endforeach()
foreach(name hover cartpole obstacles sac)
  add_example(${name} ${name}.cpp)
endforeach()
add_example(deploy deploy.cpp "DEMO_DATA_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}/data\"")
add_example(fit_widths fit_widths.cpp)

fusegrad_provide(eigen FETCH "${FUSEGRAD_FETCH_EIGEN}")
if(TARGET fusegrad_eigen)
  add_example(quadrotor quadrotor.cpp)
  target_link_libraries(quadrotor PRIVATE fusegrad_eigen)
endif()

# It is the site-packages of a Python that has mujoco and gymnasium.
if(FUSEGRAD_MUJOCO_PACKAGES)
  file(GLOB library ${FUSEGRAD_MUJOCO_PACKAGES}/mujoco/libmujoco.*)
  add_example(mujoco mujoco/main.cpp "DEMO_ASSETS_DIR=\"${FUSEGRAD_MUJOCO_PACKAGES}/gymnasium/envs/mujoco/assets\"")
  target_include_directories(mujoco SYSTEM PRIVATE ${FUSEGRAD_MUJOCO_PACKAGES}/mujoco/include)
  target_link_libraries(mujoco PRIVATE ${library})
endif()

if(TARGET fusegrad::mpi)
  add_example(planner_mpi planner.cpp DEMO_MPI)
  target_link_libraries(planner_mpi PRIVATE fusegrad::mpi)
endif()

string(REPLACE "_" ";" widths ${FUSEGRAD_SYSID_WIDTHS})
list(POP_FRONT widths inputs outputs)
add_example(sysid sysid.cpp SYSID_INPUTS=${inputs} SYSID_OUTPUTS=${outputs})

string(REPLACE "_" ";" widths ${FUSEGRAD_FIT_WIDTHS})
list(POP_FRONT widths inputs outputs)
add_example(fit_${FUSEGRAD_FIT_WIDTHS} fit.cpp FIT_INPUTS=${inputs} FIT_OUTPUTS=${outputs})

# The same sources, as CUDA. Each is included, because a source has one language in a folder.
function(add_gpu_example name source)
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/${source}\"\n")
  add_example(${name}_gpu ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu ${ARGN})
  target_link_libraries(${name}_gpu PRIVATE fusegrad::cuda)
endfunction()

if(FUSEGRAD_CUDA)
  add_gpu_example(planner planner.cpp)
  add_gpu_example(device_vector device_vector.cu)
  add_gpu_example(fit_${FUSEGRAD_FIT_WIDTHS} fit.cpp FIT_INPUTS=${inputs} FIT_OUTPUTS=${outputs})
  if(TARGET fusegrad::nccl)
    add_gpu_example(autoencoder autoencoder.cpp DEMO_NCCL)
    target_link_libraries(autoencoder_gpu PRIVATE fusegrad::nccl)
  endif()
  if(tests IN_LIST FUSEGRAD_PARTS)
    add_test(NAME example.gpu COMMAND ${PROJECT_SOURCE_DIR}/tests/examples.sh on_gpu ${CMAKE_CURRENT_BINARY_DIR})
    set_tests_properties(example.gpu PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endif()
