# Finds header-only dependencies. One that is not installed is fetched into the build folder: its
# pinned release or, failing that, the distribution's packages, unpacked and not installed.

set(FUSEGRAD_DEPENDENCY_DIR "${PROJECT_BINARY_DIR}/dependencies" CACHE PATH
    "Where dependencies are fetched to")
option(FUSEGRAD_IGNORE_INSTALLED "Fetch dependencies even where they are installed" OFF)
option(FUSEGRAD_DOWNLOAD "Try pinned downloads before the distribution's packages" ON)

# For each: headers that identify it, pairs of URL and SHA-256, and Debian packages.
set(fusegrad_xsimd_headers xsimd/xsimd.hpp)
set(fusegrad_xsimd_archives
    https://github.com/xtensor-stack/xsimd/archive/14.2.0.tar.gz
    21e841ab684b05331e81e7f782431753a029ef7b7d9d6d3ddab837e7782a40ee)
set(fusegrad_xsimd_packages libxsimd-dev)

set(fusegrad_xtensor_headers xtensor/containers/xtensor.hpp xtensor/xtensor.hpp)
set(fusegrad_xtensor_archives
    https://github.com/xtensor-stack/xtensor/archive/0.26.0.tar.gz
    f5f42267d850f781d71097b50567a480a82cd6875a5ec3e6238555e0ef987dc6
    https://github.com/xtensor-stack/xtl/archive/0.8.2.tar.gz
    8fb38d6a5856aab5740d2ccb3d791d289f648d4cc506b94a1338fe5fce100c11)
set(fusegrad_xtensor_packages libxtensor-dev xtensor-dev xtl-dev)

set(fusegrad_doctest_headers doctest/doctest.h)
set(fusegrad_doctest_archives
    https://github.com/onqtam/doctest/archive/v2.5.2.zip
    988fd276cd1c2786790776cd8d9715766d21b45718256bff123a30379a6352a7)
set(fusegrad_doctest_packages doctest-dev)

set(fusegrad_eigen_headers Eigen/Core)
set(fusegrad_eigen_archives
    https://gitlab.com/libeigen/eigen/-/archive/5.0.1/eigen-5.0.1.tar.gz
    e9c326dc8c05cd1e044c71f30f1b2e34a6161a3b6ecf445d56b53ff1669e3dec)
set(fusegrad_eigen_packages libeigen3-dev)

# Leaves the headers of all archives under work/include, or nothing there.
function(fusegrad_download name work)
  set(pairs ${fusegrad_${name}_archives})
  while(pairs)
    list(POP_FRONT pairs url expected)
    file(DOWNLOAD "${url}" "${work}/archive" STATUS status INACTIVITY_TIMEOUT 10 TIMEOUT 120 TLS_VERIFY ON)
    list(GET status 0 code)
    set(found "")
    if(code EQUAL 0)
      file(SHA256 "${work}/archive" found)
      set(status "its checksum is wrong")
    endif()
    if(NOT found STREQUAL expected)
      message(STATUS "Could not download ${url}: ${status}")
      file(REMOVE_RECURSE "${work}/include")
      return()
    endif()
    file(REMOVE_RECURSE "${work}/source")
    file(ARCHIVE_EXTRACT INPUT "${work}/archive" DESTINATION "${work}/source")
    file(GLOB folders "${work}/source/*/include/*" "${work}/source/*/doctest" "${work}/source/*/Eigen"
         "${work}/source/*/unsupported")
    file(COPY ${folders} DESTINATION "${work}/include")
  endwhile()
endfunction()

