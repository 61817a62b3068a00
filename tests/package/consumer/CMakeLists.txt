# A user's project, which gets Troupe from the git URL in FETCH, or else from an installed package.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

set(library troupe::troupe)
if(EXAMPLE MATCHES "libtorch$")
  find_package(Torch REQUIRED)
  set(library troupe::libtorch)
endif()

if(FETCH)
  include(FetchContent)
  FetchContent_Declare(troupe GIT_REPOSITORY ${FETCH} GIT_TAG ${TAG} ${FETCH_OPTIONS})
  FetchContent_MakeAvailable(troupe)
else()
  find_package(troupe 0.1 REQUIRED)
endif()

add_executable(own-model ${EXAMPLE}/main.cpp)
target_link_libraries(own-model PRIVATE ${library})
