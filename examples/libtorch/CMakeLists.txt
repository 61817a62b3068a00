# A project of its own:   cmake -B build -DCMAKE_PREFIX_PATH="/path/to/troupe;/path/to/libtorch"
cmake_minimum_required(VERSION 3.21)
project(libtorch-example LANGUAGES CXX)

find_package(Torch REQUIRED)
find_package(troupe REQUIRED COMPONENTS libtorch)

add_executable(libtorch-example main.cpp)
target_link_libraries(libtorch-example PRIVATE troupe::libtorch)
