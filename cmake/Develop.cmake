# The project's own programs. Nothing here reaches a project that uses the library.

set(FUSEGRAD_FLAGS "-O2 -march=native" CACHE STRING "Optimisation and instruction set")
set(FUSEGRAD_OUTPUT_DIR "${PROJECT_BINARY_DIR}/output" CACHE PATH "Where plots are written")
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake)
if(FUSEGRAD_XSIMD)
  fusegrad_provide(xsimd FETCH ON)
endif()

if(NOT CMAKE_CROSSCOMPILING)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
set(FUSEGRAD_HAS_MPI OFF CACHE INTERNAL "")
if(TARGET MPI::MPI_CXX)
  set(FUSEGRAD_HAS_MPI ON CACHE INTERNAL "")
  fusegrad_add_mpi(GLOBAL)
endif()
fusegrad_use_xsimd(fusegrad)

separate_arguments(fusegrad_flags UNIX_COMMAND "${FUSEGRAD_FLAGS}")
# A target with the property FUSEGRAD_PLAIN is built as the manual says, and so dispatches.
set(own_flags ${fusegrad_flags})
list(TRANSFORM own_flags REPLACE "^-march=native$" "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:FUSEGRAD_PLAIN>>>:-march=native>")
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${own_flags};-Wall;-Wextra>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
# Only on request, as a new compiler's warning must not stop a user's build.
if("$ENV{FUSEGRAD_WERROR}")
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>
                      "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Werror>")
endif()
# g++ would spend a tenth of its time collecting garbage.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=1500000>")
add_compile_definitions(FG_SYSTEM_HEADER=0)  # The single header shows its warnings too.
add_compile_definitions(FG_VERIFY_PLANS)
if(NOT FUSEGRAD_FLAGS MATCHES FG_OPTIMIZE_DEBUG)  # Here -O0 is chosen to compile quickly.
  add_compile_definitions(FG_OPTIMIZE_DEBUG=0)
endif()
add_link_options("$<$<LINK_LANGUAGE:CXX>:${fusegrad_flags}>")

# The targets of one family have the same flags, and use the header that the first precompiles.
function(share_headers target family header)
  get_property(first GLOBAL PROPERTY first_of_${family})
  if(first)
    target_precompile_headers(${target} REUSE_FROM ${first})
  else()
    target_precompile_headers(${target} PRIVATE ${header})
    set_property(GLOBAL PROPERTY first_of_${family} ${target})
  endif()
endfunction()

if("tests" IN_LIST FUSEGRAD_PARTS)
  enable_testing()
endif()
foreach(part IN LISTS FUSEGRAD_PARTS)
  add_subdirectory(${part})
endforeach()
