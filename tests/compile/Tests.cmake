# Tests of what the compiler and the linker do with the library.
set(here ${CMAKE_CURRENT_LIST_DIR})

add_test(NAME single_header.fresh
         COMMAND ${CMAKE_COMMAND} -DCHECK=ON -P ${PROJECT_SOURCE_DIR}/cmake/Amalgamate.cmake)
add_test(NAME single_header.alone COMMAND ${here}/single_header.sh alone ${CMAKE_CXX_COMPILER})
add_test(NAME single_header.mixed_flags
         COMMAND ${here}/single_header.sh mixed_flags ${CMAKE_CXX_COMPILER}
                 "$<IF:$<BOOL:${FUSEGRAD_XSIMD_DIR}>,-idirafter${FUSEGRAD_XSIMD_DIR},-DFG_NO_XSIMD>")
set_tests_properties(single_header.mixed_flags PROPERTIES SKIP_RETURN_CODE 77)

foreach(check small_core alone together)
  add_test(NAME topics.${check}
           COMMAND ${here}/topics.sh ${check} ${CMAKE_CXX_COMPILER}
                   "$<IF:$<BOOL:${FUSEGRAD_XSIMD_DIR}>,-idirafter${FUSEGRAD_XSIMD_DIR},-DFG_NO_XSIMD>")
endforeach()

add_test(NAME new_kind COMMAND ${here}/new_kind.sh ${CMAKE_CXX_COMPILER})

add_executable(no_exceptions ${here}/no_exceptions.cpp)
target_link_libraries(no_exceptions PRIVATE fusegrad::fusegrad)
target_compile_options(no_exceptions PRIVATE -fno-exceptions -fno-rtti)
add_test(NAME no_exceptions COMMAND no_exceptions)

set(bare_compiler ${CMAKE_CXX_COMPILER} -std=c++20 -DFG_NO_XSIMD -I${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.hpp ${PROJECT_SOURCE_DIR}/include/*.inc)
file(GLOB shims ${here}/../support/*_shim.hpp)

# As the manual says, with nothing that CMake defines.
add_test(NAME examples.plain_line WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND ${bare_compiler} -fsyntax-only examples/deploy.cpp examples/fit.cpp)

function(add_misuse name source expected most_errors)
  set(compile ${bare_compiler} ${ARGN})
  add_test(NAME misuse.${name}
           COMMAND ${CMAKE_COMMAND} "-DCOMPILE=${compile}" -DSOURCE=${source} "-DEXPECTED=${expected}"
                   -DMOST_ERRORS=${most_errors} -P ${here}/misuse.cmake)
endfunction()

add_misuse(OLD_STANDARD ${PROJECT_SOURCE_DIR}/single_include/fusegrad.hpp "needs C++20" 1 -std=c++17 -w)

# Without a case, the source compiles.
function(add_misuses name)
  set(source ${here}/${name}.cpp)
  add_library(${name} OBJECT ${source})
  target_link_libraries(${name} PRIVATE fusegrad::fusegrad)
  target_compile_options(${name} PRIVATE -O0 ${ARGN})

  # Both compilers find HEADER.gch beside a header that -include names.
  set(header ${CMAKE_CURRENT_BINARY_DIR}/${name}_headers.hpp)
  file(CONFIGURE OUTPUT ${header} CONTENT "#include <fusegrad/fusegrad.hpp>\n")
  add_custom_command(OUTPUT ${header}.gch DEPENDS ${headers} ${shims}
                     COMMAND ${bare_compiler} ${ARGN} -x c++-header ${header} -o ${header}.gch)
  add_custom_target(${name}_headers ALL DEPENDS ${header}.gch)

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} cases REGEX "^ *// expect ")
  foreach(case IN LISTS cases)
    string(REGEX MATCH "expect ([A-Z_]+): (.*)" case "${case}")
    set(most_errors 1)
    set(expected "${CMAKE_MATCH_2}")
    set(case ${CMAKE_MATCH_1})
    if(case MATCHES "MODEL_BY_VALUE|_AT_LINE")  # Ours may be followed by the compiler's, with the place.
      set(most_errors 2)
    endif()
    add_misuse(${case} ${source} "${expected}" ${most_errors} -D${case} -include ${header})
  endforeach()
endfunction()

add_misuses(misuse)
add_misuses(located_misuse)
add_misuses(gpu_misuse -include ${here}/../support/nccl_shim.hpp)
fusegrad_provide(eigen FETCH ON REQUIRED)
list(APPEND bare_compiler -DFG_EIGEN -isystem${FUSEGRAD_EIGEN_DIR})
add_misuses(eigen_misuse -include ${here}/../support/cuda_shim.hpp)
target_link_libraries(eigen_misuse PRIVATE fusegrad_eigen)
