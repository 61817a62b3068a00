find_package(nlohmann_json REQUIRED)

# The metrics' tests run one task both in their own process and as a program with workers.
add_library(given_outputs_task OBJECT ../metrics/given_outputs.cpp)
target_link_libraries(given_outputs_task PUBLIC troupe troupe_settings)
add_executable(given-outputs ../metrics/main.cpp)
target_link_libraries(given-outputs PRIVATE given_outputs_task)

# The tests that compute. Each runs on every device present.
troupe_test(library
  SOURCES *.cpp ../graph/*.cpp ../ops/*.cpp ../nn/*.cpp ../models/*.cpp ../rl/*_test.cpp ../train/parity_test.cpp ../train/replica_test.cpp
          ../train/bf16_state_test.cpp ../train/average_test.cpp ../metrics/*_test.cpp ../system/harness/process.cpp
  LINKS troupe given_outputs_task nlohmann_json::nlohmann_json)
add_dependencies(library_test given-outputs)
# For one file only, so that a checkout in another folder finds the others in the compiler cache.
set_source_files_properties(fixtures.cpp PROPERTIES COMPILE_DEFINITIONS TROUPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
