# The group `mpi`. Each program runs as a job of its own on each number of ranks.
set(here ${CMAKE_CURRENT_LIST_DIR})

function(add_mpi_program name)
  add_executable(mpi_${name} ${here}/${name}.cpp)
  target_link_libraries(mpi_${name} PRIVATE fusegrad::mpi)
  foreach(ranks IN LISTS ARGN)
    target_link_libraries(mpi_${name} PRIVATE test_main)
    add_test(NAME mpi.${name}.${ranks}
             COMMAND ${PROJECT_SOURCE_DIR}/scripts/ranks ${ranks} $<TARGET_FILE:mpi_${name}> --minimal)
    set_tests_properties(mpi.${name}.${ranks} PROPERTIES TIMEOUT 300 PROCESSORS ${ranks} SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

if(FUSEGRAD_BACKEND STREQUAL cuda)
  add_mpi_program(on_gpus 2)
  set_source_files_properties(${here}/on_gpus.cpp PROPERTIES LANGUAGE CUDA)
  add_dependencies(gpu_programs mpi_on_gpus)
  return()
endif()

add_mpi_program(on_gpus 1 3)
target_link_libraries(mpi_on_gpus PRIVATE shim)
add_mpi_program(calls 1 2 3 4)
target_sources(mpi_calls PRIVATE support/allocations.cpp)
add_mpi_program(resume)
add_test(NAME mpi.resume COMMAND ${here}/resume.sh $<TARGET_FILE:mpi_resume>)
set_tests_properties(mpi.resume PROPERTIES TIMEOUT 300 PROCESSORS 4)
