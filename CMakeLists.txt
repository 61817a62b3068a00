cmake_minimum_required(VERSION 3.28)
project(troupe VERSION 0.2.0 LANGUAGES CXX)

option(TROUPE_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_INSTALL "Have cmake --install install Troupe" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_WERROR "Treat warnings as errors" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_PYTHON "Build the Python package, for the Python that CMake finds" OFF)
set(TROUPE_CUDA AUTO CACHE STRING "Build the CUDA module: ON, OFF, or AUTO for where a toolkit is found")
set(TROUPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/settings.cmake)
include(cmake/cuda.cmake)

# Every folder adds its object libraries to the one shared library, or to the CUDA module.
add_library(troupe SHARED)
add_library(troupe::troupe ALIAS troupe)
target_compile_features(troupe PUBLIC cxx_std_20)
target_include_directories(troupe PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
# A linker with a sysroot, such as conda's, looks for the libraries that libtroupe needs only where it is told to.
get_target_property(fmt_library fmt::fmt LOCATION)
cmake_path(GET fmt_library PARENT_PATH troupe_dependencies)
target_link_options(troupe INTERFACE $<BUILD_INTERFACE:LINKER:-rpath-link,${troupe_dependencies}>)

foreach(folder IN ITEMS src backends collective run monitoring actors cluster cli)
  add_subdirectory(${folder})
endforeach()

if(TARGET torch) # A project that has fetched Troupe has found LibTorch before.
  include(adapters/libtorch/target.cmake)
endif()

if(TROUPE_PYTHON)
  add_subdirectory(python)
endif()

if(TROUPE_INSTALL)
  include(cmake/install.cmake)
endif()

if(TROUPE_TESTS)
  enable_testing()
  foreach(folder IN ITEMS examples tests bench)
    add_subdirectory(${folder})
  endforeach()
endif()
