# The tests that compute. Each runs on every device present.
troupe_test(library
  SOURCES *.cpp ../graph/*.cpp ../ops/*.cpp ../nn/*.cpp ../models/*.cpp ../train/parity_test.cpp ../train/replica_test.cpp
  LINKS troupe)
target_compile_definitions(library_test PRIVATE TROUPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
