add_executable(bench main.cpp fusegrad.cpp peak.cpp sweep.cpp)
target_compile_definitions(bench PRIVATE "DEMO_OUTPUT_DIR=\"${FUSEGRAD_OUTPUT_DIR}\"")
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

fusegrad_provide(eigen FETCH ON)
if(TARGET fusegrad_eigen)
  target_sources(bench PRIVATE eigen.cpp autodiff_scalar.cpp)
  target_link_libraries(bench PRIVATE fusegrad_eigen)
  target_compile_definitions(bench PRIVATE BENCH_HAS_EIGEN)
else()
  message(WARNING "Eigen was not found, so the benchmark runs without it")
endif()

if(TARGET fusegrad_xsimd)
  target_sources(bench PRIVATE hand_xsimd.cpp)
  target_compile_definitions(bench PRIVATE BENCH_HAS_XSIMD)
endif()

fusegrad_provide_xtensor()
if(TARGET fusegrad_xtensor)
  target_sources(bench PRIVATE xtensor.cpp)
  target_link_libraries(bench PRIVATE fusegrad_xtensor)
  target_compile_definitions(bench PRIVATE BENCH_HAS_XTENSOR)
  # Each xtensor vectorises only with some versions of xsimd.
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  if(NOT DEFINED xtensor_takes_xsimd)
    try_compile(xtensor_takes_xsimd ${CMAKE_CURRENT_BINARY_DIR}/probe ${CMAKE_CURRENT_SOURCE_DIR}/xtensor.cpp
                COMPILE_DEFINITIONS -DXTENSOR_USE_XSIMD ${fusegrad_flags} ${fusegrad_xtensor_flags}
                CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${FUSEGRAD_XTENSOR_DIR};${FUSEGRAD_XSIMD_DIR}")
  endif()
  if(xtensor_takes_xsimd)
    set_source_files_properties(xtensor.cpp PROPERTIES COMPILE_DEFINITIONS XTENSOR_USE_XSIMD)
  endif()
endif()

# The peers' AVX-512 code draws warnings from inside g++ 12's own headers.
set_source_files_properties(eigen.cpp autodiff_scalar.cpp hand_xsimd.cpp xtensor.cpp PROPERTIES COMPILE_OPTIONS
  "-O3;-DNDEBUG;-Wno-uninitialized;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-array-bounds>")
