# What depends on the machine that builds a program: xsimd, the compiled library, CUDA, NCCL and MPI;
# and the functions for its build. The source tree and the installed package both use this file.

# Arguments are folders to search after CMAKE_PREFIX_PATH and before the system's.
function(fusegrad_find_xsimd)
  if(NOT TARGET xsimd AND (FUSEGRAD_XSIMD OR NOT DEFINED FUSEGRAD_XSIMD))
    find_path(FUSEGRAD_XSIMD_DIR xsimd/xsimd.hpp HINTS ${ARGN} DOC "xsimd's include folder")
  endif()
endfunction()

# BUILD_INTERFACE keeps this machine's choice out of an installed package.
function(fusegrad_use_xsimd target)
  if(DEFINED FUSEGRAD_XSIMD AND NOT FUSEGRAD_XSIMD)
    target_compile_definitions(${target} INTERFACE $<BUILD_INTERFACE:FG_NO_XSIMD>)
    return()
  endif()
  # The host may define its target later.
  target_link_libraries(${target} INTERFACE $<BUILD_INTERFACE:$<TARGET_NAME_IF_EXISTS:xsimd>>)
  if(FUSEGRAD_XSIMD_DIR)
    set(folder "$<BUILD_INTERFACE:$<$<NOT:$<TARGET_EXISTS:xsimd>>:${FUSEGRAD_XSIMD_DIR}>>")
    target_include_directories(${target} SYSTEM INTERFACE "${folder}")
  endif()
endfunction()

