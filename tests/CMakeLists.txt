set(FUSEGRAD_TESTS "" CACHE STRING "The groups of tests to build; the usual ones if empty")
set(FUSEGRAD_TRAINING_STEPS 100 CACHE STRING "Steps in the longest training test")
option(FUSEGRAD_TEST_COMPILED "Build the groups on fusegrad::compiled" OFF)

# These would take the usual run beyond eight minutes. The name `slow` stands for them.
set(slow_groups bfloat16 control control_optima eigen export limits mpi odeint odeint_scipy rl_learning)
set(is_usual_build OFF)
if(NOT FUSEGRAD_TESTS OR "slow" IN_LIST FUSEGRAD_TESTS)
  set(is_usual_build ON)
  list(TRANSFORM FUSEGRAD_TESTS REPLACE "^slow$" "${slow_groups}")
endif()

macro(if_wanted group)
  set(wanted OFF)
  if((NOT FUSEGRAD_TESTS AND NOT "${group}" IN_LIST named_groups) OR "${group}" IN_LIST FUSEGRAD_TESTS)
    set(wanted ON)
  endif()
endmacro()

fusegrad_provide(doctest FETCH ON REQUIRED)
add_library(test_main STATIC support/main.cpp)
target_link_libraries(test_main PUBLIC fusegrad_doctest fusegrad::fusegrad)
if(FUSEGRAD_TEST_COMPILED)
  target_link_libraries(test_main INTERFACE fusegrad::compiled)
endif()
set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_compile_definitions(test_main INTERFACE TEST_TRAINING_STEPS=${FUSEGRAD_TRAINING_STEPS}
                           "TEST_REFERENCE_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}/reference\"")

include(Backend.cmake)

# These take long, and are built only when they are named, or for a GPU.
if(FUSEGRAD_BACKEND STREQUAL cpu)
  set(named_groups compile cuda driver examples gpus order phases replay thrust ${slow_groups})
endif()

# These test no kernel, and compile in half the time this way.
set(unoptimised_groups checkpoint control_edges control_limits control_units driver export gpus hosts kit limits order resume tables verifier)
# These test the graph more than its kernels. They run on the interpreter, and are optimised only when they are named.
if(is_usual_build)
  list(APPEND unoptimised_groups arguments derivatives eigen fit_units inspect least_squares linear losses matrices modules
       mppi nested noise odeint odeint_scipy optimizers outputs physics ported pytorch_edges quick random_graphs records rl shared_work slopes solvers transformer units values views xtensor)
endif()

# The kernels' groups are built as users build them: plain -O2, which chooses its instruction set when it runs.
set(kernel_groups "")
if(FUSEGRAD_FLAGS STREQUAL "-O2 -march=native" AND FUSEGRAD_BACKEND STREQUAL cpu)
  set(kernel_groups arrays batches bfloat16 dispatch edges layers math scan singly)
endif()

# In the other groups, even a batch of one is a short tile.
set(singly_groups dispatch least_squares records replay resources shared_work singly threads training ${kernel_groups})

# Each NAME_test.cpp is a group, and a program of its own.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(source IN LISTS sources)
  string(REPLACE "_test.cpp" "" group ${source})
  if_wanted(${group})
  backend_of(${group})
  if(wanted AND backend)
    add_executable(${group}_test ${source})
    target_link_libraries(${group}_test PRIVATE test_main)
    add_test(NAME ${group} COMMAND ${group}_test)
    run_on(${backend} ${group})
    set(family ${backend})
    if(group IN_LIST unoptimised_groups AND NOT backend STREQUAL cuda)
      target_compile_options(${group}_test PRIVATE -O0)
      set(family ${backend}_unoptimised)
    endif()
    if(group IN_LIST kernel_groups)
      set_target_properties(${group}_test PROPERTIES FUSEGRAD_PLAIN ON)
      set(family ${family}_plain)
    endif()
    if(group IN_LIST singly_groups)
      set(family ${family}_singly)
    else()
      target_compile_definitions(${group}_test PRIVATE FG_TILES_ONLY)
    endif()
    # The others have flags or headers of their own.
    if(backend STREQUAL FUSEGRAD_BACKEND AND NOT backend STREQUAL cuda
       AND NOT group MATCHES "^(control|dispatch|eigen|export|fast_math|gpus|quick|rl|rl_learning|thrust|xtensor)$")
      share_headers(${group}_test ${family} ${CMAKE_CURRENT_SOURCE_DIR}/support/check.hpp)
    endif()
  endif()
endforeach()

foreach(group control control_limits eigen least_squares mppi resources rl)
  if(TARGET ${group}_test AND NOT FUSEGRAD_BACKEND STREQUAL cuda)
    target_sources(${group}_test PRIVATE support/allocations.cpp)
  endif()
endforeach()

if_wanted(mpi)
if(wanted AND TARGET fusegrad::mpi)
  include(mpi/Tests.cmake)
endif()

if_wanted(docs)
if(wanted AND NOT FUSEGRAD_BACKEND STREQUAL shim)
  include(Docs.cmake)
endif()

if(NOT FUSEGRAD_BACKEND STREQUAL cpu)
  return()
endif()

if(TARGET control_test AND is_usual_build)
  target_compile_options(control_test PRIVATE -Og)  # It filters a million steps.
endif()
if(TARGET dispatch_test AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(dispatch_test PRIVATE -march=x86-64 -mno-sse3 -UFG_DISPATCH)
  target_sources(dispatch_test PRIVATE support/main.cpp)  # The other copy is for this processor.
  find_program(FUSEGRAD_QEMU qemu-x86_64)
  if(FUSEGRAD_QEMU)  # It ends a program that uses an instruction which its processor lacks.
    foreach(processor core2duo SandyBridge Haswell)
      add_test(NAME dispatch.${processor} COMMAND ${FUSEGRAD_QEMU} -cpu ${processor} $<TARGET_FILE:dispatch_test>)
    endforeach()
  endif()
endif()
if(TARGET export_test)
  target_compile_definitions(export_test PRIVATE "TEST_COMPILER=\"${CMAKE_CXX_COMPILER}\"")
endif()
if(TARGET fast_math_test)
  target_compile_options(fast_math_test PRIVATE -ffast-math
                         $<$<CXX_COMPILER_ID:Clang>:-Wno-unknown-warning-option -Wno-nan-infinity-disabled>)
endif()
if(TARGET eigen_test)
  fusegrad_provide(eigen FETCH ON REQUIRED)
  target_link_libraries(eigen_test PRIVATE fusegrad_eigen)
endif()
if(TARGET xtensor_test)
  fusegrad_provide_xtensor(REQUIRED)
  target_link_libraries(xtensor_test PRIVATE fusegrad_xtensor)
endif()

if(FUSEGRAD_TEST_COMPILED AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  include(mixed/Tests.cmake)
endif()

if_wanted(compile)
if(wanted)
  include(compile/Tests.cmake)
endif()

if_wanted(examples)
if(wanted)
  set(FUSEGRAD_FIT_WIDTHS 3_1)
  set(FUSEGRAD_SYSID_WIDTHS 2_1)
  add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples)
  foreach(name checks hover cartpole pendulum planner fit pinn mpc obstacles shooting quadrotor sac sysid ensemble autoencoder gan deploy)
    add_test(NAME example.${name}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples.sh ${name} ${CMAKE_CURRENT_BINARY_DIR}/examples)
  endforeach()
  set_tests_properties(example.planner PROPERTIES PROCESSORS 4)  # Its threads and ranks wait actively.
endif()
