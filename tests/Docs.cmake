# Compiles and runs the C++ of the README and of each page of the manual. A page whose first block
# starts with #include is a whole program. Otherwise, blocks that start with struct, template or
# constexpr stand outside main, and the rest inside it, in their order.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

# A block that is marked `LANGUAGE` is a whole program, and is built from the single header.
function(add_program name page language extension)
  file(READ ${PROJECT_SOURCE_DIR}/docs/${page}.md text)
  string(REGEX MATCH "```${language}\n([^`]*)```" block "${text}")
  string(REGEX REPLACE "fusegrad/[a-z]+.hpp" "fusegrad.hpp" program "${CMAKE_MATCH_1}")
  file(CONFIGURE OUTPUT docs/${name}.${extension} CONTENT "@program@" @ONLY)
  add_executable(docs_${name} ${CMAKE_CURRENT_BINARY_DIR}/docs/${name}.${extension})
  target_include_directories(docs_${name} PRIVATE ${PROJECT_SOURCE_DIR}/single_include)
  target_link_libraries(docs_${name} PRIVATE ${ARGN})
  target_compile_options(docs_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
endfunction()

set(learnt "xor 1 is about (0[.]9|1[.]0)")
if(FUSEGRAD_BACKEND STREQUAL cuda)
  add_program(gpu gpu cuda cu fusegrad::cuda)
  add_test(NAME docs.gpu COMMAND docs_gpu)
  set_tests_properties(docs.gpu PROPERTIES SKIP_REGULAR_EXPRESSION "^no GPU" PASS_REGULAR_EXPRESSION ${learnt})
  add_dependencies(gpu_programs docs_gpu)
  return()
endif()
add_program(gpu gpu cuda cpp fusegrad::fusegrad shim)
add_test(NAME docs.gpu COMMAND docs_gpu)
set_tests_properties(docs.gpu PROPERTIES PASS_REGULAR_EXPRESSION ${learnt})

add_program(gpus distributed cuda cpp fusegrad::fusegrad)
target_compile_options(docs_gpus PRIVATE -DFG_NCCL -include ${CMAKE_CURRENT_SOURCE_DIR}/support/nccl_shim.hpp)
add_test(NAME docs.gpus COMMAND docs_gpus WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/docs)

if(TARGET fusegrad::mpi)
  add_program(ranks distributed c\\+\\+ cpp fusegrad::mpi)
  target_compile_definitions(docs_ranks PRIVATE FG_MPI)
  add_test(NAME docs.ranks COMMAND ${PROJECT_SOURCE_DIR}/scripts/ranks 2 $<TARGET_FILE:docs_ranks>
           WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/docs)
endif()

foreach(page IN LISTS pages)
  file(READ ${page} rest)
  set(outside "")
  set(inside "")
  while(rest MATCHES "```cpp\n(.*)")
    set(rest "${CMAKE_MATCH_1}")
    string(FIND "${rest}" "```" end)
    string(SUBSTRING "${rest}" 0 ${end} block)
    if(block MATCHES "^(#include|struct|template|constexpr|int main)")
      string(APPEND outside "${block}")
    else()
      string(APPEND inside "${block}")
    endif()
  endwhile()
  if(outside STREQUAL "" AND inside STREQUAL "")
    continue()
  endif()

  set(program "${outside}")
  if(NOT outside MATCHES "^#include")
    set(program "#include <fusegrad.hpp>\n#include <vector>\n${outside}int main() {\n${inside}}\n")
  endif()
  get_filename_component(name ${page} NAME_WE)
  file(CONFIGURE OUTPUT docs/${name}.cpp CONTENT "@program@" @ONLY)
  add_executable(docs_${name} ${CMAKE_CURRENT_BINARY_DIR}/docs/${name}.cpp)
  target_link_libraries(docs_${name} PRIVATE fusegrad::fusegrad)
  target_include_directories(docs_${name} PRIVATE ${PROJECT_SOURCE_DIR}/single_include)
  target_compile_options(docs_${name} PRIVATE -Wno-unused-variable -Wno-unused-but-set-variable)
  if(NOT name STREQUAL README)
    target_compile_options(docs_${name} PRIVATE -O0 -DFG_TILES_ONLY)
    share_headers(docs_${name} docs ${PROJECT_SOURCE_DIR}/single_include/fusegrad.hpp)
  endif()
  # A folder for each page, as several write files of the same name.
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/docs/${name})
  file(COPY reference/log.csv DESTINATION ${folder})
  add_test(NAME docs.${name} COMMAND docs_${name} WORKING_DIRECTORY ${folder})
endforeach()

# The tutorial's C program includes the header that its C++ program exports.
file(READ ${PROJECT_SOURCE_DIR}/docs/tutorial.md text)
string(REGEX MATCH "```c\n([^`]*)```" block "${text}")
file(CONFIGURE OUTPUT docs/tutorial/control.c CONTENT "@CMAKE_MATCH_1@" @ONLY)
add_test(NAME docs.tutorial_in_c WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/docs/tutorial
         COMMAND sh -c "\"$0\" -x c -std=c99 -Wall -Wextra -Werror control.c -o control -lm && ./control"
                 ${CMAKE_CXX_COMPILER})
set_tests_properties(docs.tutorial PROPERTIES FIXTURES_SETUP exported_policy)
set_tests_properties(docs.tutorial_in_c PROPERTIES FIXTURES_REQUIRED exported_policy
                     PASS_REGULAR_EXPRESSION "^torque -[0-9]")
