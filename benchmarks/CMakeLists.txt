set(FUSEGRAD_BENCH_WIDTHS "3,8,13,17,32,47,64,100,129,256,333,512" CACHE STRING "The widths to sweep")

if(FUSEGRAD_BENCH_BUILDS)  # FUSEGRAD_FLAGS is then empty.
  add_executable(bench_builds builds.cpp)
  set(native_flags -O2 -march=native)
  set(plain_flags -O2)
  set(debug_flags -O0 -g -UFG_OPTIMIZE_DEBUG)
  foreach(build native plain debug)
    add_library(${build}_build SHARED build.cpp fusegrad.cpp robot.cpp)
    target_compile_options(${build}_build PRIVATE ${${build}_flags} -fvisibility=hidden -DBENCH_BUILD=${build}_build)
    target_link_options(${build}_build PRIVATE LINKER:-Bsymbolic)
    target_link_libraries(${build}_build PRIVATE fusegrad::fusegrad)
    target_link_libraries(bench_builds PRIVATE ${build}_build)
  endforeach()
  target_link_libraries(debug_build PRIVATE $<$<CXX_COMPILER_ID:Clang>:fusegrad::compiled>)
  return()
endif()

add_executable(bench main.cpp fusegrad.cpp robot.cpp patterns.cpp peak.cpp roofline.cpp)
target_compile_definitions(bench PRIVATE "DEMO_OUTPUT_DIR=\"${FUSEGRAD_OUTPUT_DIR}\""
                           "BENCH_PEERS_SCRIPT=\"${CMAKE_CURRENT_SOURCE_DIR}/peers.py\"")
target_link_libraries(bench PRIVATE fusegrad::fusegrad bench_portable)

add_library(bench_portable OBJECT fusegrad.cpp)
target_include_directories(bench_portable PRIVATE ${PROJECT_SOURCE_DIR}/single_include)
target_compile_definitions(bench_portable PRIVATE BENCH_PORTABLE FG_NO_XSIMD)

add_executable(bench_tables tables.cpp)
target_link_libraries(bench_tables PRIVATE fusegrad::fusegrad)

if(TARGET fusegrad::mpi)
  add_executable(bench_ranks ranks.cpp)
  target_link_libraries(bench_ranks PRIVATE fusegrad::mpi)
endif()

# The peers' AVX-512 code draws warnings from inside g++ 12's own headers.
set(peer_flags -O3 -DNDEBUG -Wno-uninitialized)
set(gnu_peer_flags $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-array-bounds>)
find_program(FUSEGRAD_PEER_CLANG NAMES clang++-19 clang++ DOC "Builds the peers that it suits best")

# The library bench_NAME from NAME.cpp, by this build's compiler or, with CLANG, by that if it is found.
# It goes into `bench`, or the program that FOR names.
function(add_peer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "CLANG" "FOR" "FLAGS")
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cpp)
  list(APPEND arg_FLAGS ${peer_flags} -I${PROJECT_SOURCE_DIR}/include)
  if(arg_CLANG AND FUSEGRAD_PEER_CLANG AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_CROSSCOMPILING)
    add_custom_command(OUTPUT ${name}.o DEPENDS ${source} contender.hpp eigen_layer.hpp numbers.hpp solves.hpp
                       COMMAND ${FUSEGRAD_PEER_CLANG} -std=c++20 -fPIE ${fusegrad_flags} ${arg_FLAGS}
                               -c ${source} -o ${name}.o)
    add_library(bench_${name} STATIC ${name}.o)
    set_target_properties(bench_${name} PROPERTIES LINKER_LANGUAGE CXX)
  else()
    add_library(bench_${name} STATIC ${source})
    target_compile_options(bench_${name} PRIVATE ${arg_FLAGS} ${gnu_peer_flags})
  endif()
  if(NOT arg_FOR)
    set(arg_FOR bench)
  endif()
  string(TOUPPER BENCH_HAS_${name} macro)
  target_compile_definitions(${arg_FOR} PRIVATE ${macro})
  target_link_libraries(${arg_FOR} PRIVATE bench_${name})
endfunction()

