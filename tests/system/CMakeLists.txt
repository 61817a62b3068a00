find_package(nlohmann_json REQUIRED)

# These tests know Troupe only as a user does: they link none of it, and start the program beside their own.
troupe_test(system SOURCES *_test.cpp harness/*.cpp LINKS nlohmann_json::nlohmann_json)

add_library(slow_disk MODULE slow_disk.cpp)
target_link_libraries(slow_disk PRIVATE troupe_settings ${CMAKE_DL_LIBS})
add_executable(faulty-rl ../rl/main.cpp)
target_link_libraries(faulty-rl PRIVATE troupe::troupe troupe_settings)
include(tutorial.cmake)
add_dependencies(system_test slow_disk mock_nvml faulty-rl spirals lander own-reward)

# Beside the program, since a path into the checkout would keep the compiler's cache from serving another.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/cluster/deploy ${PROJECT_BINARY_DIR}/deploy SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR}/example-jobs SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tests/released ${PROJECT_BINARY_DIR}/released SYMBOLIC)
