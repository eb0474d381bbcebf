# A consumer's project, which tests/packages/check copies out of the checkout.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)
enable_testing()

function(read_host_state result)
  get_directory_property(options COMPILE_OPTIONS)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  set(${result} "${options}|${definitions}|${CMAKE_CXX_FLAGS}|${CMAKE_CXX_STANDARD}|${CMAKE_BUILD_TYPE}|\
${CMAKE_PROJECT_VERSION}|${CMAKE_MODULE_PATH}" PARENT_SCOPE)
endfunction()
read_host_state(before)

if(TRY_REFUSALS)
  find_package(fusegrad 2 QUIET)
  if(fusegrad_FOUND)
    message(FATAL_ERROR "Another major version was accepted")
  endif()
  find_package(fusegrad 1.0 QUIET COMPONENTS cuda)
  if(fusegrad_FOUND)
    message(FATAL_ERROR "The component cuda was found without the CUDA language")
  endif()
endif()

if(ROUTE STREQUAL "find_package")
  find_package(fusegrad 1.0 REQUIRED COMPONENTS ${COMPONENTS} OPTIONAL_COMPONENTS nccl)
elseif(ROUTE STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(fusegrad GIT_REPOSITORY "${FROM}" GIT_TAG release)
  FetchContent_MakeAvailable(fusegrad)
elseif(ROUTE STREQUAL "add_subdirectory")
  add_subdirectory("${FROM}" fusegrad)
endif()

read_host_state(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "fusegrad changed the host's settings from ${before} to ${after}")
endif()
file(WRITE "${PROJECT_BINARY_DIR}/version" "${fusegrad_VERSION}")

if(OWN_XSIMD)
  add_library(xsimd INTERFACE)
  target_include_directories(xsimd INTERFACE "${OWN_XSIMD}")
endif()

if(TARGET fusegrad::mpi)
  link_libraries(fusegrad::mpi)
endif()
add_executable(train train.cpp)
target_link_libraries(train PRIVATE fusegrad::fusegrad)

# It is built by name, so that `train` shows what a project without the library gets.
add_executable(linked EXCLUDE_FROM_ALL train.cpp)
target_link_libraries(linked PRIVATE fusegrad::compiled)
fusegrad_precompile(linked)
set_target_properties(linked PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# A host's own package may depend on ours, if that is installed with it.
if(FUSEGRAD_INSTALL)
  add_library(host INTERFACE)
  target_link_libraries(host INTERFACE fusegrad::fusegrad fusegrad::compiled)
  install(TARGETS host EXPORT host)
  install(EXPORT host DESTINATION share/cmake/host)
endif()