# A system's own include folder must keep its place in the search.
function(system_include result)
  list(REMOVE_ITEM ARGN ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(TRANSFORM ARGN PREPEND -isystem)
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()

add_peer(plain_loop FLAGS -fno-math-errno)

# What generate_peers.py wrote.
if(FUSEGRAD_GENERATED_PEERS)
  add_peer(casadi)
  foreach(name jacobian_float jacobian_double linearize)
    target_sources(bench_casadi PRIVATE ${FUSEGRAD_GENERATED_PEERS}/${name}.cpp)
    set_source_files_properties(${FUSEGRAD_GENERATED_PEERS}/${name}.cpp PROPERTIES COMPILE_OPTIONS "-w;-fno-math-errno")
  endforeach()
  if(EXISTS ${FUSEGRAD_ONNXRUNTIME_DIR}/lib/libonnxruntime.so)
    add_peer(onnxruntime)
    target_include_directories(bench_onnxruntime SYSTEM PRIVATE ${FUSEGRAD_ONNXRUNTIME_DIR}/include/onnxruntime/core/session)
    target_compile_definitions(bench_onnxruntime PRIVATE "BENCH_POLICY_FILE=\"${FUSEGRAD_GENERATED_PEERS}/policy.onnx\"")
    target_link_libraries(bench_onnxruntime PRIVATE ${FUSEGRAD_ONNXRUNTIME_DIR}/lib/libonnxruntime.so)
    target_link_options(bench PRIVATE LINKER:--allow-shlib-undefined)  # It brings a newer libstdc++.
  endif()
endif()

add_executable(bench_links links.cpp)  # compile_time.py builds it at its full size.
target_compile_definitions(bench_links PRIVATE LINKS=3)
target_link_libraries(bench_links PRIVATE fusegrad::fusegrad)

add_executable(bench_ode ode.cpp)
target_link_libraries(bench_ode PRIVATE fusegrad::fusegrad)

foreach(name control learning limits nist)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE fusegrad::fusegrad)
endforeach()

find_package(Ceres QUIET)
if(Ceres_FOUND)
  add_executable(bench_fits fits.cpp ceres.cpp)
  set_source_files_properties(ceres.cpp PROPERTIES COMPILE_OPTIONS "-O3;-DNDEBUG;-w")
  target_link_libraries(bench_fits PRIVATE fusegrad::fusegrad Ceres::ceres)
endif()

fusegrad_provide(eigen FETCH ON)
if(TARGET fusegrad_eigen)
  system_include(eigen ${FUSEGRAD_EIGEN_DIR})
  foreach(name eigen eigen_sequences eigen_patterns)
    add_peer(${name} CLANG FLAGS ${eigen} -DFG_NO_XSIMD)
  endforeach()
  add_peer(autodiff_scalar FLAGS ${eigen})
  add_executable(bench_widths widths.cpp)
  target_compile_definitions(bench_widths PRIVATE BENCH_WIDTHS=${FUSEGRAD_BENCH_WIDTHS})
  target_link_libraries(bench_widths PRIVATE fusegrad::fusegrad bench_eigen)
  add_executable(bench_solves solves.cpp)
  target_link_libraries(bench_solves PRIVATE fusegrad::fusegrad)
  add_peer(eigen_solves CLANG FOR bench_solves FLAGS ${eigen})
else()
  message(WARNING "Eigen was not found, so the benchmark runs without it")
endif()

if(TARGET fusegrad_xsimd)
  system_include(xsimd ${FUSEGRAD_XSIMD_DIR})
  add_peer(hand_xsimd FLAGS ${xsimd})
endif()

fusegrad_provide_xtensor()
if(TARGET fusegrad_xtensor)
  system_include(xtensor ${FUSEGRAD_XTENSOR_DIR})
  # Each xtensor vectorises only with some versions of xsimd.
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  if(NOT DEFINED xtensor_takes_xsimd)
    try_compile(xtensor_takes_xsimd ${CMAKE_CURRENT_BINARY_DIR}/probe ${CMAKE_CURRENT_SOURCE_DIR}/xtensor.cpp
                COMPILE_DEFINITIONS -DXTENSOR_USE_XSIMD ${fusegrad_flags} ${fusegrad_xtensor_flags}
                CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${FUSEGRAD_XTENSOR_DIR};${FUSEGRAD_XSIMD_DIR}")
  endif()
  if(xtensor_takes_xsimd)
    list(APPEND xtensor -DXTENSOR_USE_XSIMD ${xsimd})
  endif()
  add_peer(xtensor FLAGS ${xtensor} ${fusegrad_xtensor_flags})
endif()