# Defines fusegrad::compiled from the sources in this folder. Other arguments go to add_library.
# The library is built with the host's compiler and flags, and only if something links it.
function(fusegrad_add_compiled folder)
  if(NOT TARGET fusegrad_compiled)
    # The slowest come first.
    set(sources kernels_avx512.cpp kernels_avx2.cpp kernels.cpp tables.cpp export.cpp checkpoints.cpp inspect.cpp
                core.cpp threads.cpp files.cpp)
    list(TRANSFORM sources PREPEND "${folder}/")
    add_library(fusegrad_compiled STATIC EXCLUDE_FROM_ALL ${sources})
    target_link_libraries(fusegrad_compiled PRIVATE fusegrad::fusegrad)
    target_compile_definitions(fusegrad_compiled PRIVATE FG_COMPILED FG_SRC)
    # A program's exceptions pass through it, whatever the host's other targets do without.
    target_compile_options(fusegrad_compiled PRIVATE -O2 -fexceptions
                           $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
    # Lines serve a backtrace. All of -g would take a third longer here, and slow every link.
    target_compile_options(fusegrad_compiled PRIVATE $<$<CONFIG:Debug,RelWithDebInfo>:-g1>)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
      target_compile_options(fusegrad_compiled PRIVATE -march=x86-64 -mno-sse3)  # It has copies for wider sets.
    endif()
    set_target_properties(fusegrad_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
    if(NOT FUSEGRAD_PARTS)  # A host's warnings and tools are for its own code.
      target_compile_options(fusegrad_compiled PRIVATE -w)
      set_target_properties(fusegrad_compiled PROPERTIES EXPORT_COMPILE_COMMANDS OFF CXX_CLANG_TIDY "" AUTOMOC OFF)
    endif()
  endif()
  if(NOT TARGET fusegrad::compiled)
    add_library(fusegrad::compiled INTERFACE IMPORTED ${ARGN})
    target_link_libraries(fusegrad::compiled INTERFACE fusegrad_compiled fusegrad::fusegrad)
    target_compile_definitions(fusegrad::compiled INTERFACE FG_COMPILED)
  endif()
endfunction()

# Each fusegrad_add_NAME defines fusegrad::NAME, or else says in fusegrad_NAME_needs what is missing.
# Its arguments go to add_library. The targets are imported, so a host can export its own that link them.

function(fusegrad_add_cuda)
  if(TARGET fusegrad::cuda)
    return()
  endif()
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    set(fusegrad_cuda_needs "the CUDA language, so call enable_language(CUDA) first" PARENT_SCOPE)
    return()
  endif()
  if(NOT CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA" OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    set(fusegrad_cuda_needs
        "nvcc 13 or later, but found ${CMAKE_CUDA_COMPILER_ID} ${CMAKE_CUDA_COMPILER_VERSION}" PARENT_SCOPE)
    return()
  endif()
  add_library(fusegrad::cuda INTERFACE IMPORTED ${ARGN})
  target_link_libraries(fusegrad::cuda INTERFACE fusegrad::fusegrad)
  if(cuda_std_20 IN_LIST CMAKE_CUDA_COMPILE_FEATURES)
    target_compile_features(fusegrad::cuda INTERFACE cuda_std_20)
  else()  # before CMake 3.25.2
    target_compile_options(fusegrad::cuda INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  endif()
endfunction()

function(fusegrad_add_nccl)
  if(TARGET fusegrad::nccl)
    return()
  endif()
  fusegrad_add_cuda(${ARGN})
  if(NOT TARGET fusegrad::cuda)
    set(fusegrad_nccl_needs "${fusegrad_cuda_needs}" PARENT_SCOPE)
    return()
  endif()
  find_path(FUSEGRAD_NCCL_DIR nccl.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  find_library(FUSEGRAD_NCCL_LIBRARY nccl HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  if(NOT FUSEGRAD_NCCL_DIR OR NOT FUSEGRAD_NCCL_LIBRARY)
    set(fusegrad_nccl_needs "NCCL, so install it or set FUSEGRAD_NCCL_DIR and FUSEGRAD_NCCL_LIBRARY" PARENT_SCOPE)
    return()
  endif()
  add_library(fusegrad::nccl INTERFACE IMPORTED ${ARGN})
  target_include_directories(fusegrad::nccl INTERFACE "${FUSEGRAD_NCCL_DIR}")
  target_link_libraries(fusegrad::nccl INTERFACE fusegrad::cuda "${FUSEGRAD_NCCL_LIBRARY}")
endfunction()

function(fusegrad_add_mpi)
  if(TARGET fusegrad::mpi)
    return()
  endif()
  if(NOT TARGET MPI::MPI_CXX)
    find_package(MPI QUIET COMPONENTS CXX)
  endif()
  if(NOT TARGET MPI::MPI_CXX)
    set(fusegrad_mpi_needs "MPI, which CMake did not find" PARENT_SCOPE)
    return()
  endif()
  add_library(fusegrad::mpi INTERFACE IMPORTED ${ARGN})
  target_link_libraries(fusegrad::mpi INTERFACE fusegrad::fusegrad MPI::MPI_CXX)
endfunction()

# fusegrad_optimize(SOURCE...) optimises those sources of this folder's targets in a Debug build too.
function(fusegrad_optimize)
  set(debug "$<OR:$<CONFIG:Debug>,$<CONFIG:>>")
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS "$<${debug}:-O2>")
  set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)  # It would have other flags.
endfunction()

# fusegrad_precompile(TARGET [HEADER...]) reads the library once for all of the target's C++ sources.
# It reads all of fusegrad.hpp, unless the headers choose among the library's own.
function(fusegrad_precompile target)
  set(headers ${ARGN})
  if(NOT "${headers}" MATCHES "(^|;)fusegrad/")
    list(PREPEND headers fusegrad/fusegrad.hpp)
  endif()
  foreach(header IN LISTS headers)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
endfunction()

# fusegrad_import(TARGET MODEL.onnx [NAME Policy] [EMBED] [UNTIE] [DETERMINISTIC] [DIMS AXIS=EXTENT...]
# [OUTPUTS NAME...]) runs `fusegrad import` when the target is built. The target finds NAME.hpp, and the macro
# NAME_WEIGHTS is its weights' path.
function(fusegrad_import target model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "EMBED;UNTIE;DETERMINISTIC" "NAME" "DIMS;OUTPUTS")
  find_program(FUSEGRAD_COMMAND fusegrad DOC "The command of fusegrad's Python package")
  if(NOT FUSEGRAD_COMMAND)
    message(FATAL_ERROR "fusegrad_import needs the command fusegrad: run `pip install` on fusegrad's "
                        "folder python, or set FUSEGRAD_COMMAND")
  elseif(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "fusegrad_import does not know ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT arg_NAME)
    set(arg_NAME Policy)
  endif()
  list(TRANSFORM arg_DIMS PREPEND --dim=)
  list(TRANSFORM arg_OUTPUTS PREPEND --output=)
  cmake_path(ABSOLUTE_PATH model)
  file(GLOB beside "${model}?data")  # external data, by its usual names
  set(out "${CMAKE_CURRENT_BINARY_DIR}/${target}_imported")
  add_custom_command(OUTPUT "${out}/${arg_NAME}.hpp" "${out}/${arg_NAME}.safetensors"
                     COMMAND "${FUSEGRAD_COMMAND}" import "${model}" --name ${arg_NAME} --out "${out}" ${arg_DIMS} ${arg_OUTPUTS}
                             "$<$<BOOL:${arg_EMBED}>:--embed>" "$<$<BOOL:${arg_UNTIE}>:--untie>"
                             "$<$<BOOL:${arg_DETERMINISTIC}>:--deterministic>"
                     DEPENDS "${model}" ${beside} "${FUSEGRAD_COMMAND}" VERBATIM COMMAND_EXPAND_LISTS)
  target_sources(${target} PRIVATE "${out}/${arg_NAME}.hpp")
  target_include_directories(${target} PRIVATE "${out}")
  target_compile_definitions(${target} PRIVATE "${arg_NAME}_WEIGHTS=\"${out}/${arg_NAME}.safetensors\"")
endfunction()