function(fusegrad_unpack_packages name work)
  find_program(FUSEGRAD_APT_GET apt-get)
  if(NOT FUSEGRAD_APT_GET)
    return()
  endif()
  # Private package lists need no root, and work where the system's are missing or stale.
  set(state "${FUSEGRAD_DEPENDENCY_DIR}/apt")
  set(apt ${FUSEGRAD_APT_GET} -qq -o Dir::State::Lists=${state}/lists -o Dir::Cache=${state}/cache
      -o Debug::NoLocking=1 -o Acquire::Languages=none)
  get_property(updated GLOBAL PROPERTY fusegrad_apt_updated)
  if(NOT updated)
    file(MAKE_DIRECTORY "${state}/lists/partial" "${state}/cache/archives/partial" "${state}/config")
    # The system's hooks would clean its own cache after an update.
    file(WRITE "${state}/config/no-hooks" "#clear APT::Update::Post-Invoke;\n"
         "#clear APT::Update::Post-Invoke-Success;\n")
    execute_process(COMMAND ${apt} -c "${state}/config/no-hooks" update OUTPUT_QUIET ERROR_QUIET)
    set_property(GLOBAL PROPERTY fusegrad_apt_updated ON)
  endif()
  foreach(package IN LISTS fusegrad_${name}_packages)  # Their names differ between releases.
    execute_process(COMMAND ${apt} download ${package} WORKING_DIRECTORY "${work}" OUTPUT_QUIET ERROR_QUIET)
  endforeach()
  file(GLOB packages "${work}/*.deb")
  foreach(package IN LISTS packages)
    execute_process(COMMAND dpkg-deb --extract "${package}" "${work}/root")
  endforeach()
  if(EXISTS "${work}/root/usr/include")
    file(RENAME "${work}/root/usr/include" "${work}/include")
  endif()
endfunction()

function(fusegrad_fetch name destination)
  set(work "${destination}.partial")
  file(REMOVE_RECURSE "${work}")
  file(MAKE_DIRECTORY "${work}")
  message(STATUS "Fetching ${name} into ${destination}")
  if(FUSEGRAD_DOWNLOAD)
    fusegrad_download(${name} "${work}")
  endif()
  if(NOT EXISTS "${work}/include")
    fusegrad_unpack_packages(${name} "${work}")
  endif()
  if(EXISTS "${work}/include")
    file(RENAME "${work}/include" "${destination}")
  endif()
  file(REMOVE_RECURSE "${work}")
endfunction()

# Defines the target fusegrad_<name> if the headers are found. To choose a copy, set
# FUSEGRAD_<NAME>_DIR to its include folder.
function(fusegrad_provide name)
  if(TARGET fusegrad_${name})
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "REQUIRED" "FETCH" "")
  string(TOUPPER "FUSEGRAD_${name}_DIR" folder)
  set(fetched "${FUSEGRAD_DEPENDENCY_DIR}/${name}")
  if(${folder} AND NOT EXISTS "${${folder}}")
    unset(${folder} CACHE)
  endif()
  if(NOT FUSEGRAD_IGNORE_INSTALLED)
    find_path(${folder} NAMES ${fusegrad_${name}_headers} PATH_SUFFIXES eigen3)
  endif()
  if(NOT ${folder} AND arg_FETCH)
    if(NOT EXISTS "${fetched}")
      fusegrad_fetch(${name} "${fetched}")
    endif()
    find_path(${folder} NAMES ${fusegrad_${name}_headers} PATHS "${fetched}" PATH_SUFFIXES eigen3
              NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  endif()
  if(${folder})
    add_library(fusegrad_${name} INTERFACE)
    target_include_directories(fusegrad_${name} SYSTEM INTERFACE "${${folder}}")
  elseif(arg_REQUIRED)
    message(FATAL_ERROR "${name} is not installed and could not be fetched. Install it, or set "
                        "${folder} to its include folder.")
  endif()
endfunction()

# Also sets fusegrad_xtensor_flags: before 0.26, xtensor needs them under clang 19.
macro(fusegrad_provide_xtensor)
  fusegrad_provide(xtensor FETCH ON ${ARGN})
  if(TARGET fusegrad_xtensor AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang"
     AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 19
     AND NOT EXISTS "${FUSEGRAD_XTENSOR_DIR}/xtensor/containers")
    set(fusegrad_xtensor_flags -fno-relaxed-template-template-args -Wno-deprecated)
    target_compile_options(fusegrad_xtensor INTERFACE ${fusegrad_xtensor_flags})
  endif()
endmacro()
