# The LibTorch example as a user builds it, and the adapter's tests beside it.
cmake_minimum_required(VERSION 3.21)
project(libtorch-tests LANGUAGES CXX)

get_filename_component(root ../../.. ABSOLUTE)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
find_package(Torch REQUIRED) # Here too, since older CMakes look for the targets of a LibTorch for CUDA in this folder.
add_subdirectory(${root}/examples/libtorch example)
set_target_properties(libtorch-example PROPERTIES OUTPUT_NAME troupe) # The program that the harness starts.

find_package(fmt REQUIRED)
find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)

list(APPEND harness fixture.cpp process.cpp run_folder.cpp sockets.cpp)
list(TRANSFORM harness PREPEND ${root}/tests/system/harness/)
add_library(harness STATIC ${harness})
target_compile_features(harness PUBLIC cxx_std_20)
target_include_directories(harness PUBLIC ${root})
target_link_libraries(harness PUBLIC GTest::gmock_main PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json)

add_executable(libtorch_test example_test.cpp replica_test.cpp)
set_target_properties(libtorch_test PROPERTIES UNITY_BUILD ON)
target_link_libraries(libtorch_test PRIVATE troupe::libtorch harness)
target_compile_options(troupe_libtorch PRIVATE -Wall -Wextra -Wno-missing-field-initializers -Werror)
