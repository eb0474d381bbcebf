# One program of units with and without fusegrad::compiled, and with different flags. It has no
# exceptions, although the library has.
function(add_unit name kind library)
  add_library(mixed_${name} ${kind} mixed/unit.cpp)
  target_link_libraries(mixed_${name} PRIVATE ${library})
  target_compile_definitions(mixed_${name} PRIVATE UNIT=${name} FG_TILES_ONLY)
  target_compile_options(mixed_${name} PRIVATE -fno-exceptions -march=x86-64 -mno-sse3 ${ARGN})
  target_link_libraries(mixed PRIVATE mixed_${name})
  add_test(NAME mixed.${name} COMMAND mixed ${name})
endfunction()

add_executable(mixed mixed/main.cpp)
target_link_libraries(mixed PRIVATE fusegrad::fusegrad)
target_compile_options(mixed PRIVATE -fno-exceptions -march=x86-64 -mno-sse3 -O0)
add_unit(headers OBJECT fusegrad::fusegrad -O1 -msse4.1)
add_unit(linked OBJECT fusegrad::compiled -O0)
add_unit(shared SHARED fusegrad::compiled -O0)
add_unit(hidden SHARED fusegrad::compiled -O1 -fvisibility=hidden)
target_link_options(mixed_hidden PRIVATE LINKER:-Bsymbolic-functions)  # It keeps to its own copy of the library.

# The first has the readers and writers, which shows that the pattern can find them.
add_test(NAME mixed.bodies
         COMMAND bash -c [[has() { nm -C "$1" | grep -cE 'Reader|Destination|KeyMatcher|CWriter|Describer'; }; has "$0" && ! has "$1"]]
                 $<TARGET_OBJECTS:mixed_headers> $<TARGET_OBJECTS:mixed_linked>)
